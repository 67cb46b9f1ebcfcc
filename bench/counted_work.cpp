#include "bench/counted_work.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "reference/text.hpp"
#include "verify/io/memory.hpp"

namespace ulpgate {
namespace {

struct Column {
  std::string_view heading;
  const char* counter;
  int width;
  int decimals = 0;
};

constexpr auto kColumns = std::to_array<Column>({
    {"workgroups", "workgroups", 11},
    {"instructions", "instructions", 13},
    {"matrix", "matrix_instructions", 8},
    {"x least bytes", "bytes_ratio", 14, 2},
    {"conflicts", "lds_conflict_cycles", 10},
    {"registers", "registers", 10},
    {"spills", "spills", 7},
    {"scratch", "scratch_bytes", 8},
    {"waves/SIMD", "waves_per_simd", 11},
});

// `buffers` are the tensors that the kernel is given, and then its own three.
void add_traffic(const Trial& trial, const std::vector<protocol::Traffic>& buffers, CountedWork& work) {
  TensorSpecs specs = trial.subject.tensors();
  std::erase_if(specs, [](const TensorSpec& spec) { return spec.role == TensorSpec::Role::kOtherOutput; });
  constexpr std::array kOwnBuffers{"workspace", "prepared", "state"};
  std::vector<std::string> parts;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const bool is_tensor = i < specs.size();
    const std::string name = is_tensor ? specs[i].name : kOwnBuffers.at(i - specs.size());
    const double least = is_tensor ? least_bytes({specs[i]}, *trial.values[0].inputs) : 0;
    const auto moved = static_cast<double>(buffers[i].loaded_bytes + buffers[i].stored_bytes);
    if (moved == 0 && least == 0) continue;
    work.counters["bytes." + name] = moved;
    work.counters["least_bytes." + name] = least;
    work.counters["bytes"] += moved;
    work.counters["least_bytes"] += least;
    parts.push_back(name + " " + format_bytes(moved) + (least > 0 ? fmt::format(" (x{:.2f})", moved / least) : ""));
  }
  work.traffic = join(parts, ", ");
}

}  // namespace

std::variant<CountedWork, Verdict> count_work(Device& device, const Pass& pass, const CheckOptions& options) {
  const Trial& trial = pass.trial();
  const auto begun = Staging::begin(device, pass.kernel(), trial, pass.config(), options);
  if (const auto* verdict = std::get_if<Verdict>(&begun)) return *verdict;
  const auto& staging = std::get<Staging>(begun);

  staging.stage(0, trial.values[0], Poison::kNan);
  const auto answer = staging.ask({.verb = protocol::Verb::kRun});
  const auto* failure = std::get_if<Failure>(&answer);
  std::optional<Tensors> accepted;
  Judgement judgement =
      failure != nullptr ? Judgement{*failure} : staging.judge(0, trial.values[0], Poison::kNan, accepted);
  if (judgement.failure) {
    judgement.failure->summary.insert(0, "in the counted call: ");
    return Verdict::of(std::move(judgement));
  }

  const protocol::Work& counted = std::get<protocol::Reply>(answer).work;
  CountedWork work{.counters = {counted.counts.begin(), counted.counts.end()}, .sharpness = judgement.sharpness};
  add_traffic(trial, counted.buffers, work);
  std::map<std::string, double>& counters = work.counters;
  counters["registers"] = counters["vgprs"] + counters["agprs"];
  counters["bytes_ratio"] = counters["bytes"] / std::max(counters["least_bytes"], 1.0);
  return work;
}

double modelled_cycles(const CountedWork& work) {
  constexpr double kComputeUnits = 256;
  constexpr double kLaunchCycles = 4000;
  constexpr double kMatrixCycles = 4;  // 16 on one of four SIMDs, where other instructions take 4
  constexpr double kBytesPerCycle = 64;
  const auto count = [&](const char* name) { return work.counters.contains(name) ? work.counters.at(name) : 0; };
  const double cycles = count("vector_instructions") + count("lds_instructions") + count("memory_instructions") +
                        kMatrixCycles * count("matrix_instructions") + count("lds_conflict_cycles") +
                        (count("loaded_bytes") + count("stored_bytes")) / kBytesPerCycle;
  const double workgroups = std::max(count("workgroups"), 1.0);
  return kLaunchCycles * count("launches") + std::ceil(workgroups / kComputeUnits) * cycles / workgroups;
}

std::string counted_work_heading() {
  std::string line;
  for (const Column& column : kColumns) line += fmt::format("{:>{}}", column.heading, column.width);
  return line;
}

std::string counted_work_row(const CountedWork& work) {
  std::string line;
  for (const Column& column : kColumns) {
    const auto found = work.counters.find(column.counter);  // a call with no launch has no counts
    line +=
        fmt::format(" {:>{}.{}f}", found == work.counters.end() ? 0 : found->second, column.width - 1, column.decimals);
  }
  return line;
}

}  // namespace ulpgate
