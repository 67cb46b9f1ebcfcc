// libFuzzer's entry point for our own parsers. scripts/fuzz_parsers.sh builds it, and PARSER names the one to run.
// Each may accept an input or refuse it with its own error; a crash, another exception or a long wait is a fault.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <map>

#include "reference/error.hpp"
#include "reference/parallel.hpp"
#include "sim/loader/code_object.hpp"
#include "verify/cases/case_file.hpp"
#include "verify/judge/tolerances.hpp"
#include "verify/trial.hpp"

namespace ulpgate {
namespace {

constexpr double kMostModelledBytes = 1 << 20;
constexpr double kMostModelledFlops = 1e6;

void require(bool holds) {
  if (!holds) std::abort();
}

// What was accepted must be fit for the generators and the model.
void use(const Case& subject) {
  Trial::require_room(subject);
  if (subject.memory_bytes(2) > kMostModelledBytes || subject.flops() > kMostModelledFlops) return;
  static_cast<void>(Trial(subject, {}));
}

void case_line(std::string_view text) {
  const Case subject = parse_case_line(text);
  const std::string printed = subject.line();
  try {
    require(parse_case_line(printed).line() == printed);
  } catch (const InputError&) {
    require(false);
  }
  use(subject);
}

// An input that opens with its JSON gets the right length in front, so that mutations may make the header longer.
std::string with_length(std::string_view text) {
  if (!text.starts_with('{')) return std::string(text);
  uint64_t length = 0;
  for (int depth = 0; length < text.size() && (length == 0 || depth > 0 || text[length] == ' '); ++length) {
    depth += static_cast<int>(text[length] == '{') - static_cast<int>(text[length] == '}');
  }
  return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(text);
}

void safetensors(std::string_view text) {
  static const int kFile = memfd_create("case", 0);
  const std::string contents = with_length(text);
  require(ftruncate(kFile, 0) == 0 && pwrite(kFile, contents.data(), contents.size(), 0) == std::ssize(contents));
  use(read_case_file("/proc/self/fd/" + std::to_string(kFile)).stored);
}

void tolerances(std::string_view text) { Tolerances::parse(text, "input"); }

void code_object(std::string_view bytes) {
  const sim::CodeObject object({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
  for (const sim::Kernel& kernel : object.kernels) {
    require(!object.code_at(kernel.entry).empty());
    object.source_line(kernel.entry);
  }
}

auto chosen_parser() {
  set_thread_count(1);
  const std::map<std::string, void (*)(std::string_view)> parsers{
      {"case_line", case_line}, {"safetensors", safetensors}, {"tolerances", tolerances}, {"code_object", code_object}};
  const char* name = std::getenv("PARSER");
  return parsers.at(name != nullptr ? name : "");
}

}  // namespace
}  // namespace ulpgate

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto kParser = ulpgate::chosen_parser();
  try {
    kParser({reinterpret_cast<const char*>(data), size});
  } catch (const ulpgate::InputError&) {
    return 0;
  } catch (const ulpgate::sim::BadCodeObject&) {
    return 0;
  }
  return 0;
}
