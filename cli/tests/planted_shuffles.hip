// A user's HIP plug-in. But for the configs, each output is right, so only the simulator's findings can fail it.
#include <hip/hip_runtime.h>
#include <ulpgate/kernel.h>

#include <array>

namespace {

enum class Fault : uint8_t { kNone, kReadsPastTheEnd, kRacesInLds, kTrustsWorkspace, kConflictsInLds };

constexpr uint32_t kThreads = 128;

// weight_16x16, 16 bytes a thread.
__global__ void shuffle(const uint4* x, uint4* y, uint32_t count, uint32_t row_units, const uint32_t* workspace,
                        Fault fault) {
  __shared__ uint32_t words[kThreads * 32];
  const uint32_t own = threadIdx.x * (fault == Fault::kConflictsInLds ? 32 : 1);
  words[own] = count == 0 ? 1 : 0;
  __syncthreads();
  uint32_t zero = words[fault == Fault::kRacesInLds ? own ^ 64 : own];
  words[own] = zero * count;

  const uint32_t unit = blockIdx.x * kThreads + threadIdx.x;
  if (fault == Fault::kReadsPastTheEnd && count >= 96 && unit == 0) zero = x[count].x == 0x12345678 ? 1 : 0;
  if (unit >= count) return;
  // Both poisons have this bit.
  if (fault == Fault::kTrustsWorkspace) zero = ~workspace[unit] & 0x40;
  const uint32_t tile = unit / 16;
  y[unit] = x[(tile / row_units * 16 + unit % 16) * row_units + tile % row_units];
  y[unit].x += zero;
}

uint32_t unit_count(const ulpgate_call* call) {
  return ulpgate_integer(call, "experts") * ulpgate_integer(call, "rows") * ulpgate_integer(call, "cols") / 16;
}

int plan(const ulpgate_call* call, ulpgate_plan* plan) {
  plan->workspace_bytes = unit_count(call) * sizeof(uint32_t);
  return 0;
}

template <Fault kFault>
int run(const ulpgate_call* call) {
  const uint32_t count = unit_count(call);
  if (count == 0) return 0;
  shuffle<<<(count + kThreads - 1) / kThreads, kThreads, 0, static_cast<hipStream_t>(call->stream)>>>(
      static_cast<const uint4*>(ulpgate_find_tensor(call, "x")->data),
      static_cast<uint4*>(ulpgate_find_tensor(call, "y")->data), count, ulpgate_integer(call, "cols") / 16,
      static_cast<const uint32_t*>(call->workspace), kFault);
  return hipGetLastError();
}

template <Fault kFault>
ulpgate_kernel declare(const char* name) {
  ulpgate_kernel kernel{};
  kernel.interface_version = ULPGATE_INTERFACE_VERSION;
  kernel.name = name;
  kernel.op = "shuffle";
  kernel.target = "gfx950";
  kernel.domain = "layout == weight_16x16";
  kernel.flags = ULPGATE_CAPTURABLE;
  kernel.plan = plan;
  kernel.run = run<kFault>;
  return kernel;
}

// Its cheapest config does nothing, and the next is wrong only on other shapes than 32 rows.
int run_configured(const ulpgate_call* call) {
  if (call->config == 0 || (call->config == 1 && ulpgate_integer(call, "rows") != 32)) return 0;
  return call->config == 1 || call->config == 3 ? run<Fault::kNone>(call) : run<Fault::kConflictsInLds>(call);
}

ulpgate_kernel declare_configured() {
  static constexpr std::array<ulpgate_config, 4> kConfigs{
      {{"idle", ""}, {"narrow", ""}, {"costly", ""}, {"cheap", ""}}};
  ulpgate_kernel kernel = declare<Fault::kNone>("with #configs");
  kernel.configs = kConfigs.data();
  kernel.config_count = kConfigs.size();
  kernel.run = run_configured;
  return kernel;
}

}  // namespace

const ulpgate_kernel* ulpgate_kernels(size_t index) {
  static const std::array kernels{declare<Fault::kNone>("honest"),
                                  declare<Fault::kReadsPastTheEnd>("reads_past_the_end"),
                                  declare<Fault::kRacesInLds>("races_in_lds"),
                                  declare<Fault::kTrustsWorkspace>("trusts_workspace"),
                                  declare<Fault::kConflictsInLds>("conflicts_in_lds"),
                                  declare_configured()};
  return index < kernels.size() ? &kernels.at(index) : nullptr;
}
