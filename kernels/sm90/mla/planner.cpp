#include "kernels/sm90/mla/planner.hpp"

#include <array>

#include "kernels/common/tuning/dispatch.hpp"

namespace ulpgate::kernels::sm90 {
namespace {

// Fitted on an H200. The wide kernel is the faster by the token, but starts and merges more slowly.
bool wide_pays(const mla::DecodeArguments& arguments) {
  struct Picoseconds {  // for a token of one group, over the whole GPU
    double narrow;
    double wide;
  };
  constexpr std::array<Picoseconds, 3> kByFormat{{{170, 240}, {103, 233}, {135, 241}}};
  constexpr double kWideStartPicoseconds = 10e6;

  const int64_t rows = int64_t{arguments.q_len} * arguments.heads;
  const Picoseconds& cost = kByFormat.at(static_cast<size_t>(arguments.format));
  const double saving = cost.narrow * static_cast<double>(ceil_div<int64_t>(rows, kMlaNarrowRows)) -
                        cost.wide * static_cast<double>(ceil_div<int64_t>(rows, kMlaWideRows));
  // Two narrow groups still keep up with memory.
  return rows > 2 * kMlaNarrowRows && saving * arguments.batch * arguments.kv_len > kWideStartPicoseconds;
}

// Both blocks of a pair must take the same tiles, so no number of queries may leave one of them without rows.
bool groups_come_in_pairs(const mla::DecodeArguments& arguments) {
  for (int64_t queries = 1; queries <= arguments.q_len; ++queries) {
    if (ceil_div<int64_t>(queries * arguments.heads, kMlaWideRows) % 2 != 0) return false;
  }
  return arguments.q_len > 0 && arguments.heads > 0;
}

}  // namespace

const std::vector<mla::Config>& mla_configs() {
  static const std::vector<mla::Config> configs = mla::configs_with_rows({kMlaNarrowRows, kMlaWideRows});
  return configs;
}

MlaPlan plan_mla(const mla::DecodeArguments& arguments, std::optional<mla::Config> config, int sm_count) {
  if (!config) config = tuned_config("sm90", arguments, mla_configs());
  const mla::Config chosen = config.value_or(mla::Config{wide_pays(arguments) ? kMlaWideRows : kMlaNarrowRows, {}});
  const bool is_wide = chosen.group_rows == kMlaWideRows;
  const mla::Capacity capacity{.blocks = sm_count,
                               .group_rows = chosen.group_rows,
                               .least_tiles = is_wide ? 4 : 2,
                               .sequence_cost = is_wide ? 128 : 64,
                               .is_bound_by_arithmetic = is_wide || arguments.format == mla::KvFormat::kMxfp4};
  MlaPlan plan{mla::plan_schedule(arguments, capacity, chosen.schedule)};
  const size_t splitting_blocks = plan.schedule.may_split() ? plan.schedule.blocks() : 0;
  if (is_wide) {
    plan.is_paired = arguments.format == mla::KvFormat::kMxfp4 && groups_come_in_pairs(arguments);
    plan.workspace_bytes = splitting_blocks * kPartialBytesPerBlock;
    plan.state_bytes = splitting_blocks * kCountBytesPerBlock;
  } else {
    // A bf16 tile is twice as large as any other. Blocks of a team await the same tiles, so each must look further
    // ahead.
    const bool is_bf16 = arguments.format == mla::KvFormat::kBf16;
    plan.in_flight = is_bf16 ? 2 : plan.schedule.groups.divisor > 1 ? 4 : 3;
    plan.guessed_tiles = is_bf16 ? 1 : 2;
    plan.state_bytes = splitting_blocks * kMailBytesPerBlock;
  }
  return plan;
}

}  // namespace ulpgate::kernels::sm90
