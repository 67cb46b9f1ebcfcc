// The main loop: 256 rows of weights, unpacked in registers with their scales folded in, by a chunk's tokens.
//
// A thread has four rows: rows r = 0 and 1 in each of two wgmmas m. Of every four MX blocks it takes number lane % 4.
// In bf16 the weights are at 2^-62 of their value, for scales from 64 to 190. In s8 they are 128 plus a whole number of
// units, for the four scales of a window. Both are exact, and both report a scale that they cannot take.
#pragma once

#include "kernels/sm90/gemm/operands.cuh"
#include "kernels/sm90/moe/pipeline.cuh"

namespace ulpgate::kernels::moe::hopper {

inline constexpr u32 kLeastBf16Scale = 64;
inline constexpr u32 kBf16Scales = 127;

// The first of the thread's rows in the step. Its second is the next one.
// Stage 1 has the gate in m = 0 and the up rows in m = 1. In stage 2 the four rows are neighbours, so that a warp adds
// whole lines. Which quad gets which rows keeps the reads of each layout free of bank conflicts.
ULPGATE_DEVICE int first_own_row(bool is_down, bool is_shuffled, int thread) {
  const int quad = thread % 32 / 4;
  const int apart = is_shuffled ? 8 : 4;
  if (is_down) return thread / 32 * 32 + quad / 4 * 16 + quad % 2 * apart + quad / 2 % 2 * (12 - apart);
  return thread / 32 * 16 + quad / 2 % 2 * 2 + quad % 2 * apart + quad / 4 * (12 - apart);
}

// A thread's sums number j are four rows of one token. Tokens come in pairs, and a quad has eight of them.
ULPGATE_DEVICE int token_of(int j, int thread) { return j / 2 * 8 + thread % 4 * 2 + j % 2; }

template <int kCount>
ULPGATE_DEVICE float4 four_rows(const u32 (&sums)[2][kCount], int j) {
  const int at = j / 2 * 4 + j % 2;
  return {__uint_as_float(sums[0][at]), __uint_as_float(sums[0][at + 2]), __uint_as_float(sums[1][at]),
          __uint_as_float(sums[1][at + 2])};
}

// One MX block of each of the thread's rows, by 2m + r.
struct HalfStep {
  uint4 codes[4];
  u32 scales[4];
};

// Where a thread's blocks lie in a slot. The distances between its rows are the same in every thread.
class WeightReader {
 public:
  ULPGATE_DEVICE WeightReader(const Problem& p, bool is_down, int thread)
      : is_shuffled_(p.a.w1.is_shuffled), is_down_(is_down), blocks_(p.weights(is_down).blocks) {
    const u32 block = thread % 4;
    const u32 row = first_own_row(is_down, is_shuffled_, thread);
    const u32 linear = is_shuffled_ ? row / 16 * 2048 + block * 256 + row % 16 * 16 : row * 128 + block * 16;
    codes_ = linear ^ (linear >> 3 & 0x70);
    scales_ = scale_place(row, block);
    ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
      scale_steps_[i] = scale_place(i / 2 * (is_down ? 2 : kUpColumns) + i % 2, 0) - scale_place(0, 0);
    }
  }

  // Past the end of K the codes are zero and the scales are junk, so those read as `neutral`.
  // Codes that are not wanted are read from a constant place: a predicated read would keep its registers live.
  ULPGATE_DEVICE HalfStep read(const Pipeline& pipe, int slot, int half, bool wanted, bool is_inside,
                               u32 neutral) const {
    const u32 next_row = is_shuffled_ ? 0x10 : 0x90;
    const u32 next_pair = !is_down_ ? 0 : is_shuffled_ ? 0x20 : 0x120;
    const u32 next_half = is_shuffled_ ? 0x400 : 0x40;
    const u32 scales = pipe.scales(slot) + half * (is_shuffled_ ? 2 : 4);
    HalfStep step;
    ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
      const u32 box = pipe.codes(slot) + (is_down_ ? 0 : i / 2 * kCodeBytes / 2);
      const u32 codes = wanted ? box + codes_ : shared_address(pipe.head.chunks);
      step.scales[i] = read1_or(neutral, wanted && is_inside, scales + scale_steps_[i] + scales_);
      step.codes[i] = read16(codes ^ (i % 2 * next_row ^ i / 2 * next_pair ^ half * next_half));
    }
    return step;
  }

 private:
  ULPGATE_DEVICE u32 scale_place(u32 row, u32 block) const {
    if (is_shuffled_) return static_cast<u32>(shuffled_scale_offset(row, block, 1));
    return row * kPlainScalePitch + (row * blocks_ - plain_scale_lead(blocks_)) % 4 + plain_scale_lead(blocks_) + block;
  }

  bool is_shuffled_;
  bool is_down_;
  u32 blocks_;
  u32 codes_;
  u32 scales_;
  u32 scale_steps_[4];
};

// What turns a block's codes into operands, for scales from a window's least on.
template <Math kMath>
struct Unpacker;

template <>
struct Unpacker<Math::kBf16> {
  static constexpr int kSlices = 8;  // wgmmas along half a step
  static constexpr u32 kWindowScales = kBf16Scales;
  u32 factor;

  ULPGATE_DEVICE void set(u32 offset) { factor = offset * both_halves(0x80) + both_halves(0x4000); }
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

  ULPGATE_DEVICE void set(u32 offset) {
    low = __funnelshift_l(0, 0x03020100, offset);
    high = __funnelshift_l(0, 0x0C080604, offset);
  }
  // A negative code looks up 0, so this is 128 plus the positive ones less the negative ones.
  ULPGATE_DEVICE uint2 operands(const u32 (&codes)[4], int slice) const {
    const auto four = [&](u32 word, u32 flipped) {
      return 0x80808080 + permute(low, high, word) - permute(low, high, flipped);
    };
    const u32 flipped = codes[slice] ^ 0x88888888;
    return {four(codes[slice], flipped), four(codes[slice] >> 16, flipped >> 16)};
  }
};

// The multipliers' places in the two rings.
struct Rings {
  Cursor weights;
  Cursor tokens;

  // The last unit that they opened is theirs until they release it.
  ULPGATE_DEVICE int held(const Pipeline& pipe) const { return tokens.previous_slot(pipe.p.schedule.token_slots); }
  ULPGATE_DEVICE void release_unit(const Pipeline& pipe, bool wanted = true) const {
    arrive(barrier_at(pipe.head.tokens_empty, held(pipe)), wanted);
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
        reader_(pipe.p, item.is_down != 0, thread),
        window_(window),
        steps_(item.steps),
        first_blocks_left_(pipe.p.blocks(item.is_down != 0) - item.first_step * kStepBlocks),
        own_block_(thread % 4) {
    read_ahead(0, true, first_blocks_left_);
    unpack_batch(0);
  }

  // The item's next tile, after which its last unit is still held. `is_last` is false if another tile follows.
  // Each batch is unpacked while the one before it runs. None runs across the loop's end: ptxas would count its
  // operands as live in the whole kernel, run out of registers, and serialize every wgmma.
  ULPGATE_DEVICE void run(bool is_last, Sums& sums) {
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
      rings_.release_unit(pipe_, steps > 0);
    } while (steps > 0);
    pin_sums(sums);
  }

  // Whether one of the scales that the thread has read so far lies outside the window.
  ULPGATE_DEVICE bool has_strays() const { return highest_offset_ >= Unpacker<kMath>::kWindowScales; }

 private:
  static constexpr int kSlices = Unpacker<kMath>::kSlices;
  static constexpr int kBatch = kWidth <= 80 ? 2 : 1;  // slices between waits
  static constexpr int kReadSlice = kSlices - 2 * kBatch;

  ULPGATE_DEVICE void read_ahead(int half, bool wanted, int blocks_left) {
    const Cursor at = rings_.weights;
    if (half == 0) {
      const Barrier full = wanted ? barrier_at(pipe_.head.weights_full, at.slot()) : barrier_at(&pipe_.head.idle, 0);
      full.wait(wanted ? at.parity() : 1);
    }
    next_ = reader_.read(pipe_, at.slot(), half, wanted, own_block_ < blocks_left, window_);
  }

  // Slice 0 begins the half step that was read ahead.
  ULPGATE_DEVICE void unpack_batch(int first) {
    if (first == 0) {
      now_ = next_;
      ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
        rows_[i].set(now_.scales[i] - window_);
        highest_offset_ = max(highest_offset_, now_.scales[i] - window_);
      }
    }
    ULPGATE_UNROLL for (int i = 0; i < 2 * kBatch; ++i) {
      const auto of_row = [&](int row) {
        const uint4 c = now_.codes[row];
        return rows_[row].operands({c.x, c.y, c.z, c.w}, first + i / 2);
      };
      const uint2 upper = of_row(i % 2 * 2);
      const uint2 lower = of_row(i % 2 * 2 + 1);
      pin(operands_[i] = {upper.x, lower.x, upper.y, lower.y});
    }
  }

  ULPGATE_DEVICE void multiply_half(int half, bool has_next, int next_blocks_left, Sums& sums) {
    const bool opens_unit = half == 0 || kMath == Math::kBf16;
    if (opens_unit) open_unit();
    ULPGATE_UNROLL for (int first = 0; first < kSlices; first += kBatch) {
      wgmma_fence();
      ULPGATE_UNROLL for (int i = 0; i < 2 * kBatch; ++i) {
        const int bytes = ((opens_unit ? 0 : kSlices) + first + i / 2) * 32;
        multiply_add<kMath, kWidth>(sums[i % 2], operands_[i], descriptor(bytes));
      }
      wgmma_commit();
      if (first == 0 && half == 1) release_weights();
      if (first == kReadSlice) read_ahead(1 - half, has_next, next_blocks_left);
      wgmma_wait<1>();
      if (first == 0 && opens_unit) {
        if (half == 1) rings_.release_unit(pipe_);
        rings_.tokens.advance(pipe_.p.schedule.token_slots);
      }
      unpack_batch((first + kBatch) % kSlices);
    }
  }

  ULPGATE_DEVICE u64 descriptor(int bytes) const {
    return slab_descriptor<2048>(0) >> 32 << 32 | (unit_ + (bytes / 128 * 1024 + bytes % 128) / 16);
  }

  // cp.async writes through the generic proxy, and wgmma reads through the asynchronous one.
  ULPGATE_DEVICE void open_unit() {
    unit_ = static_cast<u32>(slab_descriptor<2048>(pipe_.unit(rings_.tokens.slot())));
    barrier_at(pipe_.head.tokens_full, rings_.tokens.slot()).wait(rings_.tokens.parity());
    publish_to_matrix_units();
  }

  ULPGATE_DEVICE void release_weights() {
    arrive(barrier_at(pipe_.head.weights_empty, rings_.weights.slot()));
    rings_.weights.advance(pipe_.p.schedule.weight_slots);
  }

  const Pipeline& pipe_;
  Rings& rings_;
  WeightReader reader_;
  u32 window_;
  int steps_;
  int first_blocks_left_;  // of K, at a tile's first step
  int own_block_;
  HalfStep now_;
  HalfStep next_;
  Unpacker<kMath> rows_[4];
  uint4 operands_[2 * kBatch];  // by slice, then m
  u32 unit_ = 0;                // the low half of its descriptor
  u32 highest_offset_ = 0;
};

}  // namespace ulpgate::kernels::moe::hopper
