// The load warps: they read kv_indices and copy rows into the ring of stages, a lane for each token of a tile.
// They take tiles in turn, so that one warp's wait for its indices overlaps the others'.
#pragma once

#include "kernels/sm90/mla/narrow/layout.cuh"

namespace ulpgate::kernels::sm90::attention::narrow {

// An entry of kv_indices, read before the schedule is known. A right guess saves the first tile a trip to memory.
struct Guess {
  int32_t position = -1;
  u32 page = 0;
};

// Finding the schedule takes longer than this read, so the first guessed tile also sets out for L2. `thread` is a
// token.
template <KvFormat kFormat>
ULPGATE_DEVICE Guess guess_first_tile(const Arguments& p, Seat seat, int thread) {
  const auto token = static_cast<int32_t>(((u64{p.guess_step} * seat.team >> 8) + thread) & INT32_MAX);
  const auto position = static_cast<int32_t>(p.schedule.page_size.quotient(token));
  if (any_lane(position >= p.index_count)) return {};
  const auto page = static_cast<u32>(EagerLoad{}(p.kv_indices + position));
  if (thread < kTileTokens) {
    const u32 row = cache_row(p.schedule, page, token);
    const u32 first_row = __shfl_sync(kAllLanes, row, 0);
    // The tail of kv_indices is junk, and may name no page.
    if (!any_lane(row != first_row + thread || row >= p.cache_rows) && elect()) {
      Reader(p.schedule.groups.divisor == 1)
          .prefetch(p.kv + u64{first_row} * row_bytes(kFormat), kTileTokens * row_bytes(kFormat));
    }
  }
  return {position, page};
}

// A token's 18 scale bytes, read as four aligned words and the two bytes before or after them.
class ScaleBytes {
 public:
  ULPGATE_DEVICE void read(const Reader& reader, const void* scales, u32 row) {
    const u8* from = static_cast<const u8*>(scales) + u64{row} * kScaleBlocks;
    is_odd_ = row % 2 == 1;
    ULPGATE_UNROLL for (int i = 0; i < 4; ++i) words_[i] = reader.read<4>(from + row % 2 * 2 + 4 * i).x;
    rest_ = reader.read<2>(from + (is_odd_ ? 0 : 16)).x;
  }

  ULPGATE_DEVICE bool has_large() const {
    bool found = needs_two_steps(rest_);
    ULPGATE_UNROLL for (const u32 bytes : words_) found |= needs_two_steps(bytes);
    return found;
  }

  // Block b's multiplier goes to `to` + 16 b.
  template <bool kTwoSteps>
  ULPGATE_DEVICE void write_multipliers(u32 to) const {
    const u32 aligned = to + (is_odd_ ? 2 * 16 : 0);
    const u32 rest = to + (is_odd_ ? 0 : 16 * 16);
    ULPGATE_UNROLL for (int i = 0; i < kScaleBlocks; ++i) {
      const u32 byte = permute(i < 16 ? words_[i / 4] : rest_, 0, 0x4440 + i % 4);
      write_shared((i < 16 ? aligned : rest) + i % 16 * 16, static_cast<u16>(multiplier_of<kTwoSteps>(byte)));
    }
  }

 private:
  u32 words_[4] = {};
  u32 rest_ = 0;
  bool is_odd_ = false;
};

template <KvFormat kFormat>
class Loader {
  using L = Layout<kFormat>;

 public:
  ULPGATE_DEVICE Loader(const Context& c, Guess guess)
      : c_(c),
        reader_(c.p.schedule.groups.divisor == 1),
        guess_(guess),
        ring_{static_cast<u32>(c.warp)},
        tile_(c.warp) {}

  ULPGATE_DEVICE void run() {
    int first_tile = 0;
    c_.for_each_item([&](const Item& item) {
      if (first_tile > 0 && c_.warp == 0) reader_.prefetch_query(c_.p, item);
      for (; tile_ < first_tile + item.tiles(); tile_ += kLoadWarps, ring_.advance(kLoadWarps)) {
        // Tokens past the end repeat the last one, so a tile holds only the sequence's own rows.
        load_tile(row_of(item, min(item.begin + (tile_ - first_tile) * kTileTokens + c_.lane, item.end - 1)));
      }
      first_tile += item.tiles();
    });
  }

 private:
  ULPGATE_DEVICE u32 row_of(const Item& item, int token) const {
    const int32_t position = page_position(c_.p.schedule, item, token);
    const u32 page = position == guess_.position ? guess_.page : reader_.read<4>(c_.p.kv_indices + position).x;
    return cache_row(c_.p.schedule, page, token);
  }

  ULPGATE_DEVICE void load_tile(u32 row) {
    const u32 stage = c_.base + L::kFirstStage + ring_.slot * L::kStage;
    const Barrier loaded = c_.loaded()[ring_.slot];
    const u32 first_row = __shfl_sync(kAllLanes, row, 0);
    const bool is_consecutive = !any_lane(row != first_row + c_.lane);
    ScaleBytes scales;
    if (L::kIsMxfp4) scales.read(reader_, c_.p.kv_scale, row);

    wait_for_turn(is_consecutive ? c_.p.in_flight : L::kInFlightScattered);
    if (elect()) loaded.arrive_expecting(kTileTokens * L::kRow);
    if (is_consecutive) {
      if (elect()) {
        const u8* from = c_.p.kv + u64{first_row} * L::kRow;
        ULPGATE_UNROLL for (int i = 0; i < 8; ++i)
            reader_.copy(stage + i * L::kChunk, from + i * 4 * L::kRow, 4 * L::kRow, loaded);
      }
      pass_turn();
    } else {
      pass_turn();
      const u32 breaks = __ballot_sync(kAllLanes, static_cast<int>(row != __shfl_sync(kAllLanes, row, 0, 4) + c_.t()));
      const bool is_run = (breaks >> 4 * c_.g() & 15) == 0;
      if (!is_run || c_.t() == 0) {
        reader_.copy(stage + c_.g() * L::kChunk + c_.t() * L::kRow, c_.p.kv + u64{row} * L::kRow,
                     (is_run ? 4 : 1) * L::kRow, loaded);
      }
    }
    if (L::kIsMxfp4) {
      write_multipliers(scales, stage + L::kMultipliers + c_.t() * L::kMultiplierRow + c_.g() * 2);
      release(loaded);
    }
  }

  // For the stage to be empty, for an earlier tile to land, and for the tile before this one to be requested.
  ULPGATE_DEVICE void wait_for_turn(int in_flight) const {
    if (tile_ >= L::kStages) c_.emptied()[ring_.slot].wait(ring_.parity ^ 1);
    if (tile_ >= in_flight) {
      const auto earlier = ring_.back(in_flight);
      c_.loaded()[earlier.slot].wait(earlier.parity);
    }
    if (tile_ > 0) c_.turn()[c_.warp].wait(static_cast<u32>(tile_ - 1) / kLoadWarps % 2);
  }

  ULPGATE_DEVICE void pass_turn() const { c_.turn()[(c_.warp + 1) % kLoadWarps].arrive_for_warp(); }

  ULPGATE_DEVICE void write_multipliers(const ScaleBytes& scales, u32 to) const {
    const bool two_steps = any_lane(scales.has_large());
    if (c_.lane == 0) c_.header.takes_two_steps[ring_.slot] = two_steps ? 1 : 0;
    if (two_steps) {
      scales.write_multipliers<true>(to);
    } else {
      scales.write_multipliers<false>(to);
    }
  }

  const Context& c_;
  Reader reader_;
  Guess guess_;
  RingPosition<L::kStages> ring_;
  int tile_;  // counted over all of the block's items
};

}  // namespace ulpgate::kernels::sm90::attention::narrow
