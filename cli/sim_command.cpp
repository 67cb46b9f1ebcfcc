#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <set>
#include <system_error>

#include "cli/commands.hpp"
#include "reference/error.hpp"
#include "reference/text.hpp"
#include "sim/environment.hpp"
#include "sim/interface.h"
#include "verify/device/device.hpp"
#include "verify/io/files.hpp"
#include "verify/report/known.hpp"

namespace ulpgate::cli {
namespace {

constexpr int kFoundSomething = 1, kFirstSignalStatus = 128;

// A file that the program and its children can open by name, and that goes when this process does.
std::string make_tally() {
  const int file = memfd_create("ulpgate-tally", MFD_CLOEXEC);
  if (file < 0) throw std::system_error(errno, std::generic_category(), "cannot make shared memory");
  return fmt::format("/proc/{}/fd/{}", getpid(), file);
}

void set_environment(const Options& options, const std::string& tally) {
  const std::filesystem::path folder = support_folder();
  if (!std::filesystem::exists(folder / ULPGATE_SIM_LIBRARY)) {
    throw InputError("ulpgate was built without the simulator, which needs HIP's headers and LLVM 22");
  }
  const std::string redirect = folder / sim::kRedirectLibrary;
  if (redirect.find(':') != std::string::npos) {
    throw InputError("the dynamic linker cannot load " + quote(redirect) + ", whose path has a colon");
  }
  const char* others = std::getenv("LD_AUDIT");
  setenv("LD_AUDIT", (others != nullptr ? redirect + ":" + others : redirect).c_str(), 1);
  setenv(sim::kLibraryVariable, (folder / ULPGATE_SIM_LIBRARY).c_str(), 1);
  setenv(sim::kTallyVariable, tally.c_str(), 1);
  const std::string settings = fmt::format("{} {} {} {:d} {:d}", options.seed, options.max_steps, options.threads,
                                           options.harsh_sums, options.warn_lds);
  setenv(sim::kSettingsVariable, settings.c_str(), 1);
}

// Returns its status as a shell would give it.
int run_program(std::vector<std::string> words) {
  std::vector<char*> arguments;
  std::ranges::transform(words, std::back_inserter(arguments), [](std::string& word) { return word.data(); });
  arguments.push_back(nullptr);
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ); error != 0) {
    throw InputError("cannot run " + quote(words[0]) + ": " + std::strerror(error));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "cannot wait for the program");
  }
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  fmt::print(stderr, "ulpgate sim: the program was ended by a signal: {}\n", strsignal(WTERMSIG(status)));
  return kFirstSignalStatus + WTERMSIG(status);
}

// The text is `KIND: CAUSE; kernel NAME, at ...`. Nothing if it is of no kind that can be known.
std::optional<Record> as_record(std::string_view text) {
  constexpr std::string_view kBeforeName = "; kernel ";
  const std::string_view word = text.substr(0, text.find(": "));
  const std::optional<FailureKind> kind = word == "trap" ? FailureKind::kDeviceFault : failure_kind_named(word);
  const size_t site = text.find(kBeforeName);
  if (!kind || site == std::string_view::npos) return std::nullopt;
  const std::string_view rest = text.substr(site + kBeforeName.size());
  return Record{"sim",
                std::string(rest.substr(0, rest.find(", at 0x"))),
                "",
                {.failure = Failure{*kind, std::string(text.substr(word.size() + 2))}}};
}

// Says what each entry accepted. Returns how many of the errors are known.
int64_t count_known(const std::vector<KnownFailure>& known, const std::vector<std::string>& errors) {
  std::set<size_t> accepted;
  for (const KnownFailure& entry : known) {
    int64_t count = 0;
    for (size_t i = 0; i < errors.size(); ++i) {
      const std::optional<Record> record = as_record(errors[i]);
      if (!record || !entry.matches(*record)) continue;
      ++count;
      accepted.insert(i);
    }
    fmt::print(stderr, "ulpgate sim: {}\n",
               count == 0 ? "note: no error matches " + entry.place
                          : fmt::format("{} known at {}: {}", count, entry.place, entry.reason));
  }
  return std::ssize(accepted);
}

}  // namespace

int simulate(const Options& options) {
  const std::vector<KnownFailure> known =
      options.known.empty() ? std::vector<KnownFailure>() : read_known_failures(options.known);
  const std::string tally = make_tally();
  set_environment(options, tally);
  const int status = run_program(options.simulated_program);

  std::ifstream file = open_for_reading(tally);
  int64_t launches = 0;
  int64_t warnings = 0;
  std::vector<std::string> errors;
  for (std::string line; std::getline(file, line);) {
    launches += line.starts_with(sim::kLaunchTally) ? 1 : 0;
    warnings += line.starts_with(sim::kWarningTally) ? 1 : 0;
    if (line.starts_with(sim::kErrorTally)) errors.push_back(line.substr(1));
  }
  const int64_t accepted = count_known(known, errors);
  fmt::print(stderr, "ulpgate sim: launches {}, errors {}, warnings {}{}\n", launches, std::ssize(errors) - accepted,
             warnings, accepted > 0 ? fmt::format(", known {}", accepted) : "");
  return std::ssize(errors) > accepted ? kFoundSomething : status;
}

}  // namespace ulpgate::cli
