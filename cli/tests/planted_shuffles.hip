// A user's HIP plug-in. But for the configs, one plain call is right, so only findings or later calls can fail it.
#include <hip/hip_runtime.h>
#include <ulpgate/kernel.h>

#include <array>
#include <map>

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

// The result passes through `scratch` on its way to the output.
int run_through(const ulpgate_call* call, void* scratch) {
  std::array tensors{call->tensors[0], call->tensors[1]};
  tensors[1].data = scratch;
  ulpgate_call first = *call;
  first.tensors = tensors.data();
  if (const int status = run<Fault::kNone>(&first); status != 0) return status;
  return hipMemcpyAsync(call->tensors[1].data, scratch, unit_count(call) * sizeof(uint4), hipMemcpyDeviceToDevice,
                        static_cast<hipStream_t>(call->stream));
}

// It keeps scratch for 16 sizes, and perhaps for each stream.
template <bool kKnowsStreams>
int run_with_cached_scratch(const ulpgate_call* call) {
  static std::map<std::pair<uint32_t, void*>, void*> cache;
  const std::pair key{unit_count(call), kKnowsStreams ? call->stream : nullptr};
  if (!cache.contains(key)) {
    if (cache.size() == 16 && hipFree(cache.extract(cache.begin()).mapped()) != hipSuccess) return 1;
    if (hipMalloc(&cache[key], key.first * sizeof(uint4)) != hipSuccess) return 1;
  }
  return run_through(call, cache[key]);
}

// As a flag that tells one call from the last by its number. A graph repeats the number that it was captured with.
__global__ void spoil_if_seen(uint32_t* state, uint32_t number, uint32_t* y) {
  if (*state == number) *y = ~*y;
  *state = number;
}

int run_numbered(const ulpgate_call* call) {
  static uint32_t number = 0;
  run<Fault::kNone>(call);
  spoil_if_seen<<<1, 1, 0, static_cast<hipStream_t>(call->stream)>>>(static_cast<uint32_t*>(call->state), ++number,
                                                                     static_cast<uint32_t*>(call->tensors[1].data));
  return hipGetLastError();
}

int plan_with_state(const ulpgate_call* call, ulpgate_plan* wanted) {
  wanted->state_bytes = sizeof(uint32_t);
  return plan(call, wanted);
}

template <Fault kFault = Fault::kNone>
ulpgate_kernel declare(const char* name, int (*function)(const ulpgate_call*) = run<kFault>,
                       int (*planner)(const ulpgate_call*, ulpgate_plan*) = plan) {
  ulpgate_kernel kernel{};
  kernel.interface_version = ULPGATE_INTERFACE_VERSION;
  kernel.name = name;
  kernel.op = "shuffle";
  kernel.target = "gfx950";
  kernel.domain = "layout == weight_16x16";
  kernel.flags = ULPGATE_CAPTURABLE;
  kernel.plan = planner;
  kernel.run = function;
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
                                  declare("shares_scratch", run_with_cached_scratch<false>),
                                  declare("frees_scratch", run_with_cached_scratch<true>),
                                  declare("numbers_its_calls", run_numbered, plan_with_state),
                                  declare_configured()};
  return index < kernels.size() ? &kernels.at(index) : nullptr;
}
