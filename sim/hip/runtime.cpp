// Errors, findings and the interface of sim/interface.h.
#include "sim/hip/runtime.hpp"

#include <cstdio>
#include <utility>

#include "sim/environment.hpp"

namespace ulpgate::sim {
namespace {

// Of findings and of launches, for a caller that never takes them.
constexpr size_t kMostKept = 1 << 16;

thread_local hipError_t last_error = hipSuccess;

Settings settings_from(const ulpgate_sim_settings& given) {
  return {given.seed, given.max_steps > 0 ? given.max_steps : Settings{}.max_steps, given.threads,
          given.harsh_sums != 0, given.warn_on_lds != 0};
}

template <class Item>
void keep(std::deque<Item>& items, Item item) {
  if (items.size() == kMostKept) items.pop_front();
  items.push_back(std::move(item));
}

void configure(const ulpgate_sim_settings* settings) {
  const std::lock_guard lock(runtime().mutex);
  runtime().settings = settings_from(*settings);
  runtime().is_configured = true;
}

void take_findings(void (*visit)(const ulpgate_sim_finding*, void*), void* context) {
  const std::lock_guard lock(runtime().mutex);
  for (const Finding& finding : std::exchange(runtime().findings, {})) {
    const ulpgate_sim_finding view{name_of(finding.fault), finding.text.c_str(), finding.is_warning ? 1 : 0};
    visit(&view, context);
  }
}

void take_launches(void (*visit)(const ulpgate_sim_launch*, void*), void* context) {
  const std::lock_guard lock(runtime().mutex);
  for (LaunchRecord& launch : std::exchange(runtime().launches, {})) {
    launch.counts.kernel = launch.kernel.c_str();
    launch.counts.reached = launch.reached.c_str();
    visit(&launch.counts, context);
  }
}

void take_traffic(const void* pointer, uint64_t* loaded_bytes, uint64_t* stored_bytes) {
  const std::lock_guard lock(runtime().mutex);
  Allocation* allocation = runtime().machine.memory.find(reinterpret_cast<uint64_t>(pointer));
  *loaded_bytes = allocation != nullptr ? allocation->loaded_bytes.exchange(0) : 0;
  *stored_bytes = allocation != nullptr ? allocation->stored_bytes.exchange(0) : 0;
}

void set_defined(const void* pointer, uint64_t bytes, int32_t is_defined) {
  const std::lock_guard lock(runtime().mutex);
  const auto address = reinterpret_cast<uint64_t>(pointer);
  if (Allocation* allocation = runtime().machine.memory.find(address)) {
    const uint64_t offset = address - allocation->address();
    allocation->set_defined(offset, std::min(bytes, allocation->size() - offset), is_defined != 0);
  }
}

struct ErrorText {
  hipError_t code;
  const char *name, *meaning;
};

const ErrorText& text_of(hipError_t code) {
#define ULPGATE_ERROR(name, meaning) \
  ErrorText { name, #name, meaning }
  static constexpr std::array kTexts{
      ULPGATE_ERROR(hipSuccess, "no error"),
      ULPGATE_ERROR(hipErrorInvalidValue, "invalid argument"),
      ULPGATE_ERROR(hipErrorOutOfMemory, "out of memory"),
      ULPGATE_ERROR(hipErrorInvalidConfiguration, "invalid launch configuration"),
      ULPGATE_ERROR(hipErrorInvalidSymbol, "invalid device symbol"),
      ULPGATE_ERROR(hipErrorInvalidDeviceFunction, "invalid device function"),
      ULPGATE_ERROR(hipErrorInvalidDevice, "invalid device ordinal"),
      ULPGATE_ERROR(hipErrorInvalidImage, "the code object is damaged, or not for gfx950"),
      ULPGATE_ERROR(hipErrorFileNotFound, "file not found"),
      ULPGATE_ERROR(hipErrorInvalidHandle, "invalid resource handle"),
      ULPGATE_ERROR(hipErrorIllegalState, "the operation cannot be done in the present state"),
      ULPGATE_ERROR(hipErrorNotFound, "named symbol not found"),
      ULPGATE_ERROR(hipErrorIllegalAddress, "a kernel accessed memory out of bounds"),
      ULPGATE_ERROR(hipErrorLaunchTimeOut, "a kernel did not end"),
      ULPGATE_ERROR(hipErrorHostMemoryAlreadyRegistered, "the memory is already registered"),
      ULPGATE_ERROR(hipErrorLaunchFailure, "a kernel was stopped"),
      ULPGATE_ERROR(hipErrorCooperativeLaunchTooLarge, "too many workgroups for a cooperative launch"),
      ULPGATE_ERROR(hipErrorNotSupported, "the simulator does not support this call"),
      ULPGATE_ERROR(hipErrorStreamCaptureUnsupported, "not permitted while a stream is captured"),
      ULPGATE_ERROR(hipErrorStreamCaptureInvalidated, "an earlier error spoiled the capture"),
      ULPGATE_ERROR(hipErrorStreamCaptureImplicit, "the null stream was used while a blocking stream is captured"),
      ULPGATE_ERROR(hipErrorUnknown, "unknown error")};
#undef ULPGATE_ERROR
  for (const ErrorText& text : kTexts) {
    if (text.code == code) return text;
  }
  return kTexts.back();
}

}  // namespace

Runtime::Runtime() {
  if (const char* path = std::getenv(kTallyVariable)) tally_path_ = path;
  if (char* text = std::getenv(kSettingsVariable)) {
    const auto next = [&] { return std::strtoull(text, &text, 10); };
    const auto next_int = [&] { return static_cast<int32_t>(next()); };
    settings = settings_from({next(), next(), next_int(), next_int(), next_int()});
  }
}

// Never destroyed: programs call HIP from their own destructors.
Runtime& runtime() {
  static Runtime& instance = *new Runtime;
  return instance;
}

void Runtime::tally(char event, const std::string& text) const {
  if (std::FILE* file = tally_path_.empty() ? nullptr : std::fopen(tally_path_.c_str(), "ae")) {
    const std::string line = event + text + '\n';
    std::setvbuf(file, nullptr, _IONBF, 0);  // one write, so that the lines of several processes stay whole
    std::fwrite(line.data(), 1, line.size(), file);
    std::fclose(file);
  }
}

void Runtime::report(Finding finding) {
  if (is_configured) return keep(findings, std::move(finding));
  if (!printed_.insert(finding.text).second) return;
  std::fprintf(stderr, "ulpgate sim: %s: %s\n", finding.is_warning ? "warning" : "error", finding.text.c_str());
  tally(finding.is_warning ? kWarningTally : kErrorTally, finding.text);
}

void Runtime::record(LaunchRecord launch) {
  if (is_configured) keep(launches, std::move(launch));
  tally(kLaunchTally);
}

void Runtime::synchronize() {
  const hipError_t error = std::exchange(fault, hipSuccess);
  require(error == hipSuccess, error);
}

hipError_t run_entry_point(void (*body)(const void*), const void* context) {
  const std::lock_guard lock(runtime().mutex);
  try {
    body(context);
    return hipSuccess;
  } catch (const HipError& error) {
    return last_error = error.code;
  } catch (const BadCodeObject& error) {
    runtime().report(
        {Fault::kBadCodeObject, std::string(name_of(Fault::kBadCodeObject)) + ": " + plain_text(error.what())});
    return last_error = hipErrorInvalidImage;
  } catch (const std::bad_alloc&) {
    return last_error = hipErrorOutOfMemory;
  } catch (const std::exception& error) {
    runtime().report({Fault::kUnsupported, std::string("unsupported: the simulator failed: ") + error.what()});
    return last_error = hipErrorUnknown;
  }
}

// The body of every entry point of the vendor's library that has none here. The build generates those.
int refuse_entry_point(const char* name) {
  return entry_point([&] {
    runtime().report({Fault::kUnsupported, std::string("unsupported: the simulator's runtime has no ") + name});
    throw HipError{hipErrorNotSupported};
  });
}

}  // namespace ulpgate::sim

using namespace ulpgate::sim;

const ulpgate_sim* ulpgate_sim_v1() {
  static constexpr ulpgate_sim kInterface{configure,    take_findings, take_launches,
                                          take_traffic, set_defined,   hold_streams};
  return &kInterface;
}

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipPeekAtLastError() { return last_error; }
const char* hipGetErrorName(hipError_t error) { return text_of(error).name; }
const char* hipGetErrorString(hipError_t error) { return text_of(error).meaning; }
