// The main loop: 256 rows of weights, unpacked in registers with their scales folded in, by a chunk's tokens.
//
// In bf16 the weights are at 2^-62 of their value, for scales from 64 to 190. In s8 they are 128 plus a whole number of
// units, for the four scales of a window. Both are exact, and both report a scale that they cannot take.
#pragma once

#include "kernels/sm90/gemm/operands.cuh"
#include "kernels/sm90/moe/pipeline.cuh"

namespace ulpgate::kernels::moe::hopper {

inline constexpr u32 kLeastBf16Scale = 64;
inline constexpr u32 kBf16Scales = 127;

// A thread's sums number j are four rows of one token. Tokens come in pairs, and a quad has eight of them.
ULPGATE_DEVICE int token_of(int j, int thread) { return j / 2 * 8 + thread % 4 * 2 + j % 2; }

template <int kCount>
ULPGATE_DEVICE float4 four_rows(const u32 (&sums)[2][kCount], int j) {
  const int at = j / 2 * 4 + j % 2;
  return {__uint_as_float(sums[0][at]), __uint_as_float(sums[0][at + 2]), __uint_as_float(sums[1][at]),
          __uint_as_float(sums[1][at + 2])};
}

// Calls visit(group, place, rows) for each token 8 * group + place of the thread, and spends the sums.
// Code that runs once is slow to fetch, so wide sums take a few rounds of a loop that moves the rest down.
template <int kCount, class Visit>
ULPGATE_DEVICE void spend_sums(u32 (&sums)[2][kCount], int thread, Visit visit) {
  constexpr int kGroups = kCount / 4;
  constexpr int kRound = kGroups / (kGroups == 16 ? 4 : kGroups == 18 ? 3 : kGroups >= 6 ? 2 : 1);
#pragma unroll 1
  for (int group = 0; group < kGroups; group += kRound) {
    ULPGATE_UNROLL for (int j = 0; j < 2 * kRound; ++j)
        visit(group + j / 2, token_of(j % 2, thread), four_rows(sums, j));
    ULPGATE_UNROLL for (int i = 0; i + 4 * kRound < kCount; ++i) {
      sums[0][i] = sums[0][i + 4 * kRound];
      sums[1][i] = sums[1][i + 4 * kRound];
    }
  }
}

// One MX block of each of the thread's rows, by 2m + r.
struct HalfStep {
  uint4 codes[4];
  u32 scales[4];
};

// A thread's places in a slot. Only narrow sums leave registers enough to keep all sixteen.
template <bool kKeepsPlaces>
class WeightReader {
 public:
  ULPGATE_DEVICE WeightReader(const Problem& p, int is_down, int thread) : steps_(p.block_steps[is_down]) {
    const ExpertWeights& w = p.weights(is_down != 0);
    const u32 row = first_own_row(is_down != 0, w.is_shuffled, thread);
    ULPGATE_UNROLL for (int i = 0; i < (kKeepsPlaces ? 8 : 1); ++i) {
      codes_[i] = kept(code_place(w, row, thread % 4) ^ (i == 0 ? 0 : steps_.codes[i]));
      scales_[i] = kept(scale_place(w, row, thread % 4) + (i == 0 ? 0 : steps_.scales[i]));
    }
  }

  // Past the end of K the codes are zero and the scales are junk, so `to` keeps the scales that it had.
  ULPGATE_DEVICE void read(const Pipeline& pipe, Cursor at, int half, bool wanted, bool is_inside, HalfStep& to) {
    const u32 slot = pipe.weights(at.slot());
    if (!kKeepsPlaces) codes_[0] = kept(codes_[0]), scales_[0] = kept(scales_[0]);
    ULPGATE_UNROLL for (int i = 4 * half; i < 4 * half + 4; ++i) {
      const bool is_kept = kKeepsPlaces || i == 0;
      const u32 codes = slot + (is_kept ? codes_[i] : codes_[0] ^ steps_.codes[i]);
      read1_if(wanted && is_inside, slot + (is_kept ? scales_[i] : scales_[0] + steps_.scales[i]), to.scales[i % 4]);
      // A predicated read keeps its registers live, so wide sums read from a spare place instead.
      if (kKeepsPlaces && half == 0) {
        read16_if(wanted, codes, to.codes[i % 4]);
      } else {
        to.codes[i % 4] = read16(wanted ? codes : pipe.spare());
      }
    }
  }

 private:
  const BlockSteps& steps_;
  u32 codes_[8];
  u32 scales_[8];
};

// What turns a block's codes into operands, for scales from a window's least on.
template <Math kMath>
struct Unpacker;

template <>
struct Unpacker<Math::kBf16> {
  static constexpr int kSlices = 8;  // wgmmas along half a step
  static constexpr u32 kWindowScales = kBf16Scales;
  u32 factor;

  ULPGATE_DEVICE void set(u32 scale, u32 window) {
    factor = (scale - window) * both_halves(0x80) + both_halves(0x4000);
  }
  ULPGATE_DEVICE uint2 operands(const u32 (&codes)[4], int slice) const {
    const uint4 all = unpack(codes[slice / 2], factor);
    return slice % 2 == 0 ? uint2{all.x, all.y} : uint2{all.z, all.w};
  }
};

template <>
struct Unpacker<Math::kS8> {
  static constexpr int kSlices = 4;
  static constexpr u32 kWindowScales = 4;
  u32 low;  // the eight magnitudes
  u32 high;

  // Two rotations make the shift by scale - window, and the first leaves the loop.
  ULPGATE_DEVICE void set(u32 scale, u32 window) {
    const auto shifted = [&](u32 table) {
      table = __funnelshift_r(table, table, window);
      return __funnelshift_l(table, table, scale);
    };
    low = shifted(0x03020100);
    high = shifted(0x0C080604);
  }
  // A negative code looks up 0, so this is 128 plus the positive ones less the negative ones.
  ULPGATE_DEVICE uint2 operands(const u32 (&codes)[4], int slice) const {
    const auto four = [&](u32 word, u32 flipped) {
      return 0x80808080 + permute(low, high, word) - permute(low, high, flipped);
    };
    const u32 flipped = codes[slice] ^ 0x88888888;
    // A shift would take the same pipe as the permutations, which set the pace. A dot product takes the other.
    const auto upper_half = [](u32 word) { return __dp2a_lo(word, 0x0100U, 0U); };
    return {four(codes[slice], flipped), four(upper_half(codes[slice]), upper_half(flipped))};
  }
};

// The multipliers' places in the two rings.
struct Rings {
  Cursor weights;
  Cursor tokens;
  Cursor held;  // the slot of tokens that they opened last, which is theirs until they release it

  ULPGATE_DEVICE void release_tokens(const Pipeline& pipe, bool wanted = true) const {
    arrive(barrier_at(pipe.head.tokens_empty, held.slot()), wanted);
  }
};

template <Math kMath, int kWidth>
class Product {
 public:
  using Sums = u32[2][kWidth / 2];

  // It reads and unpacks the item's first weights. `window` is the least scale that the arithmetic takes.
  ULPGATE_DEVICE Product(const Pipeline& pipe, Rings& rings, const Item& item, u32 window, int thread)
      : pipe_(pipe),
        rings_(rings),
        reader_(pipe.p, uniform(item.is_down), thread),
        window_(window),
        steps_(item.steps),
        first_blocks_left_(pipe.p.blocks(item.is_down != 0) - item.first_step * kStepBlocks),
        own_block_(thread % 4) {
    ULPGATE_UNROLL for (HalfStep& half : halves_) half = {{}, {window, window, window, window}};
    read_ahead(0, true, first_blocks_left_);
    unpack_batch(0, 0);
  }

  // The item's next tile, after which its last slot of tokens is still held, or all of them if it `keeps` them.
  // `is_last` is false if another tile follows.
  // Each batch is unpacked while the one before it runs. None runs across the loop's end: ptxas would count its
  // operands as live in the whole kernel, run out of registers, and serialize every wgmma.
  ULPGATE_DEVICE void run(bool is_last, bool keeps, Sums& sums) {
    ULPGATE_UNROLL for (int i = 0; i < kWidth; ++i) sums[i / (kWidth / 2)][i % (kWidth / 2)] = 0;
    pin_sums(sums);
    int blocks_left = first_blocks_left_;
    int steps = steps_;
#pragma unroll 1
    do {
      --steps;
      multiply_half(0, true, blocks_left - 4, sums);
      blocks_left = steps > 0 ? blocks_left - kStepBlocks : first_blocks_left_;
      multiply_half(1, steps > 0 || !is_last, blocks_left, sums);
      wgmma_wait<0>();
      rings_.release_tokens(pipe_, steps > 0 && !keeps);
    } while (steps > 0);
    pin_sums(sums);
  }

  // Whether one of the scales that the thread has read so far lies outside the window.
  ULPGATE_DEVICE bool has_strays() const { return highest_offset_ >= Unpacker<kMath>::kWindowScales; }

 private:
  static constexpr int kSlices = Unpacker<kMath>::kSlices;
  static constexpr int kBatch = kWidth <= 80 ? 2 : 1;  // slices between waits
  static constexpr int kReadSlice = kSlices - 2 * kBatch;
  static constexpr bool kHasTwoUnits = kMath == Math::kBf16;

  ULPGATE_DEVICE void read_ahead(int half, bool wanted, int blocks_left) {
    const Cursor at = rings_.weights;
    if (half == 0) {
      const Barrier full = wanted ? barrier_at(pipe_.head.weights_full, at.slot()) : barrier_at(&pipe_.head.idle, 0);
      full.wait(wanted ? at.parity() : 1);
    }
    reader_.read(pipe_, at, half, wanted, own_block_ < blocks_left, halves_[half]);
  }

  ULPGATE_DEVICE void unpack_batch(int half, int first) {
    const HalfStep& blocks = halves_[half];
    ULPGATE_UNROLL for (int i = 0; i < 4 && first == 0; ++i) {
      rows_[i].set(blocks.scales[i], window_);
      highest_offset_ = max(highest_offset_, blocks.scales[i] - window_);
    }
    ULPGATE_UNROLL for (int i = 0; i < 2 * kBatch; ++i) {
      const auto of_row = [&](int row) {
        const uint4 c = blocks.codes[row];
        return rows_[row].operands({c.x, c.y, c.z, c.w}, first + i / 2);
      };
      const uint2 upper = of_row(i % 2 * 2);
      const uint2 lower = of_row(i % 2 * 2 + 1);
      pin(operands_[i] = {upper.x, lower.x, upper.y, lower.y});
    }
  }

  ULPGATE_DEVICE void multiply_half(int half, bool has_next, int next_blocks_left, Sums& sums) {
    const bool opens_slot = half == 0 || (kHasTwoUnits && kWidth > kWidestPaired);
    if (opens_slot) open_tokens();
    if (!opens_slot && kHasTwoUnits) unit_ += pipe_.p.schedule.token_slot_bytes / 2 / 16;
    ULPGATE_UNROLL for (int first = 0; first < kSlices; first += kBatch) {
      wgmma_fence();
      ULPGATE_UNROLL for (int i = 0; i < 2 * kBatch; ++i) {
        const int bytes = ((kHasTwoUnits ? 0 : half * kSlices) + first + i / 2) * 32;
        multiply_add<kMath, kWidth>(sums[i % 2], operands_[i], descriptor(bytes));
      }
      wgmma_commit();
      if (first == 0 && half == 1) release_weights();
      if (first == kReadSlice) read_ahead(1 - half, has_next, next_blocks_left);
      wgmma_wait<1>();
      if (first == 0 && opens_slot) {
        if (half == 1) rings_.release_tokens(pipe_);
        rings_.held = rings_.tokens;
        rings_.tokens.advance(pipe_.p.schedule.token_slots);
      }
      unpack_batch(first + kBatch < kSlices ? half : 1 - half, (first + kBatch) % kSlices);
    }
  }

  ULPGATE_DEVICE u64 descriptor(int bytes) const {
    return slab_descriptor<2048>(0) >> 32 << 32 | (unit_ + (bytes / 128 * 1024 + bytes % 128) / 16);
  }

  // cp.async writes through the generic proxy, and wgmma reads through the asynchronous one.
  ULPGATE_DEVICE void open_tokens() {
    unit_ = static_cast<u32>(slab_descriptor<2048>(pipe_.tokens(rings_.tokens.slot())));
    barrier_at(pipe_.head.tokens_full, rings_.tokens.slot()).wait(rings_.tokens.parity());
    publish_to_matrix_units();
  }

  ULPGATE_DEVICE void release_weights() {
    arrive(barrier_at(pipe_.head.weights_empty, rings_.weights.slot()));
    rings_.weights.advance(pipe_.p.schedule.weight_slots);
  }

  const Pipeline& pipe_;
  Rings& rings_;
  WeightReader<kWidth <= 80> reader_;
  u32 window_;
  int steps_;
  int first_blocks_left_;  // of K, at a tile's first step
  int own_block_;
  HalfStep halves_[2];
  Unpacker<kMath> rows_[4];
  uint4 operands_[2 * kBatch];  // by slice, then m
  u32 unit_ = 0;                // the low half of its descriptor
  u32 highest_offset_ = 0;
};

}  // namespace ulpgate::kernels::moe::hopper
