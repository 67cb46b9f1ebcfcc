#include "verify/staging.hpp"

#include <algorithm>
#include <sstream>

#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/cases/random.hpp"
#include "verify/io/memory.hpp"
#include "verify/judge/diagnosis.hpp"
#include "verify/judge/judge.hpp"

namespace ulpgate {
namespace {

using protocol::Reply;
using protocol::Status;
using protocol::Verb;

constexpr double kCompileSeconds = 120;  // a script may compile or autotune in any call
constexpr double kSimulatorSlowdown = 6;

// Generous for a plain loop on one CPU core.
double timeout_seconds(const Kernel& kernel, const Case& subject, const CheckOptions& options) {
  if (options.timeout_seconds > 0) return options.timeout_seconds;
  return (kernel.is_script() ? kCompileSeconds : 10) + subject.flops() / 1e8 + least_bytes(subject.tensors()) / 1e7;
}

// The first finding is the verdict, and the rest are its detail. Throws InputError if the code could not be loaded.
Failure failure_of(std::vector<protocol::Finding> findings) {
  constexpr size_t kMostListed = 4;
  std::erase_if(findings, [](const protocol::Finding& finding) { return finding.is_warning; });
  const protocol::Finding& first = findings.at(0);
  const std::optional<FailureKind> kind =
      first.kind == "trap" ? FailureKind::kDeviceFault : failure_kind_named(first.kind);
  if (!kind) throw InputError(printable(first.text));
  const size_t prefix = first.text.starts_with(first.kind + ": ") ? first.kind.size() + 2 : 0;
  Failure failure{*kind, printable(first.text.substr(prefix))};
  for (size_t i = 1; i < std::min(findings.size(), kMostListed); ++i) {
    failure.detail += (i > 1 ? "\nand " : "and ") + printable(findings[i].text);
  }
  return failure;
}

Failure failure_of(const Reply& reply) {
  if (reply.status == Status::kFinding) return failure_of(reply.findings);
  FailureKind kind = FailureKind::kLaunch;
  if (reply.status == Status::kDeviceFault) kind = FailureKind::kDeviceFault;
  if (reply.status == Status::kCrashed) kind = FailureKind::kCrash;
  if (reply.status == Status::kTimedOut) kind = FailureKind::kHang;
  if (reply.status == Status::kException) kind = FailureKind::kException;
  // A script's traceback follows its first line.
  std::istringstream lines(reply.message);
  std::string first;
  std::getline(lines, first);
  Failure failure{kind, printable(first)};
  for (std::string line; std::getline(lines, line);) failure.detail += printable(line) + "\n";
  return failure;
}

// The verdict for a reply to plan or place that is not ok.
Verdict verdict_of(const Reply& reply) {
  if (reply.status == Status::kRefused) return Verdict::skipped("refused: " + printable(reply.message));
  if (reply.status == Status::kOutOfMemory)
    return Verdict::skipped("out of device memory: " + printable(reply.message));
  return {.failure = failure_of(reply)};
}

}  // namespace

std::optional<Failure> failure_in(const std::variant<Reply, Failure>& answer) {
  const auto* failure = std::get_if<Failure>(&answer);
  return failure != nullptr ? std::optional(*failure) : std::nullopt;
}

Staging::Staging(Device& device, const Kernel& kernel, const Trial& trial, const CheckOptions& options, MemoryPlan plan,
                 bool repacks_weights)
    : device_(&device),
      kernel_(&kernel),
      trial_(&trial),
      options_(options),
      plan_(std::move(plan)),
      image_(device.image(plan_.placement().image_bytes)),
      repacks_weights_(repacks_weights) {
  plan_.clear_state(image_);
}

std::variant<Staging, Verdict> Staging::begin(Device& device, const Kernel& kernel, const Trial& trial,
                                              const std::string& config, const CheckOptions& options, size_t copies) {
  const TensorSpecs specs = trial.subject.tensors();
  Params::Map params = trial.subject.params.values();
  // A trait describes the values, so a kernel must not learn it.
  for (const ParamSpec& spec : trial.subject.contract().params) {
    if (spec.kind == ParamSpec::Kind::kTrait) params.erase(spec.name);
  }
  const double timeout = timeout_seconds(kernel, trial.subject, options);
  const protocol::Problem problem{
      kernel.index, kernel.config_index(config), {params.begin(), params.end()}, MemoryPlan::describe(specs)};
  const Reply planned =
      device.ask({.verb = Verb::kPlan, .problem = problem, .releases_memory = options.releases_memory}, timeout);
  if (planned.status != Status::kOk) return verdict_of(planned);

  const double scratch_bytes = static_cast<double>(copies) *
                               (static_cast<double>(planned.workspace_bytes) +
                                static_cast<double>(planned.prepared_bytes) + static_cast<double>(planned.state_bytes));
  if (scratch_bytes > 0x1p24 && 2 * scratch_bytes > available_memory_bytes()) {
    return Verdict::skipped("its plan asks for " + format_bytes(scratch_bytes) + ", which does not fit in memory");
  }
  // The simulator tests each access against the edges of its allocation.
  const Allocation allocation = device.is_simulated() ? Allocation::kExact : options.allocation;
  Staging staging(device, kernel, trial, options,
                  MemoryPlan(specs, {planned.workspace_bytes, planned.prepared_bytes, planned.state_bytes,
                                     kernel.assumes(ULPGATE_ASSUMES_ZERO_PADDING), allocation, copies}),
                  planned.prepared_bytes > 0 || kernel.script.repacks_weights);
  // No kernel runs here, so a short limit that is meant for hangs does not apply.
  const Reply placed = device.ask({.verb = Verb::kPlace, .placement = staging.plan_.placement()}, timeout + 60);
  if (placed.status != Status::kOk) return verdict_of(placed);
  return staging;
}

std::optional<Verdict> Staging::set_aside(const std::vector<protocol::CallRequest>& calls,
                                          const std::function<std::optional<Verdict>()>& meanwhile) {
  const std::vector<uint8_t> kept(image_.begin(), image_.end());  // for the state
  if (auto failure = failure_in(ask({.verb = Verb::kSetAside, .calls = calls}))) return Verdict{std::move(failure)};
  if (std::optional<Verdict> end = meanwhile()) return end;
  image_ = device_->image(kept.size());
  std::ranges::copy(kept, image_.begin());
  if (auto failure = failure_in(ask({.verb = Verb::kTakeUp}))) return Verdict{std::move(failure)};
  return std::nullopt;
}

void Staging::stage(size_t copy, const ValueSet& values, Poison poison) const {
  plan_.stage(image_, copy, *values.inputs, poison);
}

std::variant<Reply, Failure> Staging::ask(protocol::Request request, double calls) const {
  request.simulation = options_.simulation;
  request.simulation.schedule = static_cast<uint32_t>(mix(mix(trial_->subject.seed) + ++requests_));
  if (device_->is_simulated() && options_.timeout_seconds == 0) calls *= kSimulatorSlowdown;
  Reply reply =
      device_->ask(request, calls * timeout_seconds(*kernel_, trial_->subject, options_) + request.warm_up_seconds);
  if (reply.status != Status::kOk) return failure_of(reply);
  return reply;
}

Judgement Staging::judge(size_t copy, const ValueSet& values, Poison poison, std::optional<Tensors>& accepted) const {
  return judge(inspect(copy, values, poison), values, poison, accepted);
}

Inspection Staging::inspect(size_t copy, const ValueSet& values, Poison poison) const {
  Inspection inspection = plan_.inspect(image_, copy, *values.inputs, poison);
  if (inspection.failure) device_->retire_worker();  // it may have written anywhere
  return inspection;
}

Judgement Staging::judge(Inspection inspection, const ValueSet& values, Poison poison,
                         std::optional<Tensors>& accepted) const {
  if (inspection.failure) return {.failure = std::move(inspection.failure)};
  if (inspection.outputs == accepted) return {};

  Judgement judgement = judge_outputs(values.expected, inspection.outputs);
  if (judgement.failure && options_.diagnose) {
    std::string& cause = judgement.failure->likely_cause;
    cause = plan_.find_unwritten(values.expected, inspection.outputs, poison);
    if (cause.empty()) {
      const Tensors seen = plan_.as_staged(*values.inputs, poison);
      cause = likely_cause(*trial_->subject.workload,
                           {trial_->subject.params, seen, trial_->profile, false, values.zero_mean}, values.expected,
                           inspection.outputs);
    }
  }
  if (judgement.failure) return judgement;
  if (!accepted) {
    accepted = std::move(inspection.outputs);
    return judgement;
  }
  if (!kernel_->has(ULPGATE_DETERMINISTIC)) return {};
  // Elements that the contract leaves open may hold either poison.
  for (const auto& [name, first] : *accepted) {
    const auto same_bits = Expectation::of_bits(first, values.expected.at(name).unspecified);
    if (std::optional<Failure> changed = judge_output(name, same_bits, inspection.outputs.at(name)).failure) {
      return {.failure =
                  Failure{FailureKind::kNondeterministic,
                          "the kernel is declared deterministic, but " + name + " differs from an earlier call's",
                          changed->detail, "", changed->picture}};
    }
  }
  return {};
}

}  // namespace ulpgate
