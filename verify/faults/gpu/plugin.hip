// The plug-in of planted kernels for gfx950: those whose faults need workgroups, streams or graphs. They are plain
// and slow, and are meant for the simulator.
#include "verify/faults/gpu/attention.hpp"
#include "verify/faults/gpu/gemm.hpp"
#include "verify/faults/gpu/sort.hpp"

const ulpgate_kernel* ulpgate_kernels(size_t index) {
  using namespace ulpgate::faults;
  constexpr uint32_t kBoth = ULPGATE_DETERMINISTIC | ULPGATE_CAPTURABLE;
  return PlugIn::kernel_at(
      index, /*is_gpu=*/true,
      {{"gemm", run_gemm, plan_gemm, kBoth}, {"mla", run_mla, plan_mla, kBoth}, {"sort", run_sort, plan_sort}});
}
