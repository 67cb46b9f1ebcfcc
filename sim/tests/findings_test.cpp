// Each kind of finding fires on a kernel planted with it, and not on the same kernel without the mistake.
#include <numeric>
#include <set>

#include "sim/tests/support.hpp"

namespace ulpgate::sim {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::StartsWith;

class Findings : public Simulator {
 protected:
  static hipFunction_t kernel(const char* name) { return load(kTestFolder + "sim_planted.co", name); }
  static auto is(const std::string& kind, const std::string& part) {
    return AllOf(StartsWith(kind + ": "), HasSubstr(part));
  }
  static void use_seed(uint64_t seed, int threads = 0) { configure({seed, 1 << 20, threads, 0, 0}); }

  // The findings of a kernel whose first argument is its output, once that has been read.
  template <class... Arguments>
  std::vector<std::string> findings_of(const char* name, uint32_t grid, uint32_t block, Arguments... arguments) {
    uint32_t* device = allocate(block);
    status = run(kernel(name), grid, block, device, arguments...);
    out = download(device, block);
    return findings();
  }

  hipError_t status = hipSuccess;
  std::vector<uint32_t> out;
};

TEST_F(Findings, NameTheKernelInstructionWorkgroupLaneAndLine) {
  EXPECT_EQ(run(kernel("stores_past_end"), 3, 64, allocate<uint8_t>(3 * 256 - 5)), hipErrorIllegalAddress);
  EXPECT_THAT(findings(),
              ElementsAre(AllOf(is("out-of-bounds", "a store of 4 bytes at offset 760 of an allocation of 763"),
                                HasSubstr("kernel stores_past_end, at 0x"), HasSubstr("`global_store_dword "),
                                HasSubstr("workgroup (2, 0, 0), wave 0, lane 62"), HasSubstr("planted.hip:7"))));
  ok(run(kernel("stores_past_end"), 3, 64, allocate(3 * 64)));
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(Findings, OutOfBoundsInEachMemory) {
  uint32_t* in = zeros(64);
  EXPECT_THAT(findings_of("loads", 1, 64, in, int64_t{0}), IsEmpty());
  EXPECT_THAT(findings_of("loads", 1, 64, in, int64_t{-1}), ElementsAre(is("out-of-bounds", "at offset -4 of")));
  EXPECT_THAT(findings_of("loads", 1, 64, nullptr, int64_t{0}), ElementsAre(is("out-of-bounds", "near no allocation")));
  void* freed = nullptr;
  ok(hipMalloc(&freed, 256));
  ok(hipFree(freed));
  EXPECT_THAT(findings_of("loads", 1, 64, freed, int64_t{0}), ElementsAre(is("out-of-bounds", "a load of 4 bytes")));

  EXPECT_THAT(findings_of("indexes_lds", 1, 64, 0), IsEmpty());
  EXPECT_THAT(findings_of("indexes_lds", 1, 64, 1),
              AllOf(testing::SizeIs(2), Each(is("out-of-bounds", "LDS address 256,"))));
  EXPECT_THAT(findings_of("indexes_scratch", 1, 64, 39), IsEmpty());
  EXPECT_THAT(out, Each(39));
  EXPECT_THAT(findings_of("indexes_scratch", 1, 64, 100), ElementsAre(is("out-of-bounds", "scratch address")));
}

TEST_F(Findings, ABuffersRangeMasksButDoesNotExcuse) {
  EXPECT_THAT(findings_of("copies_through_buffers", 1, 64, upload(std::vector(16, 7)), 0), IsEmpty());
  EXPECT_EQ(std::accumulate(out.begin(), out.end(), 0U), 16 * 7);
  EXPECT_THAT(findings_of("copies_through_buffers", 1, 64, zeros(15), 0), ElementsAre(is("out-of-bounds", "lane 15")));
  EXPECT_THAT(findings_of("copies_through_buffers", 1, 64, zeros(64), 4), ElementsAre(is("unsupported", "soffset")));
}

TEST_F(Findings, UndefinedDataCountsOnlyWhereItMatters) {
  uint32_t* in = allocate(64);
  ok(hipMemset2D(in, 4, 5, 1, 64));
  EXPECT_THAT(findings_of("uses_undefined", 1, 64, in, 0), IsEmpty());
  EXPECT_THAT(out, Each(15));
  EXPECT_THAT(findings_of("uses_undefined", 1, 64, in, 1),
              ElementsAre(is("undefined-data", "reaches the host, at byte 0 ")));
  EXPECT_THAT(findings_of("uses_undefined", 1, 64, in, 2), ElementsAre(is("undefined-data", "lane 5")));
  EXPECT_THAT(findings_of("uses_undefined", 1, 64, in, 3), ElementsAre(is("undefined-data", "reach an address")));
  EXPECT_THAT(findings_of("uses_undefined", 1, 64, in, 4), ElementsAre(is("undefined-data", "decides a branch")));
  for (const int fault : {5, 6, 7}) {
    EXPECT_THAT(findings_of("uses_undefined", 1, 64, in, fault), ElementsAre(is("undefined-data", "reaches the host")))
        << fault;
  }
}

TEST_F(Findings, UndefinedDataIsFollowedThroughMemory) {
  uint32_t *workspace = zeros(2048), *copy = allocate(2048);
  ok(run(kernel("loads"), 1, 64, workspace + 1000, allocate(64), int64_t{0}));
  ok(hipMemcpy(copy, workspace, 8192, hipMemcpyDeviceToDevice));
  EXPECT_THAT(findings_of("loads", 1, 64, copy, int64_t{936}), IsEmpty());
  EXPECT_THAT(findings_of("loads", 1, 64, copy, int64_t{1063}), ElementsAre(is("undefined-data", "at byte 0 ")));
  download(copy, 1000);
  download(allocate(64), 64);
  EXPECT_THAT(findings(), IsEmpty());
  download(copy, 1001);
  EXPECT_THAT(findings(), ElementsAre(is("undefined-data", "at byte 4000 ")));

  api().set_defined(copy, 8192, 1);
  EXPECT_THAT(findings_of("loads", 1, 64, copy, int64_t{1000}), IsEmpty());
  api().set_defined(copy + 3, 4, 0);
  EXPECT_THAT(findings_of("loads", 1, 64, copy, int64_t{0}), ElementsAre(is("undefined-data", "lane 3")));
}

TEST_F(Findings, MissingWaits) {
  EXPECT_THAT(findings_of("forgets_wait", 1, 64, zeros(2), 0), IsEmpty());
  for (const int fault : {1, 2, 3}) {
    EXPECT_THAT(findings_of("forgets_wait", 1, 64, zeros(2), fault),
                ElementsAre(is("missing-wait", fault == 3 ? "s40 is read before the s_waitcnt lgkmcnt" : "vmcnt")));
  }
  EXPECT_THAT(findings_of("stages_through_lds", 1, 128, zeros(128), 5),
              ElementsAre(is("missing-wait", "this wave wrote it")));
}

TEST_F(Findings, LdsRacesUnderEveryOrder) {
  std::vector<uint32_t> numbers(128);
  std::iota(numbers.begin(), numbers.end(), 0);
  uint32_t* in = upload(numbers);
  for (uint64_t seed = 0; seed < 8; ++seed) {
    use_seed(seed);
    EXPECT_THAT(findings_of("stages_through_lds", 1, 128, in, 0), IsEmpty());
    EXPECT_EQ(out[3], 67);
    EXPECT_THAT(findings_of("stages_through_lds", 1, 128, in, 1), Contains(is("lds-race", "without s_waitcnt vmcnt")));
    EXPECT_THAT(findings_of("stages_through_lds", 1, 128, in, 2), Contains(is("lds-race", "")));
    EXPECT_THAT(findings_of("stages_through_lds", 1, 128, in, 3), ElementsAre(is("lds-race", "read it at 0x")));
    EXPECT_THAT(findings_of("stages_through_lds", 1, 128, in, 4),
                Contains(is("lds-race", "without s_waitcnt lgkmcnt")));
    EXPECT_THAT(findings_of("shares_lds_dwords", 1, 128, 0), IsEmpty());
    EXPECT_THAT(findings_of("shares_lds_dwords", 1, 128, 2), IsEmpty());
    EXPECT_THAT(findings_of("shares_lds_dwords", 1, 128, 1), Contains(is("lds-race", "")));
  }
}

TEST_F(Findings, OnlyWaitsAndLdsRacesCanBeWarnings) {
  configure({1, 0, 0, 0, /*warn_on_lds=*/1});
  EXPECT_THAT(findings_of("forgets_wait", 1, 64, zeros(2), 1), ElementsAre(StartsWith("warning: missing-wait")));
  EXPECT_THAT(findings_of("stages_through_lds", 1, 128, zeros(128), 3), ElementsAre(StartsWith("warning: lds-race")));
  EXPECT_THAT(findings_of("loads", 1, 64, zeros(1), int64_t{0}), ElementsAre(StartsWith("out-of-bounds")));
}

TEST_F(Findings, DataBetweenWorkgroupsNeedsReleaseAndAcquire) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    use_seed(seed, 1 + static_cast<int>(seed));
    const auto reduce = [&](int fault) { return findings_of("reduces", 8, 128, allocate(1024), zeros(1), fault); };
    EXPECT_THAT(reduce(0), IsEmpty());
    EXPECT_THAT(out, Each(28));
    for (const int fault : {1, 2, 4, 5})
      EXPECT_THAT(reduce(fault), Contains(is("workgroup-race", "without a release"))) << fault;
    EXPECT_THAT(reduce(3), Contains(is("workgroup-race", "without an acquire")));

    EXPECT_THAT(findings_of("hands_over", 2, 128, allocate(128), zeros(1)), IsEmpty());
    EXPECT_EQ(out[100], 100);
    EXPECT_THAT(findings_of("reduces_coherently", 8, 64, allocate(512), zeros(1), 0), IsEmpty());
    EXPECT_THAT(out, Each(28));
    EXPECT_THAT(findings_of("reduces_coherently", 8, 64, allocate(512), zeros(1), 1),
                Contains(is("workgroup-race", "without s_waitcnt vmcnt")));
  }
}

TEST_F(Findings, WorkgroupsMayShareADwordButNotAByte) {
  use_seed(1, 1);
  EXPECT_THAT(findings_of("overwrites", 4, 1, 1, 1), IsEmpty());
  EXPECT_THAT(out, ElementsAre(0x03020100));
  EXPECT_THAT(findings_of("overwrites", 4, 1, 0, 0), IsEmpty());
  EXPECT_THAT(findings_of("overwrites", 4, 1, 0, 1), ElementsAre(is("workgroup-race", "is overwritten")));
}

TEST_F(Findings, WorkgroupsCanWaitForOneAnother) {
  for (const int threads : {1, 3}) {
    use_seed(threads, threads);
    ok(run(kernel("meets"), 40, 128, zeros(1), 40));
    EXPECT_THAT(findings(), IsEmpty());
    EXPECT_EQ(run(kernel("meets"), 40, 64, zeros(1), 41), hipErrorLaunchTimeOut);
    EXPECT_THAT(findings(), ElementsAre(is("endless-loop", "waits for a store that no running workgroup makes")));
  }
}

TEST_F(Findings, StuckBarriersAndEndlessLoops) {
  configure({1, /*max_steps=*/20000, 0, 0, 0});
  ok(run(kernel("holds_barrier"), 1, 128, 0));
  ok(run(kernel("counts_down"), 2, 64, 1000));
  EXPECT_THAT(findings(), IsEmpty());
  EXPECT_EQ(run(kernel("holds_barrier"), 1, 128, 1), hipErrorLaunchTimeOut);
  EXPECT_THAT(findings(), ElementsAre(AllOf(is("stuck-barrier", "wave 1 loops at 0x"), HasSubstr("`s_barrier`"))));
  EXPECT_EQ(run(kernel("counts_down"), 2, 64, 1001), hipErrorLaunchTimeOut);
  EXPECT_THAT(findings(), ElementsAre(is("endless-loop", "20000 instructions")));

  // A loop that changes nothing is found long before any limit, and a long one that counts is left alone.
  configure({1, /*max_steps=*/uint64_t{1} << 60, 0, 0, 0});
  ok(run(kernel("counts_down"), 1, 128, 100000));
  EXPECT_EQ(run(kernel("holds_barrier"), 1, 256, 1), hipErrorLaunchTimeOut);
  EXPECT_THAT(findings(), ElementsAre(is("stuck-barrier", "repeats itself without changing anything")));
}

TEST_F(Findings, UnknownOpcodesAndTrapsStop) {
  EXPECT_EQ(run(kernel("uses_unknown_opcode"), 1, 64), hipErrorLaunchFailure);
  EXPECT_THAT(findings(), ElementsAre(is("unsupported", "the opcode s_ttracedata; kernel uses_unknown_opcode, at 0x")));
  EXPECT_EQ(run(kernel("aborts"), 1, 64), hipErrorLaunchFailure);
  EXPECT_THAT(findings(), ElementsAre(is("trap", "s_trap")));
}

TEST_F(Findings, TheSeedOrdersWavesAndWorkgroups) {
  const auto tickets = [&](uint64_t seed) {
    use_seed(seed, 1);
    uint32_t* order = allocate(28);
    ok(run(kernel("records_order"), 7, 256, order, zeros(1)));
    return download(order, 28);
  };
  std::vector<uint32_t> in_turn(28);
  std::iota(in_turn.begin(), in_turn.end(), 0);
  EXPECT_EQ(tickets(0), in_turn);
  std::set<uint32_t> places_of_workgroup, places_of_wave;
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    const std::vector<uint32_t> order = tickets(seed);
    EXPECT_THAT(order, testing::UnorderedElementsAreArray(in_turn));
    EXPECT_EQ(order, tickets(seed));
    places_of_workgroup.insert(order[0] / 4);
    places_of_wave.insert(order[0] % 4);
  }
  EXPECT_EQ(places_of_workgroup.size(), 7);
  EXPECT_EQ(places_of_wave.size(), 4);
}

TEST_F(Findings, WorkIsCounted) {
  // Each half of a wave takes a cycle for each dword that it needs from one of 32 banks, to write and again to read.
  for (const auto& [stride, extra_cycles] : {std::pair{0, 0}, {1, 0}, {2, 4}, {33, 0}, {32, 4 * 31}}) {
    uint32_t *in = zeros(64), *results = allocate(3 * 64);
    ok(run(kernel("strides_lds"), 3, 64, results, in, stride));
    const ulpgate_sim_launch work = last_launch();
    EXPECT_EQ(work.lds_conflict_cycles, 3 * extra_cycles) << stride;
    EXPECT_THAT(
        (std::array{work.workgroups, work.waves, work.lds_instructions, work.memory_instructions, work.stored_bytes}),
        ElementsAre(3, 3, 6, 6, 768));
    EXPECT_THAT((std::array{work.lds_bytes, work.waves_per_simd, work.spills, work.scratch_bytes}),
                ElementsAre(16384, 3, 0, 0));
    uint64_t loaded = 0, stored = 0;
    api().take_traffic(in + 5, &loaded, &stored);
    EXPECT_EQ(std::pair(loaded, stored), std::pair(768UL, 0UL));
  }
  EXPECT_THAT(findings(), IsEmpty());
}

}  // namespace
}  // namespace ulpgate::sim
