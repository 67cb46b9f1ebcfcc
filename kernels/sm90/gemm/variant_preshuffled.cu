#include "kernels/sm90/gemm/variant.cuh"

namespace ulpgate::kernels::sm90 {
template int launch_gemm_variant<kPreshuffled>(const GemmArguments&, const GemmConfig&, void*);
}  // namespace ulpgate::kernels::sm90
