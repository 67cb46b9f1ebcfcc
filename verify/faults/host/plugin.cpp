// The plug-in of planted kernels for the host.
#include "verify/faults/host/kernels.hpp"

const ulpgate_kernel* ulpgate_kernels(size_t index) {
  using namespace ulpgate::faults;
  return PlugIn::kernel_at(index, /*is_gpu=*/false,
                           {{"cast", run_cast},
                            {"quant", run_quant},
                            {"shuffle", run_shuffle},
                            {"gemm", run_gemm, plan_gemm},
                            {"mla", run_mla, plan_mla},
                            {"route", run_route},
                            {"sort", run_sort, plan_sort},
                            {"moe", run_moe, plan_moe}});
}
