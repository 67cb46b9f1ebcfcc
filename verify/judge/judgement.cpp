#include "verify/judge/judgement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace ulpgate {
namespace {

constexpr auto kKindNames = std::to_array<std::string_view>({"exact",
                                                             "bound",
                                                             "noise",
                                                             "slope",
                                                             "guard",
                                                             "input-changed",
                                                             "nondeterministic",
                                                             "launch",
                                                             "exception",
                                                             "device-fault",
                                                             "crash",
                                                             "hang",
                                                             "timing",
                                                             "out-of-bounds",
                                                             "undefined-data",
                                                             "missing-wait",
                                                             "lds-race",
                                                             "workgroup-race",
                                                             "stuck-barrier",
                                                             "endless-loop",
                                                             "unsupported",
                                                             "missed"});

}  // namespace

std::string_view name_of(FailureKind kind) { return kKindNames.at(static_cast<size_t>(kind)); }

std::optional<FailureKind> failure_kind_named(std::string_view name) {
  const auto* found = std::ranges::find(kKindNames, name);
  if (found == kKindNames.end()) return std::nullopt;
  return static_cast<FailureKind>(found - kKindNames.begin());
}

void Sharpness::add(const Sharpness& other) {
  if (other.bounded > 0) {
    const double share = static_cast<double>(other.bounded) / static_cast<double>(bounded + other.bounded);
    mean_bound += share * (other.mean_bound - mean_bound);
  }
  exact += other.exact;
  bounded += other.bounded;
  unchecked += other.unchecked;
  widest_bound = std::max(widest_bound, other.widest_bound);
  used_bound = std::max(used_bound, other.used_bound);
  if (other.noise) noise = std::max(noise.value_or(0), *other.noise);
  noise_is_advice |= other.noise_is_advice;
}

std::string Sharpness::describe() const {
  if (is_void()) return "unchecked: no bound holds for these values";
  if (exact + bounded == 0) return "no elements";
  const auto share = [&](int64_t count) {
    return 100.0 * static_cast<double>(count) / static_cast<double>(exact + bounded + unchecked);
  };
  std::string text = "exact";
  if (bounded > 0) {
    text = exact > 0 ? fmt::format("{:.3g}% exact, ", share(exact)) : "";
    text += fmt::format("bound {:.2g}% of the RMS (widest {:.2g}%)", 100 * mean_bound, 100 * widest_bound);
  }
  if (noise) text += fmt::format(", noise {:.2f}{}", *noise, noise_is_advice ? " as advice" : "");
  if (unchecked > 0) text += fmt::format(", {:.3g}% unchecked", share(unchecked));
  return text;
}

}  // namespace ulpgate
