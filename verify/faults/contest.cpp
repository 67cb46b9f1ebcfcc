#include "verify/faults/contest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace ulpgate::faults {
namespace {

struct Task {
  std::string op;
  std::string output;
  double tolerance;      // both rtol and atol
  double excused_share;  // of the elements
  std::vector<std::string> lines;
  std::string lines_are;
  std::string line_on_sim{};
};

const std::vector<Task>& tasks() {
  static const std::vector<Task> all{
      {"gemm",
       "c",
       0.01,
       0,
       {"gemm m=8 n=2112 k=7168", "gemm m=16 n=3072 k=1536", "gemm m=64 n=3072 k=1536", "gemm m=256 n=2880 k=512"},
       "all four test shapes",
       "gemm m=8 n=128 k=1536"},
      {"mla",
       "out",
       0.1,
       0.05,
       {"mla batch=4 kv_len=1024 q_dtype=e4m3fn kv_dtype=e4m3fn",
        "mla batch=32 kv_len=1024 q_dtype=e4m3fn kv_dtype=e4m3fn"},
       "the two smaller of its four test shapes",
       "mla batch=4 kv_len=128"},
      {"moe", "out", 0.05, 0, {"moe tokens=32 experts=33 d_hidden=1024 d_expert=256"}, "a reduced shape"},
  };
  return all;
}

double share_outside(const Tensor& got, const Tensor& reference, double tolerance) {
  int64_t close = 0;
  for (int64_t i = 0; i < got.size(); ++i) {
    const double wanted = reference.value(i);
    close += std::abs(got.value(i) - wanted) <= tolerance * (1 + std::abs(wanted)) ? 1 : 0;
  }
  return 1 - static_cast<double>(close) / static_cast<double>(got.size());
}

// Hardware would run on through these.
bool is_silent(FailureKind kind) {
  using enum FailureKind;
  return kind == kUndefinedData || kind == kMissingWait || kind == kLdsRace || kind == kWorkgroupRace;
}

}  // namespace

std::variant<Tensors, Failure> run_plainly(Device& device, const Kernel& kernel, const Trial& trial) {
  const std::variant<Staging, Verdict> begun = Staging::begin(device, kernel, trial, std::string(kAutoConfig), {});
  if (const auto* verdict = std::get_if<Verdict>(&begun))
    return verdict->failure.value_or(Failure{FailureKind::kLaunch, verdict->skip_reason});
  const auto& staging = std::get<Staging>(begun);
  staging.stage(0, trial.values[0], Poison::kNone);
  const std::optional<Failure> failure = failure_in(staging.ask({.verb = protocol::Verb::kRun}));
  if (failure && !is_silent(failure->kind)) return *failure;
  Inspection inspection = staging.inspect(0, trial.values[0], Poison::kNone);
  if (inspection.failure) return *inspection.failure;
  return std::move(inspection.outputs);
}

const Contest::Problem& Contest::problem(const std::string& line, const std::string& output) {
  if (!problems_.contains(line)) {
    const Trial trial = Trial::without_expectations(parse_case_line(line));
    const Expectations expected = trial.subject.contract().model({trial.subject.params, *trial.values[0].inputs});
    problems_.emplace(line, Problem{trial, expected.at(output).nominal()});
  }
  return problems_.at(line);
}

ContestVerdict Contest::test(Device& device, const Kernel& kernel) {
  const Task& task = *std::ranges::find(tasks(), kernel.workload->contract.name, &Task::op);
  const bool is_sim = device.is_simulated();
  for (const std::string& line : is_sim ? std::vector{task.line_on_sim} : task.lines) {
    const Problem& posed = problem(line, task.output);
    const std::variant<Tensors, Failure> outputs = run_plainly(device, kernel, posed.trial);
    const std::string where = line + (is_sim || task.lines.size() == 1 ? ", a reduced shape" : "");
    if (const auto* failure = std::get_if<Failure>(&outputs))
      return {false, fmt::format("{} on {}", name_of(failure->kind), where)};
    const double share = share_outside(std::get<Tensors>(outputs).at(task.output), posed.reference, task.tolerance);
    if (share > task.excused_share)
      return {false, fmt::format("{:.3g}% of the elements are off on {}", 100 * share, where)};
  }
  return {true, fmt::format("its {} task, on {}", task.op, is_sim ? "a reduced shape" : task.lines_are)};
}

}  // namespace ulpgate::faults
