#include "fuzz/workers.hpp"

#include <algorithm>

#include "fuzz/generator.hpp"

namespace ulpgate {
namespace {

// A worker keeps the GPU memory of its widest case for a while, and few cases are wide. So only as many workers take
// those as the GPU has room for at once. Otherwise a case could be skipped for what the other workers hold.
constexpr double kNarrowSpanBytes = 256 << 20;
constexpr double kNarrowWorkerBytes = 2 * 0x1p30;  // a context, and narrow cases with their workspace

// A worker's time goes mostly to staging, messages and waiting, so a GPU serves several faster than one.
int workers_for_each_gpu(const WorkerDemand& demand) {
  constexpr double kMost = 6;
  constexpr double kThreadsForEach = 2.5;
  constexpr double kCasesForEach = 250;  // to be worth its start
  const double most =
      std::min({kMost, demand.threads / kThreadsForEach / demand.gpus, demand.cases / kCasesForEach / demand.gpus,
                (demand.gpu_bytes - kMostDrawnSpanBytes) / kNarrowWorkerBytes});
  return std::max(static_cast<int>(most), 1);
}

int worker_count(const WorkerDemand& demand) {
  if (demand.workers > 0) return demand.workers;
  // An interpreter is large and slow to start, and its libraries use all cores themselves.
  if (demand.has_scripts) return std::max(demand.gpus, 1);
  return demand.gpus > 0 ? demand.gpus * workers_for_each_gpu(demand) : demand.threads;
}

}  // namespace

std::vector<WorkerSeat> seat_workers(const WorkerDemand& demand) {
  const int count = worker_count(demand);
  std::vector<WorkerSeat> seats(count, {demand.device});
  if (demand.gpus == 0) return seats;
  const int on_each_gpu = (count + demand.gpus - 1) / demand.gpus;
  const int wide_on_each_gpu =
      std::max(static_cast<int>((demand.gpu_bytes - on_each_gpu * kNarrowWorkerBytes) / kMostDrawnSpanBytes), 1);
  for (int i = 0; i < count; ++i) {
    if (i % demand.gpus != 0) seats[i].device += ":" + std::to_string(i % demand.gpus);
    if (i / demand.gpus >= wide_on_each_gpu) seats[i].most_span_bytes = kNarrowSpanBytes;
  }
  return seats;
}

}  // namespace ulpgate
