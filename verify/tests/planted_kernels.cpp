// A plug-in of host kernels with one fault each, and some honest ones. The GEMMs wrap the example's.
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <thread>
#include <vector>

#define ulpgate_kernels example_kernels  // NOLINT(readability-identifier-naming)
#include "examples/host_gemm.cpp"        // NOLINT(bugprone-suspicious-include): its parts are wanted, not its entry
#undef ulpgate_kernels

namespace {

// A call whose tensors and parameters can be changed.
struct Editable {
  std::vector<ulpgate_tensor> tensors;
  ulpgate_call call;

  explicit Editable(const ulpgate_call* from)
      : tensors(from->tensors, from->tensors + from->tensor_count), call(*from) {
    call.tensors = tensors.data();
  }
};

int64_t size(const ulpgate_call* call, const char* name) { return ulpgate_integer(call, name); }
bool has_work(const ulpgate_call* call) { return size(call, "m") * size(call, "n") * size(call, "k") > 0; }
uint16_t* items(const ulpgate_call* call, const char* name) {
  return static_cast<uint16_t*>(ulpgate_find_tensor(call, name)->data);
}

// Four splits of whole 64s, and whatever is left over is forgotten.
int drops_split_tail(const ulpgate_call* call) {
  const int64_t k = size(call, "k");
  const int64_t kept = k < 256 ? k : k / 256 * 256;
  Editable edited(call);
  std::vector<uint16_t> a(size(call, "m") * k);
  for (int64_t i = 0; i < size(call, "m"); ++i)
    std::copy_n(items(call, "a") + i * edited.tensors[0].strides[0], kept, a.begin() + i * k);
  edited.tensors[0].data = a.data();
  edited.tensors[0].strides[0] = k;
  return run(&edited.call);
}

int writes_past_output(const ulpgate_call* call) {
  const int64_t stride = ulpgate_find_tensor(call, "c")->strides[0];
  // The byte is that of the NaN poison, so only the other pattern can show it.
  if (has_work(call) && size(call, "m") % 4 != 0) {
    *reinterpret_cast<uint8_t*>(items(call, "c") + (size(call, "m") - 1) * stride + size(call, "n")) = 0xFF;
  }
  return run(call);
}

int crashes(const ulpgate_call* call) {
  return size(call, "m") > 2 && size(call, "k") > 64 ? std::raise(SIGSEGV) : run(call);
}

int hangs(const ulpgate_call* call) {
  if (size(call, "m") > 2 && size(call, "k") > 64) std::this_thread::sleep_for(std::chrono::hours(1));
  return run(call);
}

int assumes_dense_c(const ulpgate_call* call) {
  Editable edited(call);
  edited.tensors.back().strides[0] = size(call, "n");
  return run(&edited.call);
}

int wraps_offsets(const ulpgate_call* call) {
  Editable edited(call);
  edited.tensors[0].strides[0] %= int64_t{1} << 31;
  return run(&edited.call);
}

int changes_input(const ulpgate_call* call) {
  run(call);
  if (has_work(call)) items(call, "a")[5] ^= 1;
  return 0;
}

int overruns_workspace(const ulpgate_call* call) {
  static_cast<uint8_t*>(call->workspace)[-1] = 0;
  return run(call);
}

int trusts_workspace(const ulpgate_call* call) {
  const bool is_dirty = has_work(call) && *static_cast<uint8_t*>(call->workspace) != 0;
  run(call);
  if (is_dirty) items(call, "c")[0] ^= 0x4000;
  return 0;
}

int reads_padding(const ulpgate_call* call) {
  run(call);
  const ulpgate_tensor& scales = *ulpgate_find_tensor(call, "b_scale_shuffled");
  if (static_cast<uint8_t*>(scales.data)[scales.shape[0] * scales.shape[1] - 1] == 255) items(call, "c")[0] = 0x7FC0;
  return 0;
}

int caches_by_address(const ulpgate_call* call) {
  static std::vector<uint16_t> cached;
  if (cached.empty()) {
    run(call);
    cached.assign(items(call, "c"), items(call, "c") + size(call, "m") * size(call, "n"));
  }
  std::ranges::copy(cached, items(call, "c"));
  return 0;
}

// As one that builds a copy descriptor once for each shape.
int keeps_first_address(const ulpgate_call* call) {
  static void* const kFirst = call->tensors[0].data;
  Editable edited(call);
  edited.tensors[0].data = kFirst;
  return run(&edited.call);
}

// Flips the sign of a zero, which is the same value.
int wavers(const ulpgate_call* call) {
  static int calls = 0;
  run(call);
  if (++calls % 2 == 0 && (items(call, "c")[0] & 0x7FFF) == 0) items(call, "c")[0] ^= 0x8000;
  return 0;
}

int skips_work_when_timed(const ulpgate_call* call) {
  static int calls = 0;
  calls = size(call, "m") == 77 && size(call, "n") == 16 ? calls + 1 : 0;
  return calls > 4 ? 0 : run(call);
}

// As on a GPU that others have filled: from now on, the worker can map only so much more.
template <rlim_t kMebibytes, int (*kRun)(const ulpgate_call*) = run>
int with_room_for(const ulpgate_call* call) {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur = std::min(limit.rlim_cur, pages * getpagesize() + (kMebibytes << 20));
  return setrlimit(RLIMIT_AS, &limit) == 0 ? kRun(call) : 1;
}

int writes_nothing(const ulpgate_call* /*call*/) { return 0; }
int fails_to_launch(const ulpgate_call* /*call*/) { return 7; }

int refuse(const ulpgate_call* /*call*/, ulpgate_plan* plan) {
  std::snprintf(plan->refusal, sizeof plan->refusal, "not today");
  return 1;
}

int plan_repacking(const ulpgate_call* call, ulpgate_plan* result) {
  result->prepared_bytes = size(call, "n") * size(call, "k") / 2;
  return plan(call, result);
}

int repack(const ulpgate_call* call) {
  std::copy_n(static_cast<uint8_t*>(call->tensors[1].data), size(call, "n") * size(call, "k") / 2,
              static_cast<uint8_t*>(call->prepared));
  return call->tensors[0].data == nullptr ? 0 : 1;  // activations must stay hidden from untimed work
}

int run_repacked(const ulpgate_call* call) {
  Editable edited(call);
  edited.tensors[1].data = call->prepared;
  return run(&edited.call);
}

// scale_e8m0, with or without the zeros in its padding.
template <bool kPads>
int shuffle_scales(const ulpgate_call* call) {
  const ulpgate_tensor& y = call->tensors[1];
  auto* to = static_cast<uint8_t*>(y.data);
  if (kPads) std::fill_n(to, y.shape[0] * y.shape[1], 0);
  for (int64_t r = 0; r < size(call, "rows"); ++r) {
    for (int64_t c = 0; c < size(call, "cols"); ++c) {
      to[r / 32 * 32 * y.shape[1] + c / 8 * 256 + c % 4 * 64 + r % 16 * 4 + c % 8 / 4 * 2 + r % 32 / 16] =
          static_cast<uint8_t*>(call->tensors[0].data)[r * size(call, "cols") + c];
    }
  }
  return 0;
}

int has_two_faults(const ulpgate_call* call) {
  shuffle_scales<true>(call);
  if (size(call, "rows") % 16 == 3 && size(call, "cols") > 0) *static_cast<uint8_t*>(call->tensors[1].data) ^= 1;
  return size(call, "rows") % 16 == 7 ? 7 : 0;
}

// Later than any one check reaches in a fresh worker.
int stumbles_once(const ulpgate_call* call) {
  static int calls = 0;
  return ++calls == 200 ? 1 : shuffle_scales<true>(call);
}

std::vector<ulpgate_kernel> make_kernels() {
  std::vector<ulpgate_kernel> kernels;
  const auto add = [&](const char* name, int (*function)(const ulpgate_call*)) -> ulpgate_kernel& {
    ulpgate_kernel& kernel = kernels.emplace_back(kKernel);
    kernel.name = name;
    kernel.run = function;
    return kernel;
  };
  add("drops_split_tail", drops_split_tail);
  add("writes_past_output", writes_past_output);
  add("crashes", crashes);
  add("hangs", hangs);
  add("assumes_dense_c", assumes_dense_c);
  add("wraps_offsets", wraps_offsets);
  add("changes_input", changes_input);
  add("overruns_workspace", overruns_workspace);
  add("trusts_workspace", trusts_workspace);
  add("reads_padding", reads_padding);
  add("declares_padding", reads_padding).assumptions = ULPGATE_ASSUMES_ZERO_PADDING | ULPGATE_ASSUMES_FINITE_INPUTS;
  add("caches_by_address", caches_by_address);
  add("keeps_first_address", keeps_first_address);
  add("wavers", wavers);
  add("skips_work_when_timed", skips_work_when_timed);
  add("writes_nothing", writes_nothing);
  add("<b>&'$(x)\x1b\xff", writes_nothing);
  add("fails_to_launch", fails_to_launch);
  add("</pre><script>\"`touch run`'$(touch run)|[a](b)@all\n```", [](const ulpgate_call* call) -> int {
    if (!has_work(call)) return run(call);
    throw std::runtime_error("</pre><script>\x1b[2J\n```\n<script>[a](b) @all");
  });
  add("has_room_for_32_mib", with_room_for<32>);
  add("has_room_for_1_gib", with_room_for<1024>);
  add("is_wrong_and_has_no_room", with_room_for<32, writes_nothing>);
  add("refuses", run).plan = refuse;
  add("fails_when_its_state_is_2", [](const ulpgate_call* call) {
    return (*static_cast<int*>(call->state))++ == 2 ? 1 : run(call);
  }).plan = [](const ulpgate_call* call, ulpgate_plan* wanted) {
    wanted->state_bytes = sizeof(int);
    return kKernel.plan(call, wanted);
  };
  ulpgate_kernel& repacks = add("repacks", run_repacked);
  repacks.plan = plan_repacking;
  repacks.prepare = repack;
  for (const auto& [name, function] : {std::pair{"shuffles", &shuffle_scales<true>},
                                       {"leaves_padding", shuffle_scales<false>},
                                       {"has_two_faults", has_two_faults},
                                       {"stumbles_once", stumbles_once}}) {
    ulpgate_kernel& kernel = add(name, function);
    kernel.op = "shuffle";
    kernel.profile = kernel.domain = nullptr;
    kernel.plan = nullptr;
  }
  return kernels;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const ulpgate_kernel* ulpgate_kernels(size_t index) {
  static const std::vector<ulpgate_kernel> kernels = make_kernels();
  return index < kernels.size() ? &kernels[index] : nullptr;
}
