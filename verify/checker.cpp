#include "verify/checker.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "reference/error.hpp"

namespace ulpgate {
namespace {

// A larger case is placed only once: it gets no call 4, and calls of other sizes do without its gaps.
constexpr double kMostBytesToPlaceTwice = 64 << 20;

struct Step {
  protocol::CallRequest call;
  int values;
  Poison poison;
  const char* name;
};

constexpr Step kFirst{{}, 0, Poison::kNan, ""};
constexpr Step kRepeat{{}, 0, Poison::kFinite, "on call 2, with the same values and finite poison: "};
constexpr Step kNewValues{{}, 1, Poison::kNan, "on call 3, with new values at the same addresses: "};
constexpr Step kNewAddresses{{.copy = 1}, 1, Poison::kFinite, "on call 4, at new addresses: "};
constexpr Step kLast{{}, 0, Poison::kFinite, "on call 5, at the first addresses again: "};
constexpr Step kReplay{{.is_replay = true}, 0, Poison::kFinite, "on call 5, the replay of a captured graph: "};
constexpr Step kReplayAgain{{.is_replay = true}, 1, Poison::kNan, "on call 6, the second replay of a graph: "};

// Steps that go to the worker in one request.
using Round = std::vector<Step>;

std::vector<protocol::CallRequest> calls_of(const Round& round) {
  std::vector<protocol::CallRequest> calls;
  for (const Step& step : round) calls.push_back(step.call);
  return calls;
}

bool has_same_weights(const Case& one, const Case& other) {
  return std::ranges::equal(one.tensors(), other.tensors(), [](const TensorSpec& a, const TensorSpec& b) {
    return a.role != TensorSpec::Role::kWeight || a.shape == b.shape;
  });
}

// Nothing if that breaks a rule of the operator.
std::optional<Case> with_size(Case subject, const std::string& name, int64_t size) try {
  subject.params.set(name, size);
  subject.params = subject.contract().complete(subject.contract().rederive(subject.params));
  subject.stored_inputs = nullptr;
  subject.path.clear();
  subject.others = 0;
  return subject;
} catch (const InputError&) {
  return std::nullopt;
}

bool is_too_large_to_place_twice(const Case& subject) {
  return MemoryPlan::span_bytes(subject.tensors()) > kMostBytesToPlaceTwice;
}

// As far as the kernel's domain allows.
Case without_gaps(const Kernel& kernel, Case subject) {
  for (const ParamSpec* spec : subject.contract().params_of(subject.params)) {
    if (spec->kind != ParamSpec::Kind::kGap) continue;
    std::optional<Case> closed = with_size(subject, spec->name, 0);
    if (closed && !kernel.objection(*closed)) subject.params = std::move(closed->params);
  }
  return subject;
}

// As a server's calls differ: each grows one size, and none that the weights have. Fewer if the domain is narrow.
std::vector<Case> other_sizes(const Kernel& kernel, const Case& subject) {
  constexpr int64_t kTriesForEach = 16;
  std::vector<Case> cases;
  for (int64_t growth = 1; growth <= kTriesForEach * subject.others; ++growth) {
    for (const ParamSpec* spec : subject.contract().params_of(subject.params)) {
      // Most calls go to the lengths, which are what a server's caches are keyed on.
      if (spec->kind != ParamSpec::Kind::kSize || (spec->is_often_default && growth > 4)) continue;
      std::optional<Case> other = with_size(subject, spec->name, subject.params.integer(spec->name) + growth);
      if (other && has_same_weights(subject, *other) && !kernel.objection(*other)) cases.push_back(std::move(*other));
      if (std::ssize(cases) == subject.others) return cases;
    }
  }
  return cases;
}

// Their outputs are not judged. A verdict ends the check: the kernel failed, or the device had no room for a call.
std::optional<Verdict> call_others(Device& device, const Kernel& kernel, const Trial& trial, const std::string& config,
                                   const CheckOptions& options) {
  Case subject = trial.subject;
  subject.config = config;
  if (is_too_large_to_place_twice(subject)) subject = without_gaps(kernel, std::move(subject));
  for (const Case& other : other_sizes(kernel, subject)) {
    const Trial unmodelled = Trial::without_expectations(other);
    const std::variant<Staging, Verdict> begun = Staging::begin(device, kernel, unmodelled, config, options);
    Verdict verdict;
    if (const auto* staging = std::get_if<Staging>(&begun)) {
      staging->stage(0, unmodelled.values[0], Poison::kNan);
      verdict.failure = failure_in(staging->ask({.verb = protocol::Verb::kRun}));
    } else {
      verdict = std::get<Verdict>(begun);
    }
    // A refusal leaves the worker, and with it the case that was set aside.
    if (!verdict.failure && device.has_worker()) continue;
    std::string& text = verdict.failure ? verdict.failure->summary : verdict.skip_reason;
    text.insert(0, "on the other call '" + other.line() + "': ");
    return verdict;
  }
  return std::nullopt;
}

const char* name_of(const Round& round) {
  if (round.size() == 1) return round[0].name;
  return round.back().call.is_replay ? "on call 4 or 5, at new addresses and in the replay of a captured graph: "
                                     : "on call 4 or 5, at new addresses and at the first: ";
}

// The calls of one check, and what each left behind until it is judged.
class Calls {
 public:
  // With `judges_each`, no call follows a wrong one.
  Calls(Staging staging, const Trial& trial, bool judges_each)
      : staging_(std::move(staging)), trial_(&trial), judges_each_(judges_each) {}

  // Both are false if the check should end here.
  bool make(const Round& round) {
    for (const Step& step : round) staging_.stage(step.call.copy, trial_->values.at(step.values), step.poison);
    const protocol::Request request{.verb = protocol::Verb::kRun, .calls = calls_of(round)};
    if (!accept(failure_in(staging_.ask(request, static_cast<double>(round.size()))), name_of(round))) return false;
    for (const Step& step : round) {
      unjudged_.emplace_back(step, staging_.inspect(step.call.copy, trial_->values.at(step.values), step.poison));
      if (unjudged_.back().second.failure) return false;
    }
    return !judges_each_ || !judge().failure;
  }
  bool pause_before(const Round& round, const std::function<std::optional<Verdict>()>& meanwhile) {
    std::optional<Verdict> end = staging_.set_aside(calls_of(round), meanwhile);
    if (!end) return true;
    skip_reason_ = std::move(end->skip_reason);
    accept(std::move(end->failure), "");
    return false;
  }

  Verdict verdict() {
    return judge().failure || skip_reason_.empty() ? Verdict::of(judge()) : Verdict::skipped(skip_reason_);
  }

  // Of all calls so far: the first failure, or else how sharp the first call was.
  const Judgement& judge() {
    for (auto& [step, inspection] : std::exchange(unjudged_, {})) {
      const bool is_first = !accepted_[0];
      Judgement judgement =
          staging_.judge(std::move(inspection), trial_->values.at(step.values), step.poison, accepted_.at(step.values));
      if (judgement.failure) judgement.failure->summary.insert(0, step.name);
      if (judgement.failure || is_first) judgement_ = std::move(judgement);
      if (judgement_.failure) break;
    }
    return judgement_;
  }

  bool keeps_state() const { return staging_.keeps_state(); }

 private:
  bool accept(std::optional<Failure> failure, const char* name) {
    if (!failure) return true;
    unjudged_.emplace_back(Step{{}, 0, Poison::kNan, name}, Inspection{std::move(failure), {}});
    return false;
  }

  Staging staging_;
  const Trial* trial_;
  bool judges_each_;
  std::vector<std::pair<Step, Inspection>> unjudged_;
  std::array<std::optional<Tensors>, 2> accepted_;
  Judgement judgement_;
  std::string skip_reason_;  // why the last calls could not be made
};

Round last_round(const Device& device, const Kernel& kernel, const Case& subject) {
  const bool has_streams = device.info().has_graphs;
  const bool is_replayed = has_streams && kernel.has(ULPGATE_CAPTURABLE);
  Step moved = kNewAddresses;
  Step last = is_replayed ? kReplay : kLast;
  const bool has_last = is_replayed || subject.others > 0;
  if (is_too_large_to_place_twice(subject)) return has_last ? Round{last} : Round{};
  if (has_streams && !kernel.is_script()) {
    moved.name = "on call 4, at new addresses and on a second stream: ";
    last.name = is_replayed ? "on call 5, the replay of a captured graph beside a call on a second stream: "
                            : "on call 5, beside a call on a second stream: ";
  } else if (!has_last) {
    moved.values = 0;  // the first addresses hold the others
    return {moved};
  }
  return {moved, last};
}

std::function<Verdict()> known(Verdict verdict) {
  return [kept = std::move(verdict)] { return kept; };
}

// Calls 1 to 3, and then those of `last`.
std::function<Verdict()> make_calls(Device& device, const Kernel& kernel, const Trial& trial, const std::string& config,
                                    const CheckOptions& options, const Round& last, bool judges_each) {
  if (kernel.assumes(ULPGATE_ASSUMES_FINITE_INPUTS) && !trial.is_finite()) {
    return known(Verdict::skipped("the kernel assumes finite inputs"));
  }
  const size_t copies = last.empty() ? 1 : last.front().call.copy + 1;
  std::variant<Staging, Verdict> begun = Staging::begin(device, kernel, trial, config, options, copies);
  if (const auto* verdict = std::get_if<Verdict>(&begun)) return known(*verdict);

  Calls calls(std::get<Staging>(std::move(begun)), trial, judges_each);
  const bool omits_repeat = !last.empty() && last.back().call.copy == 0;  // call 5 has its values and its poison
  const bool has_others = trial.subject.others > 0;
  const auto others = [&] { return call_others(device, kernel, trial, config, options); };
  if (calls.make({kFirst}) && (omits_repeat || calls.make({kRepeat})) && calls.make({kNewValues}) && !last.empty()) {
    const bool has_passed = (!has_others || calls.pause_before(last, others)) && calls.make(last);
    if (has_passed && last.back().call.is_replay && (has_others || calls.keeps_state())) calls.make({kReplayAgain});
    // Streams and graphs are not to blame for what call 2 shows too.
    if (!has_passed && omits_repeat && judges_each && options.diagnose && calls.judge().failure) {
      Verdict plain = make_calls(device, kernel, trial, config, options, {}, judges_each)();
      if (plain.failure) return known(std::move(plain));
    }
  }
  return [made = std::move(calls)]() mutable { return made.verdict(); };
}

}  // namespace

Verdict check(Device& device, const Kernel& kernel, const Trial& trial, const std::string& config,
              const CheckOptions& options) {
  return make_calls(device, kernel, trial, config, options, last_round(device, kernel, trial.subject), true)();
}

std::function<Verdict()> begin_check(Device& device, const Kernel& kernel, const Trial& trial,
                                     const std::string& config, const CheckOptions& options) {
  return make_calls(device, kernel, trial, config, options, last_round(device, kernel, trial.subject), false);
}

std::variant<Pass, Verdict> certify(Device& device, const Kernel& kernel, std::shared_ptr<const Trial> trial,
                                    const std::string& config, const CheckOptions& options) {
  Verdict verdict = check(device, kernel, *trial, config, options);
  if (verdict.outcome() != Outcome::kPassed) return verdict;
  return Pass(kernel, std::move(trial), config, verdict.sharpness);
}

}  // namespace ulpgate
