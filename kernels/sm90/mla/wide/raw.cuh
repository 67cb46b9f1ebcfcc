// A load warp's ring of raw slots, where its eight rows of each tile land in fp8 or MXFP4, and how it widens them.
#pragma once

#include "kernels/sm90/mla/wide/layout.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

// The tiles whose rows a warp finds at once. Lane l has row l % 8 of tile l / 8.
inline constexpr int kRoundTiles = 4;

template <Design kDesign>
class RawRing {
  static constexpr KvFormat kFormat = kDesign.format;
  static constexpr bool kIsMxfp4 = kFormat == KvFormat::kMxfp4;
  static constexpr int kRow = row_bytes(kFormat);
  // Of a pair, each block widens this many pieces for both, and then the rotary part for itself.
  static constexpr int kSentPieces = kDesign.is_paired ? 2 : 0;
  static constexpr int kSentSlabs = 2 * kSentPieces;
  static constexpr int kPieces = kIsMxfp4 ? 5 - kSentPieces : kSlabs;
  static constexpr int kRotary = kPieces - 1;
  static constexpr int kPiecesAhead = 2;  // that a lane has read and not yet widened
  using Memory = Shared<kDesign>;

 public:
  static constexpr int kSlots = Memory::kRawSlots;
  static_assert(kSlots <= kRoundTiles, "the scales of two rounds are kept");
  static_assert(kIsMxfp4 || !kDesign.is_paired);
  static constexpr u32 kPartnersBytes = kSentSlabs * kTileSlab;  // of a stage

  // What a lane widens of a tile, 16 bytes at a time. In MXFP4 that is every fourth MX block of the value, and then
  // half of one of the rotary part's two.
  struct Pieces {
    uint4 codes[kPieces];
    u32 scales[kPieces];
    u32 codes_at;
  };

  ULPGATE_DEVICE explicit RawRing(const Context<kDesign>& c) : c_(c), warp_(uniform(c.thread >> 5)) {}

  ULPGATE_DEVICE int round_token() const {
    const int lane = c_.afresh().thread & 31;
    return lane / 8 * kTileTokens + warp_ * 8 + lane % 8;
  }

  // Eight consecutive rows are one copy.
  ULPGATE_DEVICE void start_round(u32 row) {
    const u32 breaks =
        __ballot_sync(kAllLanes, static_cast<int>(row != __shfl_sync(kAllLanes, row, 0, 8) + lane() % 8));
    const bool is_run = (breaks >> (lane() & 24) & 255) == 0;
    row_ = row;
    bytes_ = !is_run ? kRow : lane() % 8 == 0 ? 8 * kRow : 0;
  }

  // For the round's rows, in aligned words.
  ULPGATE_DEVICE void request_scales(int round) {
    const u8* words = static_cast<const u8*>(c_.p.kv_scale) + u64{row_} * kScaleBlocks / 4 * 4;
    const u32 to = shared_address(c_.shared.raw_scales[round % 2][c_.thread]);
    ULPGATE_UNROLL for (int i = 0; i < 5; ++i) copy_word_async(to + 4 * i, words + 4 * i, i < 4 ? 4 : 2 + row_ % 2 * 2);
    (round % 2 == 0 ? odd_rows_.x : odd_rows_.y) = __ballot_sync(kAllLanes, static_cast<int>(row_ % 2));
  }

  ULPGATE_DEVICE void request(const u8* rows, int tile) {
    const u32 slot = requested_.slot;
    requested_.advance();
    if (lane() / 8 == tile % kRoundTiles) {
      landed(slot).arrive_expecting(kRow);
      if (bytes_ != 0)
        Reader(false).copy(codes(slot) + lane() % 8 * kRow, rows + u64{row_} * kRow, bytes_, landed(slot));
    }
    __syncwarp();
  }

  // A read of shared memory queues behind the matrix units', so the first few set out well before they are widened.
  ULPGATE_DEVICE void open(int tile, Pieces& pieces) {
    landed(opened_.slot).wait(opened_.parity);
    pieces.codes_at = codes(opened_.slot) + own_row() * kRow + 16 * own_part();
    opened_.advance();
    if (kIsMxfp4) {
      const int round = tile / kRoundTiles;
      const int owner = tile % kRoundTiles * 8 + own_row();
      const u32 is_odd = (round % 2 == 0 ? odd_rows_.x : odd_rows_.y) >> owner & 1;
      const u32 from = shared_address(c_.shared.raw_scales[round % 2][warp_ * 32 + owner]) + 2 * is_odd;
      ULPGATE_UNROLL for (int i = 0; i < kPieces; ++i) {
        pieces.scales[i] = read_shared<1>(from + 4 * place_of(i) + (i < kRotary ? own_part() : own_part() % 2)).x;
      }
    }
    ULPGATE_UNROLL for (int i = 0; i < kPiecesAhead; ++i) read(pieces, i);
  }

  // Into the stage of this index.
  ULPGATE_DEVICE void widen(Pieces& pieces, u32 stage) const {
    const u32 to = c_.stage(stage) + vector_offset<kTileSlab>(warp_ * 8 + own_row(), (kIsMxfp4 ? 4 : 2) * own_part());
    if constexpr (kIsMxfp4) {
      const u32(&s)[kPieces] = pieces.scales;
      u32 top = s[0];
      ULPGATE_UNROLL for (int i = 1; i < kPieces; i += 2) top = __vimax3_u32(top, s[i], s[i + 1]);
      if (any_lane(needs_two_steps(top))) {
        widen_mxfp4<true>(pieces, to, stage);
      } else {
        widen_mxfp4<false>(pieces, to, stage);
      }
    } else {
      widen_fp8(pieces, to);
    }
    __syncwarp();  // before the slot is asked for again
  }

 private:
  ULPGATE_DEVICE int lane() const { return c_.thread & 31; }
  // Four lanes widen a row. Their order keeps every eight lanes in different banks, both as they read and write.
  ULPGATE_DEVICE int own_row() const { return c_.thread >> (kIsMxfp4 ? 1 : 2) & 7; }
  ULPGATE_DEVICE int own_part() const { return kIsMxfp4 ? (c_.thread >> 3 & 2) + (c_.thread & 1) : c_.t(); }
  // Of the block's i-th piece, among all of a row's.
  ULPGATE_DEVICE u32 place_of(int i) const { return i + kSentPieces * (i < kSentPieces ? c_.rank_in_pair() : 1); }

  ULPGATE_DEVICE u32 codes(u32 slot) const { return shared_address(c_.shared.raw) + (slot * 4 + warp_) * 8 * kRow; }
  ULPGATE_DEVICE Barrier landed(u32 slot) const { return c_.landed()[slot * 4 + warp_]; }

  ULPGATE_DEVICE void read(Pieces& pieces, int i) const {
    if (i >= kPieces) return;
    pieces.codes[i] = kIsMxfp4 && i == kRotary ? read_shared<8>(pieces.codes_at + 256 - own_part() / 2 * 24)
                                               : read_shared(pieces.codes_at + 64 * place_of(i));
  }

  ULPGATE_DEVICE void widen_fp8(Pieces& pieces, u32 to) const {
    ULPGATE_UNROLL for (int i = 0; i < kPieces; ++i) {
      const uint4 x = pieces.codes[i];
      write_shared(to + i * kTileSlab, widen_e4m3(x.x, x.y));
      write_shared((to ^ 16) + i * kTileSlab, widen_e4m3(x.z, x.w));
      read(pieces, i + kPiecesAhead);
    }
  }

  template <bool kTwoSteps>
  ULPGATE_DEVICE void widen_mxfp4(Pieces& pieces, u32 first, u32 stage) const {
    ULPGATE_UNROLL for (int i = 0; i < kPieces; ++i) {
      const u32 to = i < kRotary ? first : (first ^ own_part() / 2 * 32) - own_part() / 2 * kTileSlab;
      const u32 multiplier = splat_low(multipliers_of<kTwoSteps>(pieces.scales[i]));
      ULPGATE_UNROLL for (int j = 0; j < (i < kRotary ? 4 : 2); j += 2) {
        const auto widened = [&](u32 halves) {
          const u32 codes = permute(word(pieces.codes[i], j), word(pieces.codes[i], j + 1), halves);
          return widen_e2m1<kTwoSteps>(codes, multiplier);
        };
        const uint4 low = widened(0x5410);
        const uint4 high = widened(0x7632);
        write_shared((to ^ 16 * j) + 2 * place_of(i) * kTileSlab, uint4{low.x, low.z, high.x, high.z});
        write_shared((to ^ 16 * (j + 1)) + 2 * place_of(i) * kTileSlab, uint4{low.y, low.w, high.y, high.w});
      }
      read(pieces, i + kPiecesAhead);
      if (i + 1 == kSentPieces) send_to_partner(stage);
    }
  }

  // The warp's eight rows of each slab that it has widened so far.
  ULPGATE_DEVICE void send_to_partner(u32 stage) const {
    constexpr u32 kWarpBytes = kTileSlab / 4;
    const u32 first = c_.stage(stage) + c_.rank_in_pair() * kPartnersBytes + warp_ * kWarpBytes;
    publish_to_matrix_units();  // and to the copy engine
    __syncwarp();
    if (elect()) {
      ULPGATE_UNROLL for (int i = 0; i < kSentSlabs; ++i) {
        copy_to_peer(c_.rank_in_pair() ^ 1, first + i * kTileSlab, kWarpBytes, c_.loaded()[stage]);
      }
    }
  }

  const Context<kDesign>& c_;
  int warp_;
  RingPosition<kSlots> requested_;
  RingPosition<kSlots> opened_;
  u32 row_ = 0;
  u32 bytes_ = 0;     // that the lane asks for
  uint2 odd_rows_{};  // of the last even and odd round, a bit for each lane
};

}  // namespace ulpgate::kernels::sm90::attention::wide
