// The load warps: a quad for each token of a tile. bf16 is copied as it is; the others are widened in registers.
#pragma once

#include "kernels/sm90/mla/wide/layout.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

template <KvFormat kFormat>
class Loader {
  static constexpr bool kIsMxfp4 = kFormat == KvFormat::kMxfp4;
  static constexpr int kPieceBytes = kIsMxfp4 ? 8 : 16;
  static constexpr int kPrefetchTiles = 3;

  // A lane's quarter of a row, in pieces of 16 values. MXFP4 has its scale byte in z.
  struct Quarter {
    uint4 pieces[9];
  };

 public:
  // Neighbouring quads take tokens whose swizzles keep their stores in different banks.
  ULPGATE_DEVICE explicit Loader(const Context& c)
      : c_(c),
        reader_(false),
        token_(kFormat == KvFormat::kBf16 ? (c.thread >> 5) * 8 + (c.thread >> 3 & 3) + (c.thread & 4)
                                          : c.thread >> 2) {}

  ULPGATE_DEVICE void run() {
    c_.shared.stretch.for_each_item(c_.p, c_.seat.group, [&](const Item& item) {
      if (item.begin == item.end) return;
      if (c_.thread < 32) reader_.prefetch_query(c_.p, item);
      if constexpr (kFormat == KvFormat::kBf16) {
        copy_tiles(item);
      } else {
        widen_tiles(item);
      }
    });
    if (kFormat == KvFormat::kBf16) wait_for_copies();
  }

 private:
  // Tokens past the end repeat the last one, so a tile holds only the sequence's own rows.
  ULPGATE_DEVICE int token_of(const Item& item, int tile) const {
    return min(item.begin + tile * kTileTokens + token_, item.end - 1);
  }
  ULPGATE_DEVICE u32 page_of(const Item& item, int tile) const {
    return reader_.read<4>(c_.p.kv_indices + page_position(c_.p.schedule, item, token_of(item, tile))).x;
  }
  ULPGATE_DEVICE u64 row_of(const Item& item, int tile, u32 page) const {
    return cache_row(c_.p.schedule, page, token_of(item, tile));
  }

  ULPGATE_DEVICE u32 empty_stage() const {
    c_.emptied()[ring_.slot].wait(ring_.parity ^ 1);
    return c_.stage(ring_.slot);
  }

  ULPGATE_DEVICE void copy_tiles(const Item& item) {
    u32 page = page_of(item, 0);
    for (int tile = 0; tile < item.tiles(); ++tile, ring_.advance()) {
      const u8* from = c_.p.kv + row_of(item, tile, page) * row_bytes(kFormat) + c_.t() * 16;
      page = page_of(item, tile + 1);
      const u32 stage = empty_stage();
      ULPGATE_UNROLL for (int i = 0; i < 18; ++i) {
        copy_async(stage + vector_offset<kTileSlab>(token_, 4 * (i % 2) + c_.t()) + i / 2 * kTileSlab, from + 64 * i);
      }
      arrive_after_copies(c_.loaded()[ring_.slot]);
    }
  }

  // A tile is on its way to the registers while the one before it is widened, and a later one to L2.
  ULPGATE_DEVICE void widen_tiles(const Item& item) {
    u32 page = page_of(item, 1);
    u32 far_page = page_of(item, kPrefetchTiles);
    Quarter next = read(row_of(item, 0, page_of(item, 0)));
    for (int tile = 0; tile < item.tiles(); ++tile, ring_.advance()) {
      const Quarter now = next;
      const u64 row = row_of(item, tile + 1, page);
      prefetch(row_of(item, tile + kPrefetchTiles, far_page));
      page = page_of(item, tile + 2);
      far_page = page_of(item, tile + kPrefetchTiles + 1);
      if (tile + 1 < item.tiles()) next = read(row);
      const u32 stage = empty_stage();
      ULPGATE_UNROLL for (int i = 0; i < kSlabs; ++i) {
        ULPGATE_UNROLL for (int half = 0; half < 2; ++half) {
          write_shared(stage + vector_offset<kTileSlab>(token_, 2 * c_.t() + half) + i * kTileSlab,
                       widen(now.pieces[i], half));
        }
      }
      release(c_.loaded()[ring_.slot]);
    }
  }

  ULPGATE_DEVICE void prefetch(u64 row) const {
    constexpr int kRow = row_bytes(kFormat);
    const u8* codes = c_.p.kv + row * kRow;
    if (kIsMxfp4 && c_.t() == 3) {
      prefetch_to_l2(static_cast<const u8*>(c_.p.kv_scale) + row * kScaleBlocks);
    } else {
      prefetch_to_l2(codes + c_.t() * 128);
    }
    if (!kIsMxfp4 && c_.t() == 0) prefetch_to_l2(codes + kRow - 1);
  }

  ULPGATE_DEVICE Quarter read(u64 row) const {
    const u8* codes = c_.p.kv + row * row_bytes(kFormat) + c_.t() * kPieceBytes;
    Quarter quarter;
    ULPGATE_UNROLL for (int i = 0; i < kSlabs; ++i) {
      quarter.pieces[i] = reader_.read<kPieceBytes>(codes + 4 * i * kPieceBytes);
      if (kIsMxfp4) {
        quarter.pieces[i].z =
            reader_.read<1>(static_cast<const u8*>(c_.p.kv_scale) + row * kScaleBlocks + c_.t() / 2 + 2 * i).x;
      }
    }
    return quarter;
  }

  ULPGATE_DEVICE static uint4 widen(uint4 piece, int half) {
    if (!kIsMxfp4) return widen_e4m3(word(piece, 2 * half), word(piece, 2 * half + 1));
    const uint4 x = widen_e2m1<true>(word(piece, half), splat_low(multipliers_of<true>(piece.z)));
    return {permute(x.x, x.y, 0x5410), permute(x.z, x.w, 0x5410), permute(x.x, x.y, 0x7632), permute(x.z, x.w, 0x7632)};
  }

  const Context& c_;
  Reader reader_;
  int token_;
  RingPosition<kStages> ring_;
};

}  // namespace ulpgate::kernels::sm90::attention::wide
