#include "kernels/sm90/gemm/variant.cuh"

namespace ulpgate::kernels::sm90 {
template int launch_gemm_variant<kA4w4>(const GemmArguments&, const GemmConfig&, void*);
}  // namespace ulpgate::kernels::sm90
