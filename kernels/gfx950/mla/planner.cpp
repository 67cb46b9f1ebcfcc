#include "kernels/gfx950/mla/planner.hpp"

#include "kernels/common/tuning/dispatch.hpp"
#include "kernels/gfx950/chip.hpp"

namespace ulpgate::kernels::gfx950 {

const std::vector<mla::Config>& mla_configs() {
  static const std::vector<mla::Config> configs = mla::configs_with_rows({16, 32, 64});
  return configs;
}

// No threshold here has been timed. A split moves 2 KiB for each row, twice, and a tile is 10 to 36 KiB.
mla::Schedule plan_mla(const mla::DecodeArguments& arguments, std::optional<mla::Config> config) {
  if (!config) config = tuned_config("gfx950", arguments, mla_configs());
  const int64_t rows = int64_t{arguments.q_len} * arguments.heads;
  const mla::Config chosen = config.value_or(mla::Config{rows <= 16 ? 16 : rows <= 32 ? 32 : 64, {}});
  // A second workgroup on each compute unit hides the first one's barriers, but doubles the splits.
  const int64_t tiles =
      ceil_div<int64_t>(rows, chosen.group_rows) * arguments.batch * ceil_div(arguments.kv_len, mla::kTileTokens);
  const int32_t per_unit = tiles >= int64_t{64} * kComputeUnits ? 2 : 1;
  return mla::plan_schedule(arguments, {per_unit * static_cast<int32_t>(kComputeUnits), chosen.group_rows, 4},
                            chosen.schedule);
}

}  // namespace ulpgate::kernels::gfx950
