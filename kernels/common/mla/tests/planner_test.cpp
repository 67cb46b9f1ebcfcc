#include "kernels/common/mla/planner.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "kernels/gfx950/mla/planner.hpp"
#include "kernels/sm90/mla/planner.hpp"

namespace ulpgate::kernels::mla {
namespace {

constexpr int kSms = 132;

DecodeArguments shape(int32_t batch, int32_t kv_len, int32_t heads = 16) {
  return {.batch = batch, .heads = heads, .q_len = 1, .kv_len = kv_len};
}

// Index tables on the host, and the work that the kernels' own code finds in them.
class Batch {
 public:
  Batch(std::vector<int32_t> lengths, int32_t page_size, int32_t heads = 16, int32_t q_len = 1)
      : lengths_(std::move(lengths)) {
    for (const int32_t length : lengths_) {
      kv_indptr_.push_back(kv_indptr_.back() + ceil_div(length, page_size));
      last_page_len_.push_back(length == 0 ? -7 : (length - 1) % page_size + 1);
      qo_indptr_.push_back(qo_indptr_.back() + (q_len == 1 ? 1 : length % (q_len + 1)));
    }
    arguments_ = {.kv_indptr = kv_indptr_.data(),
                  .kv_last_page_len = last_page_len_.data(),
                  .qo_indptr = qo_indptr_.data(),
                  .batch = static_cast<int32_t>(lengths_.size()),
                  .heads = heads,
                  .q_len = q_len,
                  .kv_len = std::max(std::ranges::max(lengths_), 1024),
                  .page_size = page_size};
  }

  Schedule schedule(const ScheduleConfig& config) const { return plan_schedule(arguments_, {kSms, 16, 2}, config); }

  std::vector<Item> items(const Schedule& schedule, uint32_t block) const {
    const DecodeProblem p{arguments_, schedule};
    const Seat seat(schedule, block);
    Stretch stretch{};
    stretch.first.sequence = stretch.last.sequence = -1;
    for (int32_t thread = 0; thread < 64; ++thread) find_stretch(p, seat, thread, 64, stretch);
    std::vector<Item> all;
    EXPECT_TRUE(0 <= stretch.first.sequence && stretch.first.sequence <= stretch.last.sequence) << "block " << block;
    if (!testing::Test::HasFailure())
      stretch.for_each_item(p, seat.group, [&](const Item& item) { all.push_back(item); });
    return all;
  }

  int32_t most_tiles(const Schedule& schedule) const {
    int32_t most = 0;
    for (uint32_t block = 0; block < schedule.blocks(); ++block) {
      int32_t tiles = 0;
      for (const Item& item : items(schedule, block)) tiles += item.tiles();
      most = std::max(most, tiles);
    }
    return most;
  }

  // Every row meets every token once, and the splits agree on their count and have a slot each.
  void expect_exact_cover(const Schedule& schedule) const {
    std::map<int32_t, std::vector<Item>> by_first_row;
    std::set<uint32_t> slots;
    for (uint32_t block = 0; block < schedule.blocks(); ++block) {
      const Seat seat(schedule, block);
      expect_splits_at_ends(items(schedule, block));
      for (const Item& item : items(schedule, block)) {
        if (item.rows > 0) by_first_row[item.first_row].push_back(item);
        if (item.splits == 1) continue;
        const uint32_t slot = partial_slot(schedule, seat.team - item.split, item.split, seat.group);
        ASSERT_TRUE(schedule.may_split() && slot / 2 == block && slots.insert(slot).second);
      }
    }
    int32_t next_row = 0;
    for (const auto& [first_row, splits] : by_first_row) {
      ASSERT_EQ(first_row, next_row);
      next_row += splits[0].rows;
      expect_splits_in_order(splits);
    }
    EXPECT_EQ(next_row, qo_indptr_.back() * arguments_.heads);
  }

 private:
  // The kernels merge only these. And one that gathers the later splits has no tile after it.
  static void expect_splits_at_ends(const std::vector<Item>& all) {
    for (size_t i = 0; i < all.size(); ++i) {
      ASSERT_TRUE(all[i].split == 0 || i == 0);
      ASSERT_TRUE(all[i].split + 1 == all[i].splits || i + 1 == all.size());
    }
  }

  void expect_splits_in_order(const std::vector<Item>& splits) const {
    int32_t token = 0;
    for (int32_t split = 0; split < std::ssize(splits); ++split) {
      const Item& item = splits[split];
      ASSERT_TRUE(item.split == split && item.splits == std::ssize(splits) && item.begin == token && item.end >= token);
      token = item.end;
    }
    ASSERT_EQ(token, lengths_[splits[0].sequence]);
  }

  std::vector<int32_t> lengths_;
  std::vector<int32_t> kv_indptr_{0};
  std::vector<int32_t> last_page_len_;
  std::vector<int32_t> qo_indptr_{0};
  DecodeArguments arguments_;
};

std::vector<int32_t> ragged(size_t count, uint32_t most) {
  std::vector<int32_t> lengths(count);
  uint32_t state = most;
  for (int32_t& length : lengths) length = static_cast<int32_t>(((state = state * 1664525 + 1013904223) >> 8) % most);
  return lengths;
}

TEST(MlaSchedule, DividesExactly) {
  for (const uint32_t divisor : {1U, 2U, 3U, 7U, 64U, 641U, 65537U, 0x40000001U, 0x7FFFFFFFU}) {
    const uint32_t last_multiple = 0x7FFFFFFF / divisor * divisor;
    for (const uint32_t x : {0U, divisor - 1, divisor, last_multiple - 1, last_multiple, 0x7FFFFFFFU}) {
      EXPECT_EQ(SmallDivider(divisor).quotient(x), x / divisor) << x << " / " << divisor;
    }
  }
}

TEST(MlaSchedule, CoversEveryTokenOnce) {
  std::vector<int32_t> one_huge(200, 0);
  one_huge[77] = 2'000'000'000;
  const std::vector<std::vector<int32_t>> batches{{0},
                                                  {1},
                                                  {0, 0, 0},
                                                  {100'000},
                                                  {31, 32, 33, 0, 5000, 1, 0},
                                                  one_huge,
                                                  ragged(5, 9000),
                                                  ragged(131, 700),
                                                  ragged(300, 3)};
  for (const std::vector<int32_t>& lengths : batches) {
    for (const Config& config : configs_with_rows({16})) {
      SCOPED_TRACE(config.name() + " on " + std::to_string(lengths.size()) + " sequences");
      for (const Batch& batch : {Batch(lengths, 1), Batch(lengths, 100, 7, 5)}) {
        batch.expect_exact_cover(batch.schedule(config.schedule));
      }
    }
  }
}

TEST(MlaSchedule, BalancesRaggedBatches) {
  const std::vector<int32_t> lengths = ragged(64, 16384);
  int32_t tiles = 0;
  for (const int32_t length : lengths) tiles += ceil_div(length, kTileTokens);
  const Batch batch(lengths, 64);
  const Schedule automatic = batch.schedule({});
  EXPECT_LE(batch.most_tiles(automatic), 1.05 * tiles / automatic.teams);
  EXPECT_GE(batch.most_tiles(batch.schedule({.method = Method::kSplit})), 1.5 * tiles / automatic.teams);
}

TEST(MlaSchedule, CutsEqualSequencesEvenly) {
  for (const int32_t count : {4, 32, 64, 256}) {
    const Batch batch(std::vector<int32_t>(count, 8192), 1);
    const Schedule schedule = batch.schedule({});
    EXPECT_EQ(schedule.teams, 128);
    EXPECT_EQ(batch.most_tiles(schedule), count * 8192 / kTileTokens / 128);
    EXPECT_EQ(batch.items(schedule, 77).size(), std::max(count / 128, 1));
  }
}

TEST(MlaSchedule, MasksEachQueryFromItsOwnPosition) {
  const Batch batch({43}, 1, 6, 4);  // three queries, which see 41, 42 and 43 tokens
  const Schedule schedule = batch.schedule({.method = Method::kSplit, .most_teams = 1});
  EXPECT_EQ(visible_end(schedule, batch.items(schedule, 0)[0], 0, 5), 41);
  EXPECT_EQ(visible_end(schedule, batch.items(schedule, 0)[0], 0, 6), 42);
  EXPECT_EQ(visible_end(schedule, batch.items(schedule, 1)[0], 1, 0), 43);
}

TEST(MlaPlanner, NeverSplitsOverMoreBlocksThanRunAtOnce) {
  for (const Config& config : sm90::mla_configs()) {
    for (const int32_t heads : {1, 16, 100, 2100, 9000}) {
      for (const int32_t batch : {1, 3, 131, 1000}) {
        const sm90::MlaPlan plan = sm90::plan_mla(shape(batch, 50'000, heads), config, kSms);
        EXPECT_TRUE(!plan.schedule.may_split() || plan.schedule.blocks() <= kSms);
        EXPECT_EQ(plan.schedule.may_split(), plan.state_bytes + plan.workspace_bytes > 0);
      }
    }
  }
}

TEST(MlaPlanner, LeavesBlocksIdleOnlyWhereThatCostsLittle) {
  const auto blocks = [](DecodeArguments arguments, KvFormat format) {
    arguments.format = format;
    return sm90::plan_mla(arguments, {}, kSms).schedule.blocks();
  };
  EXPECT_EQ(blocks(shape(64, 1024, 128), KvFormat::kBf16), 128);
  EXPECT_EQ(blocks(shape(64, 8192, 128), KvFormat::kBf16), kSms);
  EXPECT_EQ(blocks(shape(256, 8192), KvFormat::kBf16), 128);
  EXPECT_EQ(blocks(shape(256, 8192), KvFormat::kMxfp4), kSms);
}

// A block whose partner took other tiles would wait for ever.
TEST(MlaPlanner, PairsOnlyBlocksThatTakeTheSameTiles) {
  int paired = 0;
  for (int32_t heads = 1; heads <= 260; ++heads) {
    for (int32_t q_len = 1; q_len <= 8; ++q_len) {
      DecodeArguments arguments = shape(3, 500, heads);
      arguments.q_len = q_len;
      arguments.format = KvFormat::kMxfp4;
      const sm90::MlaPlan plan = sm90::plan_mla(arguments, Config{sm90::kMlaWideRows, {}}, kSms);
      if (heads == 128) {
        EXPECT_TRUE(plan.is_paired);
      }
      if (!plan.is_paired) continue;
      ++paired;
      const auto groups = static_cast<int32_t>(plan.schedule.groups.divisor);
      ASSERT_EQ(groups % 2, 0);
      for (int32_t queries = 0; queries <= q_len; ++queries) {
        const Sequence sequence{0, 0, 500, 1, 0, queries};
        const auto tiles = [&](int32_t group) {
          return whole_item({arguments, plan.schedule}, sequence, group).tiles();
        };
        for (int32_t group = 0; group < groups; group += 2) ASSERT_EQ(tiles(group), tiles(group + 1));
      }
    }
  }
  EXPECT_GT(paired, 8);
}

TEST(MlaPlanner, ChoosesByShape) {
  const auto sm90 = [](const DecodeArguments& arguments) { return sm90::plan_mla(arguments, {}, kSms).schedule; };
  EXPECT_TRUE(sm90(shape(64, 8192)).is_persistent);
  EXPECT_FALSE(sm90(shape(1, 8192)).is_persistent);
  EXPECT_FALSE(sm90(shape(20, 64)).may_split());
  EXPECT_FALSE(sm90(shape(32, 1000)).is_persistent);
  EXPECT_TRUE(sm90(shape(32, 1100)).is_persistent);
  EXPECT_EQ(sm90(shape(64, 8192, 32)).group_rows, 16);
  EXPECT_EQ(sm90(shape(4, 1024, 128)).group_rows, 16);
  EXPECT_EQ(sm90(shape(64, 8192, 128)).group_rows, 64);
  EXPECT_EQ(gfx950::plan_mla(shape(32, 8192, 32), {}).blocks(), 256);
  EXPECT_EQ(gfx950::plan_mla(shape(256, 8192), {}).blocks(), 512);
}

}  // namespace
}  // namespace ulpgate::kernels::mla
