// The load warps: each takes eight tokens of every tile, with four lanes for a token. bf16 is copied to its stage. The
// other formats land in a raw slot, from which the same warp widens them.
#pragma once

#include "kernels/sm90/mla/wide/raw.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

template <Design kDesign>
class Loader {
  static constexpr KvFormat kFormat = kDesign.format;
  using Raw = RawRing<kDesign>;
  static constexpr bool kIsMxfp4 = kFormat == KvFormat::kMxfp4;

 public:
  ULPGATE_DEVICE explicit Loader(const Context<kDesign>& c) : c_(c), raw_(c) {}

  ULPGATE_DEVICE void run() {
    c_.for_each_item([&](const Item& item) {
      if (item.begin == item.end) return;
      if constexpr (kFormat == KvFormat::kBf16) {
        copy_tiles(item);
      } else {
        widen_tiles(item);
      }
    });
    gather_splits(c_.shared.stretch.last);
    wait_for_copies();
    // A block must outlive its copies to its partner, and the partner's arrivals at its barriers.
    if (kDesign.is_paired) {
      for (int i = 0; i < kDesign.stages; ++i, ring_.advance()) await_empty_stage();
    }
  }

 private:
  // Neighbouring quads take tokens whose swizzles keep their stores in different banks.
  ULPGATE_DEVICE static int copied_token(int thread) { return (thread >> 5) * 8 + (thread >> 3 & 3) + (thread & 4); }

  // Tokens past the end repeat the last one, so a tile holds only the sequence's own rows. So do q's rows.
  ULPGATE_DEVICE u32 page_of(const Item& item, int token) const {
    // page_position, with its first term in the pointer, which a uniform register can hold.
    return load4(c_.p.kv_indices + item.first_page + c_.p.schedule.page_size.quotient(min(token, item.end - 1)));
  }
  ULPGATE_DEVICE u32 row_of(const Item& item, int token, u32 page) const {
    return cache_row(c_.p.schedule, page, min(token, item.end - 1));
  }
  ULPGATE_DEVICE static u32 query_row(const Item& item, int row) { return item.first_row + min(row, item.rows - 1); }

  ULPGATE_DEVICE void await_empty_stage() const { c_.emptied()[ring_.slot].wait(ring_.parity ^ 1); }
  ULPGATE_DEVICE u32 empty_stage() const {
    await_empty_stage();
    return c_.stage(ring_.slot);
  }

  ULPGATE_DEVICE void copy_row(int thread, const u8* rows, u64 row) {
    const u8* from = rows + row * 2 * kKeyDims + (thread & 3) * 16;
    const u32 stage = empty_stage();
    ULPGATE_UNROLL for (int i = 0; i < 18; ++i) {
      copy_async(stage + vector_offset<kTileSlab>(copied_token(thread), 4 * (i % 2) + (thread & 3)) + i / 2 * kTileSlab,
                 from + 64 * i);
    }
    arrive_after_copies(c_.loaded()[ring_.slot]);
    ring_.advance();
  }

  ULPGATE_DEVICE void copy_query(const Item& item) {
    const int thread = c_.afresh().thread;
#pragma unroll 1
    for (int first = 0; first < kRows; first += kTileTokens) {
      copy_row(thread, c_.p.q, query_row(item, first + copied_token(thread)));
    }
  }

  ULPGATE_DEVICE void copy_tiles(const Item& item) {
    const int token = copied_token(c_.thread);
    u32 page = page_of(item, item.begin + token);
    copy_query(item);
#pragma unroll 1
    for (int first = item.begin; first < item.end; first += kTileTokens) {
      const u32 row = row_of(item, first + token, page);
      page = page_of(item, first + kTileTokens + token);
      copy_row(c_.thread, c_.p.kv, row);
    }
  }

  // Each Half is a stage. The last split comes first, since its block began with it.
  ULPGATE_DEVICE void gather_splits(const Item& item) {
    static_assert(sizeof(Half) == sizeof(c_.shared.stages[0]));
    const int thread = c_.afresh().thread;
#pragma unroll 1
    for (int split = gathered_splits(item); split > 0; --split) {
      const u32 slot = slot_of(c_.p, c_.seat, item, split);
      Counts(c_.p).await(slot, c_.shared.goal);
#pragma unroll 1
      for (const Half& half : partial_at(c_.p, slot).halves) {
        const u32 stage = empty_stage();
        ULPGATE_UNROLL for (u32 i = 0; i < sizeof(Half) / 16; i += 128) {
          copy_async(stage + 16 * (i + thread), reinterpret_cast<const uint4*>(&half) + i + thread);
        }
        arrive_after_copies(c_.loaded()[ring_.slot]);
        ring_.advance();
      }
    }
  }

  ULPGATE_DEVICE void widen(typename Raw::Pieces& pieces) {
    await_empty_stage();
    raw_.widen(pieces, ring_.slot);
    if (kDesign.is_paired) {
      c_.loaded()[ring_.slot].arrive_expecting(Raw::kPartnersBytes / 128);
    } else {
      release(c_.loaded()[ring_.slot]);
    }
    ring_.advance();
  }

  ULPGATE_DEVICE void widen_query(const Item& item) {
    static_assert(Raw::kSlots >= kQueryTiles);
    raw_.start_round(query_row(item, raw_.round_token()));
#pragma unroll 1
    for (int tile = 0; tile < kQueryTiles; ++tile) raw_.request(c_.p.q, tile);
#pragma unroll 1
    for (int tile = 0; tile < kQueryTiles; ++tile) {
      typename Raw::Pieces pieces;
      raw_.open(tile, pieces);
      widen(pieces);
    }
  }

  // `page` is the lane's in the next round.
  ULPGATE_DEVICE void request(const Item& item, int tile, u32& page) {
    if (tile < item.tiles()) {
      if (tile % kRoundTiles == 0) {
        const int token = item.begin + tile * kTileTokens + raw_.round_token();
        raw_.start_round(row_of(item, token, page));
        page = page_of(item, token + kRoundTiles * kTileTokens);
        if (kIsMxfp4) raw_.request_scales(tile / kRoundTiles);
      }
      raw_.request(c_.p.kv, tile);
    }
    if (kIsMxfp4) end_group_of_copies();
  }

  // The last tile's raw slot is asked for again while this one's first pieces are on their way.
  ULPGATE_DEVICE void widen_tiles(const Item& item) {
    constexpr int kAhead = Raw::kSlots - 1;
    u32 page = page_of(item, item.begin + raw_.round_token());
    if (!kIsMxfp4 && c_.p.q_is_fp8) {
      widen_query(item);
    } else {
      copy_query(item);
    }
#pragma unroll 1
    for (int tile = 0; tile < kAhead; ++tile) request(item, tile, page);
#pragma unroll 1
    for (int tile = 0; tile < item.tiles(); ++tile) {
      if (kIsMxfp4) {
        wait_for_groups_of_copies<kAhead - 1>();
        __syncwarp();
      }
      typename Raw::Pieces pieces;
      raw_.open(tile, pieces);
      request(item, tile + kAhead, page);
      widen(pieces);
    }
  }

  const Context<kDesign>& c_;
  typename Context<kDesign>::Position ring_;
  Raw raw_;
};

}  // namespace ulpgate::kernels::sm90::attention::wide
