// One GEMM as the device sees it, and a workgroup's part of it.
#pragma once

#include <bit>

#include "kernels/common/mx_format.hpp"
#include "kernels/gfx950/chip.hpp"
#include "kernels/gfx950/gemm/planner.hpp"
#include "kernels/gfx950/isa/base.hpp"

namespace ulpgate::kernels::gfx950 {

// A grid's axis holds under 2^32 threads, so long grids wrap into the second.
inline constexpr u32 kGridWidth = 1 << 20;

// x / divisor for x below 2^31, in three scalar instructions and with no branch.
struct ShortDivider {
  u32 shift;
  u32 factor;

  explicit ShortDivider(u32 divisor)
      : shift(31 + std::bit_width(divisor - 1)), factor(static_cast<u32>(ceil_div<u64>(u64{1} << shift, divisor))) {}
  ULPGATE_DEVICE u32 quotient(u32 x) const { return static_cast<u32>(u64{x} * factor >> shift); }
};

// m, n and 32 * blocks are each below 2^31.
struct GemmProblem {
  const u8* a;
  const u8* a_scale;
  const u8* b;
  const u8* b_scale;
  u64 a_stride_bytes;
  u32 m;
  u32 n;
  u32 blocks;  // MX blocks in a row
  u32 workgroups;
  // Neighbouring workgroups walk the inner axis. It is that of the smaller operand, which every XCD then reads whole.
  u32 tokens_are_inner;
  u32 inner_tiles;
  ShortDivider by_inner_tiles;
  ShortDivider by_tiles;
  u32 tiles;
  u32 splits;
  u32 split_steps;
  ScaleRounding rounding;
  u8* c;
  u64 c_stride_bytes;
  u32 c_is_f32;
  u32 c_takes_quads;  // four neighbouring columns are whole, and aligned for one store
  u8* partial_sums;
  u32* arrivals;
};

ULPGATE_DEVICE u32 workgroup_index() { return blockIdx.y * kGridWidth + blockIdx.x; }

// It also fetches all that the first loads need at once. clang would wait for the arguments three times in a row.
ULPGATE_DEVICE bool has_work(const GemmProblem& p) {
#ifdef __HIP_DEVICE_COMPILE__
  asm volatile("" ::"s"(p.a), "s"(p.b), "s"(p.b_scale), "s"(p.a_stride_bytes), "s"(p.m), "s"(p.n), "s"(p.blocks),
               "s"(p.workgroups), "s"(p.tokens_are_inner), "s"(p.inner_tiles), "s"(p.by_inner_tiles.factor),
               "s"(p.by_tiles.factor), "s"(p.tiles), "s"(p.split_steps), "s"(p.rounding.carry));
#endif
  return workgroup_index() < p.workgroups;
}

struct GemmTile {
  u32 index;
  u32 split;
  u32 first_token;
  u32 first_row;

  ULPGATE_DEVICE GemmTile(const GemmProblem& p, u32 tokens, u32 rows) {
    const u32 work = grouped_by_xcd(workgroup_index(), p.workgroups);
    split = p.by_tiles.quotient(work);
    index = work - split * p.tiles;
    const u32 outer = p.by_inner_tiles.quotient(index);
    const u32 inner = index - outer * p.inner_tiles;
    first_token = tokens * (p.tokens_are_inner != 0 ? inner : outer);
    first_row = rows * (p.tokens_are_inner != 0 ? outer : inner);
  }
};

}  // namespace ulpgate::kernels::gfx950
