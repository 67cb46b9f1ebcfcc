#include "fuzz/workers.hpp"

#include <cmath>

#include "fuzz/pipeline.hpp"
#include "verify/device/memory_plan.hpp"
#include "verify/tests/support.hpp"

namespace ulpgate {
namespace {

// A narrow seat is marked with a minus.
std::string seats_for(const WorkerDemand& demand) {
  std::string text;
  for (const WorkerSeat& seat : seat_workers(demand)) {
    text += (text.empty() ? "" : " ") + seat.device + (std::isinf(seat.most_span_bytes) ? "" : "-");
  }
  return text;
}

WorkerDemand on_gpus(int gpus, double gibibytes, int threads, int workers = 0) {
  return {"g", gpus, gibibytes * 0x1p30, threads, /*cases=*/1e6, /*has_scripts=*/false, workers};
}

TEST(Workers, OnlyAsManyTakeWideCasesAsTheGpuHasRoomFor) {
  EXPECT_EQ(seats_for(on_gpus(1, 79, 16)), "g g g g g- g-");
  EXPECT_EQ(seats_for(on_gpus(1, 139, 16)), "g g g g g g");
  EXPECT_EQ(seats_for(on_gpus(1, 79, 16, 8)), "g g g g- g- g- g- g-");
  EXPECT_EQ(seats_for(on_gpus(2, 40, 16)), "g g:1 g g:1 g- g:1-");
  EXPECT_EQ(seats_for(on_gpus(1, 10, 16)), "g");
  EXPECT_EQ(seats_for(on_gpus(2, 10, 16, 3)), "g g:1 g-");
}

TEST(Workers, FewThreadsFewCasesAndScriptsGetFew) {
  EXPECT_EQ(seats_for(on_gpus(2, 79, 2)), "g g:1");
  WorkerDemand demand = on_gpus(1, 79, 16);
  demand.cases = 600;
  EXPECT_EQ(seats_for(demand), "g g");
  demand.has_scripts = true;
  EXPECT_EQ(seats_for(demand), "g");
  EXPECT_EQ(seats_for({.device = "host", .threads = 3}), "host host host");
}

TEST(Pipeline, PassesACaseOverAWorkerWithoutRoomAndKeepsTheOrder) {
  Ledger ledger;
  Console console;
  const Session session({.selection = {.device = "host"}}, Tolerances::built_in(), ledger, console);
  constexpr double kRoom = 1 << 11;
  constexpr int64_t kCases = 60;
  int64_t committed = 0;
  int64_t wide = 0;
  // Both names are of one device, and tell the workers apart.
  run_pipeline(session, {{session.kernels().at(0), 0, kCases, 1}}, {{"host", kRoom}, {"host:0"}}, {.size = 0.05},
               [&](const Checked& checked) {
                 EXPECT_EQ(checked.index, committed++);
                 if (MemoryPlan::span_bytes(checked.subject.tensors()) > kRoom) {
                   ++wide;
                   EXPECT_EQ(checked.device, "host:0") << checked.subject.line();
                 }
                 return Next::kGoOn;
               });
  EXPECT_EQ(committed, kCases);
  EXPECT_GT(wide, 5);
}

}  // namespace
}  // namespace ulpgate
