// Loads both operands straight into the layout of the matrix instructions, and multiplies them.
//
// In a step, lane l holds MX block l / 16 of row l % 16 of each fragment. Weights are the instruction's A, so that a
// lane's four sums are neighbours in C. What lies past an edge is not read: it becomes zero codes with scale byte 0.
#pragma once

#include <type_traits>

#include "kernels/gfx950/gemm/problem.hpp"
#include "kernels/gfx950/isa/matrix.hpp"
#include "kernels/gfx950/isa/memory.hpp"
#include "kernels/gfx950/mx_block.hpp"

namespace ulpgate::kernels::gfx950 {

// Buffer's loads for any length and alignment. Global loads need none, unlike buffer loads.
class LongBuffer {
 public:
  static constexpr u64 kOutside = u64{1} << 63;

  ULPGATE_DEVICE LongBuffer(const u8* base, u64 bytes) : base_(base), bytes_(bytes) {}

  template <class Item>
  ULPGATE_DEVICE Item load(u64 offset) const {
    Item item{};
    if (offset < bytes_) __builtin_memcpy(&item, base_ + offset, sizeof item);
    return item;
  }

 private:
  const u8* base_;
  u64 bytes_;
};

// A lane's view of some fragments of one tensor, from which it takes one item a step.
template <class Memory>
class Cursor {
 public:
  using Offset = std::remove_const_t<decltype(Memory::kOutside)>;

  ULPGATE_DEVICE Cursor(const u8* base, Offset bytes, Offset of_lane, Offset fragment_stride)
      : memory_(base, bytes), of_lane_(of_lane), fragment_stride_(fragment_stride) {}

  // Rows past the last lie outside the memory, so only K needs a test.
  ULPGATE_DEVICE Offset at(Offset of_step, bool is_inside) const {
    return is_inside ? of_lane_ + of_step : Memory::kOutside;
  }

  template <class Item>
  ULPGATE_DEVICE Item load(Offset at, u32 fragment) const {
    return memory_.template load<Item>(at + fragment * fragment_stride_);
  }

 private:
  Memory memory_;
  Offset of_lane_;
  Offset fragment_stride_;
};

// Up to `most` rows from `first` on, of a plain tensor with `block_bytes` for each MX block.
template <class Memory>
ULPGATE_DEVICE Cursor<Memory> plain_rows(const u8* tensor, u64 stride, u32 blocks, u32 block_bytes, u32 first,
                                         u32 rows) {
  using Offset = typename Cursor<Memory>::Offset;
  const auto short_stride = static_cast<Offset>(stride);
  return {tensor + first * stride, rows == 0 ? 0 : (rows - 1) * short_stride + Offset{blocks} * block_bytes,
          lane_index() % 16 * short_stride + lane_index() / 16 * block_bytes, kFragmentSide * short_stride};
}

// How many of the `most` rows from `first` on there are.
ULPGATE_DEVICE u32 rows_left(u32 total, u32 first, int most) {
  return max(min(static_cast<int>(total - first), most), 0);
}

template <GemmVariant kVariant>
using Operand = std::conditional_t<kVariant == GemmVariant::kA16w4, Bf16Block, Fp4Block>;

template <GemmVariant kVariant, u32 kFragments, class Memory = Buffer>
class Activations {
 public:
  static constexpr bool kHasCodes = kVariant == GemmVariant::kA4w4;
  using Stored = std::conditional_t<kHasCodes, Fp4Block, Bf16Block>;
  struct Step {
    Stored fragments[kFragments];
  };

  ULPGATE_DEVICE Activations(const GemmProblem& p, u32 first_token)
      : values_(plain_rows<Memory>(p.a, p.a_stride_bytes, p.blocks, kBlockBytes, first_token, tokens(p, first_token))),
        scales_(plain_rows<Memory>(p.a_scale, p.blocks, p.blocks, 1, first_token, tokens(p, first_token))) {}

  ULPGATE_DEVICE Step load(u32 step, bool is_inside) const {
    const Offset values = values_.at(Offset{step} * kStepBlocks * kBlockBytes, is_inside);
    Step loaded;
    ULPGATE_UNROLL for (u32 i = 0; i < kFragments; ++i) {
      if constexpr (kHasCodes) {
        loaded.fragments[i] = {values_.template load<u32x4>(values, i),
                               scales_.template load<u8>(scales_.at(step * kStepBlocks, is_inside), i)};
      } else {
        ULPGATE_UNROLL for (u32 octet = 0; octet < 4; ++octet) {
          loaded.fragments[i].octets[octet] = values_.template load<u32x4>(values + 16 * octet, i);
        }
      }
    }
    return loaded;
  }

  ULPGATE_DEVICE static Operand<kVariant> operand(const GemmProblem& p, const Stored& stored) {
    if constexpr (std::is_same_v<Stored, Operand<kVariant>>) {
      return stored;
    } else {
      return quantize(stored, p.rounding);
    }
  }

 private:
  using Offset = typename Cursor<Memory>::Offset;
  static constexpr u32 kBlockBytes = kHasCodes ? 16 : 64;

  ULPGATE_DEVICE static u32 tokens(const GemmProblem& p, u32 first) {
    return rows_left(p.m, first, kFragments * kFragmentSide);
  }

  Cursor<Memory> values_;
  Cursor<Memory> scales_;
};

// Shuffled weights are read in place: a fragment's step is 1 KiB in the order of the lanes. Its scales are one byte of
// each lane's word in a tile of scale_e8m0, and the next fragment's are the next byte.
template <GemmVariant kVariant, u32 kFragments, class Memory = Buffer>
class Weights {
 public:
  static constexpr bool kIsShuffled = kVariant == GemmVariant::kPreshuffled;
  static constexpr u32 kScalesAtOnce = kIsShuffled && kFragments > 1 ? 2 : 1;
  static_assert(kFragments % kScalesAtOnce == 0);
  struct Step {
    u32x4 codes[kFragments];
    u32 scales[kFragments / kScalesAtOnce];
  };

  // `first_row` is a multiple of 16 * kScalesAtOnce.
  ULPGATE_DEVICE Weights(const GemmProblem& p, u32 first_row)
      : codes_(find_codes(p, first_row)), scales_(find_scales(p, first_row)) {}

  ULPGATE_DEVICE Step load(u32 step, bool is_inside) const {
    using Scales = std::conditional_t<kScalesAtOnce == 2, u16, u8>;
    const Offset codes = codes_.at(Offset{step} * (kIsShuffled ? 1024 : 64), is_inside);
    const Offset scales =
        scales_.at(kIsShuffled ? Offset{step} / 2 * 256 + step % 2 * 2 : step * kStepBlocks, is_inside);
    Step loaded;
    ULPGATE_UNROLL for (u32 i = 0; i < kFragments; ++i) {
      if (i % kScalesAtOnce == 0)
        loaded.scales[i / kScalesAtOnce] = scales_.template load<Scales>(scales, i / kScalesAtOnce);
      loaded.codes[i] = codes_.template load<u32x4>(codes, i);
    }
    return loaded;
  }

  ULPGATE_DEVICE static Operand<kVariant> operand(const Step& step, u32 fragment) {
    const Fp4Block stored{step.codes[fragment], step.scales[fragment / kScalesAtOnce]};
    if constexpr (kVariant == GemmVariant::kA16w4) {
      return widen(stored);
    } else {
      return stored;
    }
  }

  // `b` is the operand of fragment number kFragment.
  template <u32 kFragment>
  ULPGATE_DEVICE static void multiply(const Operand<kVariant>& b, const Operand<kVariant>& a, f32x4& sums) {
    if constexpr (kVariant == GemmVariant::kA16w4) {
      // The order of K is free, so each instruction takes one octet of every lane's block.
      ULPGATE_UNROLL for (u32 i = 0; i < 4; ++i) sums = mfma_bf16(b.octets[i], a.octets[i], sums);
    } else {
      sums = mfma_fp4<kFragment % kScalesAtOnce, 0>(b.codes, b.scale, a.codes, a.scale, sums);
    }
  }

 private:
  using Offset = typename Cursor<Memory>::Offset;

  ULPGATE_DEVICE static Cursor<Memory> find_codes(const GemmProblem& p, u32 first_row) {
    const u32 rows = rows_left(p.n, first_row, kFragments * kFragmentSide);
    const Offset row_bytes = Offset{p.blocks} * 16;
    if (!kIsShuffled) return plain_rows<Memory>(p.b, row_bytes, p.blocks, 16, first_row, rows);
    return {p.b + u64{first_row} * row_bytes, rows * row_bytes, lane_index() * 16, kFragmentSide * row_bytes};
  }

  // Padding may be loaded for rows past n. It reaches only their sums, which are not stored.
  ULPGATE_DEVICE static Cursor<Memory> find_scales(const GemmProblem& p, u32 first_row) {
    const u32 rows = rows_left(p.n, first_row, kFragments * kFragmentSide);
    if (!kIsShuffled) return plain_rows<Memory>(p.b_scale, p.blocks, p.blocks, 1, first_row, rows);
    const Offset of_32_rows = Offset{ceil_div(p.blocks, 8U)} * 256;
    return {p.b_scale + u64{first_row / 32} * of_32_rows, ceil_div(rows, 32U) * of_32_rows,
            lane_index() * 4 + first_row / 16 % 2, of_32_rows};
  }

  Cursor<Memory> codes_;
  Cursor<Memory> scales_;
};

// Calls use(loaded, parity) for each of the steps `first`, `first + stride` and so on below `end`, with the loads of
// the next step in flight. There are two sets of registers, since a copy from one to the other would wait.
template <class A, class B, class Use>
ULPGATE_DEVICE void for_each_step(const GemmProblem& p, const A& a, const B& b, u32 first, u32 stride, u32 end,
                                  Use use) {
  const u32 end_block = min(end * kStepBlocks, p.blocks);
  struct Loaded {
    typename A::Step a;
    typename B::Step b;
  };
  const auto load = [&](u32 step) {
    const bool is_inside = step * kStepBlocks + lane_index() / 16 < end_block;
    const Loaded loaded{a.load(step, is_inside), b.load(step, is_inside)};
    pin_loads();
    return loaded;
  };
  Loaded even = load(first);
  u32 step = first;
  for (; step + stride < end; step += 2 * stride) {
    const Loaded odd = load(step + stride);
    use(even.a, even.b, 0);
    even = load(step + 2 * stride);
    use(odd.a, odd.b, 1);
  }
  if (step < end) use(even.a, even.b, 0);
}

}  // namespace ulpgate::kernels::gfx950
