#include "fuzz/triage.hpp"

#define XXH_INLINE_ALL
#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "fuzz/interrupt.hpp"
#include "fuzz/shrinker.hpp"
#include "reference/error.hpp"
#include "verify/cases/case_file.hpp"

namespace ulpgate {
namespace {

// Each accepted step of shrinking a hang waits this long. The result is then confirmed under the full limit.
constexpr double kHangSecondsWhileShrinking = 0.5;
constexpr double kMostSavedBytes = 256 << 20;

// Runs the kernel of one failure on other cases.
class Prober {
 public:
  Prober(const Session& session, const Kernel& kernel, FailureKind kind)
      : session_(session), kernel_(kernel), kind_(kind) {}

  Case shrink(const Case& subject) const {
    CheckOptions quick = session_.check_options();
    quick.diagnose = !session_.ledger().known.empty();
    if (kind_ == FailureKind::kHang) {
      quick.timeout_seconds =
          std::min(kHangSecondsWhileShrinking, quick.timeout_seconds > 0 ? quick.timeout_seconds : 1);
    }
    return shrink_case(kernel_, subject,
                       [&](const Case& other) { return !is_interrupted() && failure_on(other, quick); });
  }

  // As a user's repeat would run it.
  std::optional<Verdict> in_fresh_worker(const Case& subject) const {
    session_.device().retire_worker();
    return failure_on(subject, session_.check_options());
  }

 private:
  // Nothing unless it fails in the same way. A new failure must not shrink into a known one.
  std::optional<Verdict> failure_on(const Case& subject, const CheckOptions& options) const {
    const Trial trial(subject, session_.profile(kernel_));
    Record record =
        session_.describe("", kernel_, subject, check(session_.device(), kernel_, trial, subject.config, options));
    if (!record.has_failed() || group_of(record.verdict.failure->kind) != group_of(kind_)) return std::nullopt;
    return std::move(record.verdict);
  }

  const Session& session_;
  const Kernel& kernel_;
  FailureKind kind_;
};

void shrink_and_confirm(const Prober& prober, Case& subject, Record& record) {
  const Case smallest = subject.stored_inputs ? subject : prober.shrink(subject);
  if (is_interrupted()) return;  // a resumed campaign starts this again
  record.repeat = Repeat::kConfirmed;
  if (smallest.line() != subject.line()) {
    if (std::optional<Verdict> confirmed = prober.in_fresh_worker(smallest)) {
      record.shrunk_from = subject.line();
      record.verdict = std::move(*confirmed);
      subject = smallest;
      return;
    }
  }
  if (!prober.in_fresh_worker(subject)) record.repeat = Repeat::kFlaky;
}

// Named by the case alone, so that nothing from a plug-in reaches a path, and a repeat overwrites only its own twin.
std::filesystem::path file_name(const Case& subject) {
  const std::string line = subject.line();
  return fmt::format("{}-{:012x}.safetensors", subject.contract().name, XXH64(line.data(), line.size(), 0) >> 16);
}

}  // namespace

Session::Triage shrink_and_save(const Session& session, const std::filesystem::path& folder) {
  return [&session, folder](const Kernel& kernel, Case& subject, Record& record) {
    const FailureKind kind = record.verdict.failure->kind;
    session.console().progress("shrinking " + subject.line());
    shrink_and_confirm(Prober(session, kernel, kind), subject, record);
    if (record.repeat == Repeat::kNotTried || subject.stored_inputs || least_bytes(subject.tensors()) > kMostSavedBytes)
      return;
    const std::filesystem::path path = folder / file_name(subject);
    try {
      write_case_file(path, subject, fmt::format("{} failed: {}", kernel.name, name_of(kind)));
      record.saved_file = path.string();
    } catch (const InputError& error) {
      // The line still repeats it, so the verdict must not be lost with the file.
      session.console().line(std::string("warning: ") + error.what());
    }
  };
}

}  // namespace ulpgate
