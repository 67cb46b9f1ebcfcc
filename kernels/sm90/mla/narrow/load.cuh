// The load warps: they read kv_indices and copy rows into the ring of stages, a lane for each token of a tile.
// They take tiles in turn, so that one warp's wait for its indices overlaps the others'.
#pragma once

#include "kernels/sm90/mla/narrow/layout.cuh"

namespace ulpgate::kernels::sm90::attention::narrow {

inline constexpr int kRoundTokens = kLoadWarps * kTileTokens;

// An entry of kv_indices.
struct Entry {
  int32_t position = -1;  // of none
  u32 page = 0;
};

// The entry that a thread of the load warps would read first if all lengths were equal. Its second sets out for L2.
struct Guess : Entry {
  int32_t token;  // counted over the batch

  ULPGATE_DEVICE Guess(const Arguments& p, Seat seat, int thread)
      : token(static_cast<int32_t>(((u64{p.guess_step} * static_cast<u32>(seat.team) >> 8) + thread) & INT32_MAX)) {
    const auto likely = static_cast<int32_t>(p.schedule.page_size.quotient(token));
    if (likely >= p.index_count || thread >= kRoundTokens) return;
    position = likely;
    page = EagerLoad{}(p.kv_indices + position);
    if (likely < p.index_count - kRoundTokens) prefetch_to_l2(p.kv_indices + likely + kRoundTokens);
  }
};

// A token's 18 scale bytes, read as four aligned words and the two bytes before or after them.
class ScaleBytes {
 public:
  ULPGATE_DEVICE void read(const void* scales, u32 row) {
    const u8* from = static_cast<const u8*>(scales) + u64{row} * kScaleBlocks;
    const Reader reader(true);
    is_odd_ = row % 2 == 1;
    ULPGATE_UNROLL for (int i = 0; i < 4; ++i) words_[i] = reader.read<4>(from + row % 2 * 2 + 4 * i).x;
    rest_ = reader.read<2>(from + (is_odd_ ? 0 : 16)).x;
  }

  // By a whole warp, to the stage at `to`.
  ULPGATE_DEVICE void write_multipliers(u32 to, int token) const {
    using L = Layout<KvFormat::kMxfp4>;
    u32 pairs[9];
    ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {  // a score lane has blocks b and b + 2
      const u32 bytes = permute(i == 0 ? rest_ << 16 : words_[i - 1], words_[i], is_odd_ ? 0x5432 : 0x7654);
      pairs[2 * i] = permute(bytes, 0, 0x4240);
      pairs[2 * i + 1] = permute(bytes, 0, 0x4341);
    }
    pairs[8] = permute(is_odd_ ? words_[3] >> 16 : rest_, 0, 0x4140);
    u32 largest = pairs[8];
    ULPGATE_UNROLL for (int i = 0; i < 8; i += 2) largest = __vimax3_u16x2(largest, pairs[i], pairs[i + 1]);
    const bool two_steps = any_lane(needs_two_steps(largest));
    if (two_steps) {
      ULPGATE_UNROLL for (u32& pair : pairs) pair = multipliers_of<true>(pair);
    } else {
      ULPGATE_UNROLL for (u32& pair : pairs) pair = multipliers_of<false>(pair);
    }
    ULPGATE_UNROLL for (int i = 0; i < 8; i += 4) {
      write_shared(to + L::kMultipliers + (i / 4 * kTileTokens + token) * 16,
                   uint4{pairs[i], pairs[i + 1], pairs[i + 2], pairs[i + 3]});
    }
    const u32 flag = two_steps ? kTwoStepsBit : 0;
    write_shared(to + L::kRotaryMultipliers + token * 8,
                 uint2{permute(pairs[8], flag, 0x7610), permute(pairs[8], flag, 0x7632)});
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
  ULPGATE_DEVICE explicit Loader(const Context& c)
      : c_(c), reader_(c.p.schedule.groups.divisor == 1), number_(c.warp) {}

  // Finding the schedule takes longer than reading the guessed entries, so their tiles set out before it is known.
  ULPGATE_DEVICE void start(const Guess& guess) {
    if (elect()) {
      c_.guess_landed()[c_.warp].init(1);
      publish_barriers();
    }
    __syncwarp();
    guess_ = guess;
    guessed_row_ = cache_row(c_.p.schedule, guess.page, guess.token);
    const Rows rows(guessed_row_, c_.lane);
    // The tail of kv_indices is junk, and may name no page.
    has_guessed_ = c_.warp < c_.p.guessed_tiles && rows.are_consecutive && !any_lane(guessed_row_ >= c_.p.cache_rows);
    if (!has_guessed_) return;
    request_run(rows.first, c_.guess_landed()[c_.warp]);
    if (L::kIsMxfp4) scales_.read(c_.p.kv_scale, guessed_row_);
  }

  ULPGATE_DEVICE void run() {
    u32 first_tile = 0;
    c_.for_each_item([&](const Item& item) {
      if (first_tile > 0 && c_.warp == 0) reader_.prefetch_query(c_.p, item);
      const u32 end = first_tile + item.tiles();
      for (int token = item.begin + (number_ - first_tile) * kTileTokens + c_.lane; number_ < end;
           number_ += kLoadWarps, token += kRoundTokens) {
        // Tokens past the end repeat the last one, so a tile holds only the sequence's own rows.
        load_tile(row_of(item, min(token, item.end - 1)));
      }
      first_tile = end;
    });
    if (has_guessed_) await_guess();  // no copy may outlive the block
  }

 private:
  // A tile's rows of the cache.
  struct Rows {
    u32 own;
    u32 first;
    bool are_consecutive;

    ULPGATE_DEVICE Rows(u32 row, int lane)
        : own(row), first(__shfl_sync(kAllLanes, row, 0)), are_consecutive(!any_lane(row != first + lane)) {}
  };

  ULPGATE_DEVICE u32 row_of(const Item& item, int token) const {
    const int32_t position = page_position(c_.p.schedule, item, token);
    if (number_ % 32 == kLoadWarps) {                     // DRAM serves 32 tiles' entries more cheaply together
      const int32_t ahead = kRoundTokens + 31 * c_.lane;  // a line a lane
      if (position < c_.p.index_count - ahead) prefetch_to_l2(c_.p.kv_indices + position + ahead);
    }
    const u32 page = position == guess_.position ? guess_.page : Reader(true).read<4>(c_.p.kv_indices + position).x;
    return cache_row(c_.p.schedule, page, token);
  }

  ULPGATE_DEVICE Tile<kFormat> tile(u32 back = 0) const { return Tile<kFormat>::numbered(number_ - back); }
  ULPGATE_DEVICE u32 stage() const { return kBase + L::kFirstStage + tile().stage; }

  // A tile that was guessed right is passed on when it lands. One guessed wrong must land before it is overwritten.
  ULPGATE_DEVICE void load_tile(u32 row) {
    const Barrier loaded = tile().barrier(L::kLoaded);
    const Rows rows(row, c_.lane);
    const bool is_guessed = has_guessed_ && !any_lane(row != guessed_row_);
    if (L::kIsMxfp4 && !is_guessed) scales_.read(c_.p.kv_scale, row);
    wait_for_turn(rows.are_consecutive ? c_.p.in_flight : L::kInFlightScattered);
    if (is_guessed || !rows.are_consecutive) pass_turn();
    if (!is_guessed) {
      if (has_guessed_) await_guess();
      if (rows.are_consecutive) {
        request_run(rows.first, loaded);
        pass_turn();
      } else {
        request_rows(row, loaded);
      }
    }
    pass_multipliers();
    if (is_guessed) {
      await_guess();
      if (elect()) release(loaded);
    }
  }

  ULPGATE_DEVICE void await_guess() {
    c_.guess_landed()[c_.warp].wait(0);
    has_guessed_ = false;
  }

  ULPGATE_DEVICE void request_run(u32 first_row, Barrier landed) const {
    constexpr int kTokens = L::kIsPadded ? 4 : kTileTokens;  // of a copy
    if (!elect()) return;
    landed.arrive_expecting(kTileTokens * L::kRow);
    const u8* from = c_.p.kv + u64{first_row} * L::kRow;
    // Unrolled, the copies leave sooner. Only bf16 has instructions to spare for that.
#pragma unroll(kFormat == KvFormat::kBf16 ? 8 : 1)
    for (u32 to = stage(); to != stage() + L::kMultipliers; to += L::row_of(kTokens), from += kTokens * L::kRow) {
      reader_.copy(to, from, kTokens * L::kRow, landed);
    }
  }

  // One copy for a chunk of consecutive rows, else one a row.
  ULPGATE_DEVICE void request_rows(u32 row, Barrier landed) const {
    if (elect()) landed.arrive_expecting(kTileTokens * L::kRow);
    const u32 breaks = __ballot_sync(kAllLanes, static_cast<int>(row != __shfl_sync(kAllLanes, row, 0, 4) + c_.t()));
    const bool is_run = (breaks >> 4 * c_.g() & 15) == 0;
    if (is_run && c_.t() != 0) return;
    reader_.copy(stage() + L::row_of(c_.lane), c_.p.kv + u64{row} * L::kRow, (is_run ? 4 : 1) * L::kRow, landed);
  }

  // For the stage to be empty, for an earlier tile to land, and for the tile before this one to be requested.
  ULPGATE_DEVICE void wait_for_turn(u32 in_flight) const {
    if (number_ >= L::kStages) tile(L::kStages).await(L::kIsMxfp4 ? L::kScored : L::kEmptied);
    if (number_ >= in_flight) tile(in_flight).await(L::kLoaded);
    if (number_ > 0) c_.turn()[c_.warp].wait((number_ - 1) / kLoadWarps % 2);
  }

  ULPGATE_DEVICE void pass_turn() const { c_.turn()[(c_.warp + 1) % kLoadWarps].arrive_for_warp(); }

  ULPGATE_DEVICE void pass_multipliers() const {
    if (!L::kIsMxfp4) return;
    scales_.write_multipliers(stage(), c_.lane);
    tile().announce(L::kLoaded);
  }

  const Context& c_;
  Reader reader_;
  u32 number_;  // of this warp's tile
  Entry guess_;
  u32 guessed_row_ = 0;
  bool has_guessed_ = false;  // a guessed tile is on its way to this warp's first stage
  ScaleBytes scales_;
};

}  // namespace ulpgate::kernels::sm90::attention::narrow
