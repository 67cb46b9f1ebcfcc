#include "fuzz/triage.hpp"

#define XXH_INLINE_ALL
#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "fuzz/shrinker.hpp"
#include "reference/error.hpp"
#include "verify/cases/case_file.hpp"

namespace ulpgate {
namespace {

// Each accepted step of shrinking a hang waits this long. The result is then confirmed under the full limit.
constexpr double kHangSecondsWhileShrinking = 0.5;
constexpr double kMostSavedBytes = 256 << 20;

void shrink(const Session& session, const Kernel& kernel, Case& subject, Record& record, FailureKind kind) {
  const auto verdict_on = [&](const Case& other, const CheckOptions& options) {
    return check(session.device(), kernel, Trial(other, session.profile(kernel)), other.config, options);
  };
  const auto is_same_kind = [&](const Verdict& verdict) {
    return verdict.failure && group_of(verdict.failure->kind) == group_of(kind);
  };
  CheckOptions quick = session.check_options();
  quick.diagnose = false;
  if (kind == FailureKind::kHang) {
    quick.timeout_seconds = std::min(kHangSecondsWhileShrinking, quick.timeout_seconds > 0 ? quick.timeout_seconds : 1);
  }
  const Case smallest =
      shrink_case(kernel, subject, [&](const Case& other) { return is_same_kind(verdict_on(other, quick)); });
  if (smallest.line() == subject.line()) return;

  // A user's repeat starts a new worker, so a failure that needs the old one's state keeps its first case.
  session.device().retire_worker();
  Verdict confirmed = verdict_on(smallest, session.check_options());
  if (!is_same_kind(confirmed)) return;
  record.shrunk_from = subject.line();
  record.verdict = std::move(confirmed);
  subject = smallest;
}

// Named by the case alone, so that nothing from a plug-in reaches a path, and a repeat overwrites only its own twin.
std::filesystem::path file_name(const Case& subject) {
  const std::string line = subject.line();
  return fmt::format("{}-{:012x}.safetensors", subject.contract().name, XXH64(line.data(), line.size(), 0) >> 16);
}

}  // namespace

Session::Triage shrink_and_save(const Session& session, const std::filesystem::path& folder) {
  return [&session, folder](const Kernel& kernel, Case& subject, Record& record) {
    if (subject.stored_inputs || !record.verdict.failure) return;
    const FailureKind kind = record.verdict.failure->kind;
    session.console().progress("shrinking " + subject.line());
    shrink(session, kernel, subject, record, kind);
    if (least_bytes(subject.tensors()) > kMostSavedBytes) return;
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
