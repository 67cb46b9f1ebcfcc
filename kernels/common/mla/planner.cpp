#include "kernels/common/mla/planner.hpp"

#include <algorithm>
#include <array>

namespace ulpgate::kernels::mla {
namespace {

constexpr std::array<ScheduleConfig, 4> kSchedules{{
    {"unsplit", Method::kSplit, 1},
    {"split", Method::kSplit},
    {"persistent", Method::kPersistent},
    {"persistent_7", Method::kPersistent, 7},  // leaves most of the GPU to others
}};

// The fewest parts whose largest is no larger than with `most` parts.
int64_t fewest_parts(int64_t whole, int64_t most) { return ceil_div(whole, ceil_div(whole, most)); }

// Where lengths are equal, teams that line up with the sequences split fewer of them. That is worth a tenth of the
// teams, but where they set the pace, only a few more tiles for each.
int64_t lined_up(int64_t teams, int64_t batch, int64_t splits, int64_t tiles, const Capacity& capacity) {
  constexpr int64_t kMostAddedTiles = 5;
  const int64_t even = teams >= batch ? splits * batch : fewest_parts(batch, teams);
  const bool lines_up = even % batch == 0 || batch % even == 0;
  const int64_t added_tiles = batch * tiles / even - batch * tiles / teams;
  const bool pays = 10 * even >= 9 * teams && (!capacity.is_bound_by_arithmetic || added_tiles <= kMostAddedTiles);
  return lines_up && pays ? even : teams;
}

}  // namespace

std::string Config::name() const { return "rows" + std::to_string(group_rows) + "_" + schedule.name; }

std::vector<Config> configs_with_rows(std::initializer_list<int32_t> group_rows) {
  std::vector<Config> all;
  for (const int32_t rows : group_rows) {
    for (const ScheduleConfig& schedule : kSchedules) all.push_back({rows, schedule});
  }
  return all;
}

Schedule plan_schedule(const DecodeArguments& arguments, const Capacity& capacity, const ScheduleConfig& config) {
  const int64_t batch = std::max(arguments.batch, 1);
  const int64_t rows = std::max<int64_t>(int64_t{arguments.q_len} * arguments.heads, 1);
  const auto groups = ceil_div<int64_t>(rows, capacity.group_rows);
  const auto tiles = ceil_div<int64_t>(std::max(arguments.kv_len, 1), kTileTokens);
  const int64_t most_splits = std::max<int64_t>(tiles / capacity.least_tiles, 1);
  const int64_t teams =
      std::clamp<int64_t>(std::min(capacity.blocks / groups, batch * most_splits), 1, config.most_teams);
  const int64_t splits = fewest_parts(tiles, std::max<int64_t>(teams / batch, 1));

  // Only the persistent schedule balances lengths. It has nothing to balance in one sequence, and short splits take
  // less than the second item that it gives a block. Where a team is a large part of the GPU, whole teams leave too
  // much idle.
  constexpr int64_t kShortSplitTiles = 8;
  const bool has_lengths_to_balance = batch > teams || (batch > 1 && tiles > splits * kShortSplitTiles);
  const bool teams_fill_the_gpu = 5 * (capacity.blocks % groups) < capacity.blocks;
  const bool is_persistent = config.method == Method::kAutomatic ? has_lengths_to_balance && teams_fill_the_gpu
                                                                 : config.method == Method::kPersistent;
  return {
      .is_persistent = is_persistent,
      .teams = static_cast<int32_t>(is_persistent ? lined_up(teams, batch, splits, tiles, capacity) : batch * splits),
      .group_rows = capacity.group_rows,
      .sequence_cost = capacity.sequence_cost,
      .groups = SmallDivider(groups),
      .splits = SmallDivider(splits),
      .page_size = SmallDivider(arguments.page_size),
      .heads = SmallDivider(arguments.heads)};
}

}  // namespace ulpgate::kernels::mla
