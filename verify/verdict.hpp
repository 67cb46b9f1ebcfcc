// The result of one check: one kernel on one case, or one file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "verify/judge/judgement.hpp"

namespace ulpgate {

enum class Outcome : uint8_t { kPassed, kFailed, kSkipped };

struct Verdict {
  std::optional<Failure> failure{};
  std::string skip_reason{};
  Sharpness sharpness{};

  static Verdict skipped(std::string reason) { return {.skip_reason = std::move(reason)}; }
  // Unchecked is a skip.
  static Verdict of(Judgement judgement) {
    const bool is_void = !judgement.failure && judgement.sharpness.is_void();
    return {std::move(judgement.failure), is_void ? judgement.sharpness.describe() : "", judgement.sharpness};
  }

  Outcome outcome() const {
    if (failure) return Outcome::kFailed;
    return skip_reason.empty() ? Outcome::kPassed : Outcome::kSkipped;
  }
};

}  // namespace ulpgate
