// Runs a campaign's cases on all cores and devices, and hands the verdicts back in an order that depends on neither.
//
//   draw (any thread) -> model (any) -> call (a thread with a device) -> judge (any) -> commit (the caller)
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>

#include "fuzz/workers.hpp"
#include "verify/session.hpp"

namespace ulpgate {

// One kernel's cases: those numbered first, first + step and so on, below `end`.
struct Strand {
  const Kernel* kernel;
  int64_t first;
  int64_t end;
  int64_t step;
};

struct PipelineOptions {
  uint64_t seed = 1;
  double size = 1;
  double seconds = std::numeric_limits<double>::infinity();
  bool tries_each_strand = true;  // however short the time
};

struct Checked {
  size_t strand = 0;
  int64_t index = 0;
  Case subject{};
  Verdict verdict{};
  std::string device{};
  std::vector<protocol::Finding> warnings{};
  std::map<std::string, std::string> reached{};  // as in protocol::Work
};

enum class Next : uint8_t { kGoOn, kEndStrand, kEndAll };

// The strands take turns, case by case. `commit` is called on this thread, and may use the session's device,
// which has the first seat.
void run_pipeline(const Session& session, std::vector<Strand> strands, const std::vector<WorkerSeat>& seats,
                  const PipelineOptions& options, const std::function<Next(Checked)>& commit);

}  // namespace ulpgate
