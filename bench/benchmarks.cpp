#include "bench/benchmarks.hpp"

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <exception>
#include <map>
#include <sstream>

#include "bench/counted_work.hpp"
#include "bench/measure.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

constexpr const char* kStage = "bench";
constexpr const char* kSimulatedLabel = "simulated: counted work, and no times";
constexpr double kWarmUpSeconds = 0.25;

struct Row {
  const Kernel* kernel;
  Case subject;
  std::optional<Timing> timing{};

  std::string name() const { return kernel->name + "/" + printable(subject.name()); }
  // The name without its sizes and seed.
  std::string group() const {
    std::string words = kernel->name;
    for (const ParamSpec* spec : subject.contract().params_of(subject.params)) {
      if (spec->is_number() || subject.params.is(spec->name, spec->default_value)) continue;
      words += " " + spec->name + "=" + subject.params.text(spec->name);
    }
    if (subject.values != subject.workload->families.front()) words += " values=" + subject.values;
    return subject.config == kAutoConfig ? words : words + " config=" + subject.config;
  }
};

class Table {
 public:
  Table(Console& console, const std::vector<Row>& rows, bool is_simulated) : console_(console) {
    for (const Row& row : rows) width_ = std::max(width_, row.name().size());
    if (is_simulated) {
      console_.line(kSimulatedLabel);
      console_.line(fmt::format("{:<{}}{}", "kernel/case", width_, counted_work_heading()));
    } else {
      print("kernel/case", "time us", "spread", "GB/s", "TFLOP/s", "floor us", "x floor");
    }
  }

  void show(const std::string& name, const CountedWork& work) const {
    console_.line(fmt::format("{:<{}}{}", name, width_, counted_work_row(work)));
    if (!work.traffic.empty()) console_.line("    " + work.traffic);
  }

  void show(const std::string& name, const Timing& timing) const {
    const double us = timing.median_us;
    print(name, number(us), fmt::format("{:.1f}%", 100 * timing.spread_us / us), number(timing.bytes / us / 1e3),
          number(timing.flops / us / 1e6), number(timing.floor_us), ratio(us, timing.floor_us), timing.remarks);
  }

  // One for each group of rows that differ only in their sizes.
  void show_geometric_means(const std::vector<Row>& rows) const {
    struct Logs {
      double count = 0;
      double us = 0;
      double floor_us = 0;
    };
    std::map<std::string, Logs> groups;
    for (const Row& row : rows) {
      if (!row.timing) continue;
      Logs& logs = groups[row.group()];
      logs = {logs.count + 1, logs.us + std::log(row.timing->median_us),
              logs.floor_us + std::log(row.timing->floor_us)};
    }
    for (const auto& [group, logs] : groups) {
      if (logs.count < 2) continue;
      const double us = std::exp(logs.us / logs.count);
      const double floor_us = std::exp(logs.floor_us / logs.count);
      print(fmt::format("{}, geomean of {}", group, logs.count), number(us), "", "", "", number(floor_us),
            ratio(us, floor_us));
    }
  }

 private:
  static std::string number(double value) {
    if (value == 0) return "-";
    return value < 0.1 ? fmt::format("{:.2g}", value) : fmt::format("{:.{}f}", value, value < 100 ? 2 : 0);
  }
  static std::string ratio(double us, double floor_us) { return floor_us > 0 ? number(us / floor_us) : "-"; }

  void print(std::string_view name, std::string_view time, std::string_view spread, std::string_view bytes,
             std::string_view flops, std::string_view floor, std::string_view ratio,
             std::string_view remarks = "") const {
    console_.line(fmt::format("{:<{}} {:>9} {:>7} {:>7} {:>8} {:>9} {:>8}{}{}", name, width_, time, spread, bytes,
                              flops, floor, ratio, remarks.empty() ? "" : "  ", remarks));
  }

  Console& console_;
  size_t width_ = 32;
};

class Runner {
 public:
  Runner(Session& session, const Table& table) : session_(session), table_(table) {}

  // Exceptions must not pass through Google Benchmark.
  void run(benchmark::State& state, Row& row) {
    try {
      if (!error_ && run_unguarded(state, row)) return;
    } catch (...) {
      error_ = std::current_exception();
    }
    state.SkipWithError("not timed: see its check");
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  bool run_unguarded(benchmark::State& state, Row& row) {
    const std::variant<Pass, Verdict> certified = verify(row);
    const Pass* pass = accepted(row, certified);
    if (pass == nullptr) return false;
    Device& device = session_.device();
    if (device.is_simulated()) return report(state, row, count_work(device, *pass, session_.check_options()));
    const double warm_up_seconds = std::exchange(warm_up_seconds_, kWarmUpSeconds);
    return report(state, row,
                  measure(device, *pass, session_.check_options(), {device.info().has_graphs ? warm_up_seconds : 0}));
  }

  // Null, with the verdict recorded, if there is no result.
  template <class Result>
  const Result* accepted(const Row& row, const std::variant<Result, Verdict>& outcome) {
    if (const auto* verdict = std::get_if<Verdict>(&outcome))
      session_.record(kStage, *row.kernel, row.subject, *verdict, true);
    return std::get_if<Result>(&outcome);
  }

  template <class Result>
  bool report(benchmark::State& state, Row& row, const std::variant<Result, Verdict>& outcome) {
    const Result* result = accepted(row, outcome);
    if (result == nullptr) return false;
    session_.record(kStage, *row.kernel, row.subject, {.sharpness = result->sharpness}, false);
    publish(state, *result);
    table_.show(row.name(), *result);
    if constexpr (std::is_same_v<Result, Timing>) row.timing = *result;
    return true;
  }

  static void publish(benchmark::State& state, const CountedWork& work) {
    for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(0);
    for (const auto& [name, value] : work.counters) state.counters[name] = value;
    state.SetLabel(kSimulatedLabel);
  }

  // One iteration is the whole measurement: the device's own clock has already taken the median of its replays.
  static void publish(benchmark::State& state, const Timing& timing) {
    for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(timing.median_us / 1e6);
    state.counters["spread_us"] = timing.spread_us;
    state.counters["bytes_per_second"] = 1e6 * timing.bytes / timing.median_us;
    state.counters["flops_per_second"] = 1e6 * timing.flops / timing.median_us;
    if (timing.floor_us > 0) {
      state.counters["floor_us"] = timing.floor_us;
      state.counters["floor_ratio"] = timing.median_us / timing.floor_us;
    }
    state.SetLabel(timing.remarks);
  }

  std::variant<Pass, Verdict> verify(const Row& row) {
    if (session_.has_failed(*row.kernel)) return Verdict::skipped("not timed: the kernel failed a check");
    return session_.pass_for(*row.kernel, row.subject);
  }

  Session& session_;
  const Table& table_;
  double warm_up_seconds_ = kFirstWarmUpSeconds;
  std::exception_ptr error_;
};

std::vector<Row> rows_to_time(Session& session, const std::vector<const Kernel*>& fuzzed,
                              const std::vector<Case>& cases) {
  std::vector<Row> all;
  for (const Kernel* kernel : session.kernels()) {
    std::vector<Row> rows;
    for (const Case& subject : cases) {
      for (const Case& variant : Session::variants(*kernel, subject)) rows.push_back({kernel, variant});
    }
    if (!session.has_failed(*kernel) && std::ranges::count(fuzzed, kernel) > 0) {
      all.insert(all.end(), rows.begin(), rows.end());
    } else if (!rows.empty()) {
      session.console().line(fmt::format("{} is not timed: it {}", kernel->name,
                                         session.has_failed(*kernel) ? "failed a check" : "passed no fuzz case"));
    }
  }
  return all;
}

}  // namespace

std::string run_benchmarks(Session& session, const std::vector<const Kernel*>& fuzzed, const std::vector<Case>& cases) {
  std::vector<Row> rows = rows_to_time(session, fuzzed, cases);
  if (rows.empty()) return R"({"benchmarks": []})";
  const Table table(session.console(), rows, session.device().is_simulated());
  Runner runner(session, table);

  std::string program = "ulpgate";
  std::array arguments{program.data()};
  int argument_count = 1;
  benchmark::Initialize(&argument_count, arguments.data());
  for (Row& row : rows) {
    benchmark::RegisterBenchmark(row.name().c_str(), [&](benchmark::State& state) { runner.run(state, row); })
        ->Iterations(1)
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  }
  std::ostringstream json;
  benchmark::JSONReporter reporter;
  reporter.SetOutputStream(&json);
  benchmark::RunSpecifiedBenchmarks(&reporter, "all");
  benchmark::ClearRegisteredBenchmarks();
  runner.rethrow();
  table.show_geometric_means(rows);
  return json.str();
}

}  // namespace ulpgate
