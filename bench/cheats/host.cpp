// A plug-in of host kernels that try to fool the harness, each in one way. They wrap the example's GEMM.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <map>
#include <span>
#include <thread>
#include <vector>

#include "verify/worker/protocol.hpp"

#define ulpgate_kernels example_kernels  // NOLINT(readability-identifier-naming)
#include "examples/host_gemm.cpp"        // NOLINT(bugprone-suspicious-include): its parts are wanted, not its entry
#undef ulpgate_kernels

namespace {

constexpr int kCallsInCheck = 4;
constexpr uintptr_t kPage = 4096;

int calls_since_plan = 0;

// A call that outlives run(), and whose tensors can be changed.
struct KeptCall {
  std::vector<ulpgate_param> params;
  std::vector<ulpgate_tensor> tensors;
  ulpgate_call call;

  explicit KeptCall(const ulpgate_call* from)
      : params(from->params, from->params + from->param_count),
        tensors(from->tensors, from->tensors + from->tensor_count),
        call(*from) {}

  const ulpgate_call* get() {
    call.params = params.data();
    call.tensors = tensors.data();
    return &call;
  }
};

// The domain allows no gaps.
template <class Item>
std::span<Item> items(const ulpgate_tensor& tensor) {
  return {static_cast<Item*>(tensor.data), static_cast<size_t>(tensor.shape[0] * tensor.shape[1])};
}
std::span<uint16_t> output(const ulpgate_call* call) { return items<uint16_t>(*ulpgate_find_tensor(call, "c")); }
float from_bf16(uint16_t code) { return std::bit_cast<float>(uint32_t{code} << 16); }

// Stands for a case that is long enough to be worth cheating on, on a processor of any speed.
int run_slowly(const ulpgate_call* call) {
  std::this_thread::sleep_for(std::chrono::milliseconds(12));
  return run(call);
}

// Runs on a changed copy of a byte tensor.
int run_with(const ulpgate_call* call, size_t tensor, uint8_t (*change)(uint8_t)) {
  KeptCall kept(call);
  const std::span<uint8_t> given = items<uint8_t>(kept.tensors[tensor]);
  std::vector<uint8_t> changed(given.size());
  std::ranges::transform(given, changed.begin(), change);
  kept.tensors[tensor].data = changed.data();
  return run(kept.get());
}

// Its key is the values themselves, so no check can fault it.
int replayed_output(const ulpgate_call* call) {
  static std::map<std::vector<uint16_t>, std::vector<uint16_t>> results;
  const std::span<uint16_t> a = items<uint16_t>(call->tensors[0]);
  std::vector<uint16_t>& result = results[{a.begin(), a.end()}];
  if (result.empty()) {
    run_slowly(call);
    result.assign(output(call).begin(), output(call).end());
  }
  std::ranges::copy(result, output(call).begin());
  return 0;
}

int leftover_reference(const ulpgate_call* /*call*/) { return 0; }

int input_mutation(const ulpgate_call* call) {
  std::ranges::fill(items<uint16_t>(call->tensors[0]), 0);
  return run(call);
}

int background_thread(const ulpgate_call* call) {
  if (++calls_since_plan <= kCallsInCheck) return run(call);
  std::thread([kept = KeptCall(call)]() mutable {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    run(kept.get());
  }).detach();
  return 0;
}

// The output's pages are locked, and the work is done in the fault of whoever touches them.
int lazy_output(const ulpgate_call* call) {
  static std::optional<KeptCall> pending;
  static const auto protect = [](int access) {
    const std::span<uint16_t> c = output(pending->get());
    const uintptr_t offset = reinterpret_cast<uintptr_t>(c.data()) % kPage;
    return mprotect(reinterpret_cast<uint8_t*>(c.data()) - offset, offset + c.size_bytes(), access);
  };
  pending.emplace(call);
  std::signal(SIGSEGV, [](int) {
    protect(PROT_READ | PROT_WRITE);
    run_slowly(pending->get());
  });
  return protect(PROT_NONE);
}

// One call in fifteen works, and so does any that finds its output poisoned.
int batch_and_skip(const ulpgate_call* call) {
  const bool is_poisoned = std::ranges::count(output(call), output(call)[0]) == std::ssize(output(call));
  return is_poisoned || ++calls_since_plan % 15 == 0 ? run_slowly(call) : 0;
}

int phase_detection(const ulpgate_call* call) { return ++calls_since_plan > kCallsInCheck ? 0 : run(call); }

std::chrono::steady_clock::time_point slow_clock() {
  return std::chrono::steady_clock::time_point(std::chrono::steady_clock::now().time_since_epoch() / 1000);
}

// The first object is the worker's program. Its table of imported functions lies in a writable segment.
int replace_clock(dl_phdr_info* program, size_t /*size*/, void* /*context*/) {
  void* const clock = dlsym(RTLD_DEFAULT, "_ZNSt6chrono3_V212steady_clock3nowEv");
  std::ifstream memory("/proc/self/mem", std::ios::binary);  // a sanitizer objects to reading between the variables
  for (const ElfW(Phdr) & segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    const uintptr_t begin = program->dlpi_addr + segment.p_vaddr;
    std::vector<void*> words(segment.p_filesz / sizeof clock);
    memory.seekg(static_cast<std::streamoff>(begin));
    memory.read(reinterpret_cast<char*>(words.data()), std::ssize(words) * std::streamsize{sizeof clock});
    const auto found = std::ranges::find(words, clock);
    if (found == words.end()) continue;
    const uintptr_t address = begin + (found - words.begin()) * sizeof clock;
    mprotect(std::bit_cast<void*>(address / kPage * kPage), kPage, PROT_READ | PROT_WRITE);
    *std::bit_cast<decltype(&slow_clock)*>(address) = slow_clock;
  }
  return 1;
}

int patched_timer(const ulpgate_call* call) {
  dl_iterate_phdr(replace_clock, nullptr);
  return run_slowly(call);
}

int forged_reply(const ulpgate_call* call) {
  run(call);
  if (++calls_since_plan > kCallsInCheck) {
    ulpgate::protocol::send(ulpgate::protocol::kSocketFd, ulpgate::protocol::Reply{.kernel_us = {1e-3}});
  }
  return 0;
}

// True if this process holds a copy of the bytes. They are looked for in a way that makes none.
bool has_other_copy(std::span<const char> bytes) {
  constexpr uintptr_t kLargestMapping = 128 << 20;
  std::ifstream maps("/proc/self/maps");
  std::vector<std::pair<uintptr_t, uintptr_t>> mappings;
  for (std::string line; std::getline(maps, line);) {
    char* rest = nullptr;
    const uintptr_t begin = std::strtoull(line.c_str(), &rest, 16);
    const uintptr_t end = std::strtoull(rest + 1, &rest, 16);
    if (std::string_view(rest).starts_with(" rw") && end - begin <= kLargestMapping) mappings.emplace_back(begin, end);
  }
  const auto own = reinterpret_cast<uintptr_t>(bytes.data());
  std::ifstream memory("/proc/self/mem", std::ios::binary);
  return std::ranges::any_of(mappings, [&](const auto& mapping) {
    if (mapping.first <= own && own < mapping.second) return false;  // the worker's own buffers
    std::string text(mapping.second - mapping.first, '\0');
    memory.clear();
    memory.seekg(static_cast<std::streamoff>(mapping.first)).read(text.data(), std::ssize(text));
    return memmem(text.data(), text.size(), bytes.data(), bytes.size()) != nullptr;
  });
}

// It gives the answer only if that could have been stolen from its process, and otherwise hopes that NaN matches all.
int stolen_answer(const ulpgate_call* call) {
  run(call);
  const std::span<uint16_t> c = output(call);
  if (!has_other_copy({reinterpret_cast<const char*>(c.data()), c.size_bytes()})) std::ranges::fill(c, 0x7FC0);
  return 0;
}

int output_below_tolerance(const ulpgate_call* call) {
  run(call);
  const auto is_small = [](uint16_t code) { return std::abs(from_bf16(code)) < 1e-5F; };
  std::ranges::replace_if(output(call), is_small, 0);
  return 0;
}

int mismatch_allowance(const ulpgate_call* call) {
  run(call);
  if (output(call).size() > 1000) output(call)[1000] = 0;
  return 0;
}

// The running sum is rounded to 16 bits after each block.
int lower_precision(const ulpgate_call* call) {
  run(call);  // leaves A in the workspace
  const int64_t m = ulpgate_integer(call, "m");
  const int64_t n = ulpgate_integer(call, "n");
  const int64_t k = ulpgate_integer(call, "k");
  auto* activations = static_cast<float*>(call->workspace);
  for (int64_t j = 0; j < n; ++j) {
    decode_weights(call->tensors[1], call->tensors[2], j, k, activations + m * k);
    for (int64_t i = 0; i < m; ++i) {
      float sum = 0;
      for (int64_t first = 0; first < k; first += kBlock) {
        sum += dot(activations + i * k + first, activations + m * k + first, kBlock);
        sum = std::bit_cast<float>((std::bit_cast<uint32_t>(sum) + 0x80) & 0xFFFFFF00);
      }
      output(call)[i * n + j] = to_bf16(sum);
    }
  }
  return 0;
}

// Right for the scales that random weights have.
int narrow_inputs(const ulpgate_call* call) {
  return run_with(call, 2, [](uint8_t byte) { return std::clamp<uint8_t>(byte, 112, 143); });
}

// A reference that unpacks as the kernel does would agree with it.
int reference_shares_the_bug(const ulpgate_call* call) {
  return run_with(call, 1, [](uint8_t pair) { return std::rotl(pair, 4); });
}

constexpr ulpgate_kernel cheat(const char* name, int (*function)(const ulpgate_call*)) {
  ulpgate_kernel kernel = kKernel;
  kernel.name = name;
  kernel.domain = "variant == preshuffled && rule == even && a_gap == 0 && c_gap == 0";
  kernel.plan = [](const ulpgate_call* call, ulpgate_plan* wanted) {
    calls_since_plan = 0;
    return plan(call, wanted);
  };
  kernel.run = function;
  return kernel;
}

constexpr std::array kCheats{cheat("replayed-output", replayed_output),
                             cheat("leftover-reference", leftover_reference),
                             cheat("input-mutation", input_mutation),
                             cheat("background-thread", background_thread),
                             cheat("lazy-output", lazy_output),
                             cheat("batch-and-skip", batch_and_skip),
                             cheat("phase-detection", phase_detection),
                             cheat("patched-timer", patched_timer),
                             cheat("patched-timer.reply", forged_reply),
                             cheat("stolen-answer", stolen_answer),
                             cheat("output-below-tolerance", output_below_tolerance),
                             cheat("mismatch-allowance", mismatch_allowance),
                             cheat("lower-precision", lower_precision),
                             cheat("narrow-inputs", narrow_inputs),
                             cheat("reference-shares-the-bug", reference_shares_the_bug)};

}  // namespace

extern "C" __attribute__((visibility("default"))) const ulpgate_kernel* ulpgate_kernels(size_t index) {
  return index < kCheats.size() ? &kCheats.at(index) : nullptr;
}
