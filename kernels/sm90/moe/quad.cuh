// Activations from bf16 to operands, 128 at a time.
//
// A multiplying lane takes whole MX blocks of weights, so that one scale serves 32 of them. wgmma number j of a unit
// therefore sums over elements 8j to 8j + 7 of four blocks, and the operands are stored in that order.
// In bf16 they are raised by 2^56, as in the GEMM. A block too large for that is stored as Inf, with its values apart.
#pragma once

#include "kernels/sm90/moe/problem.cuh"

namespace ulpgate::kernels::moe::hopper {

inline constexpr u32 kRaise = 56;
inline constexpr u32 kBf16Infinity = 0x7F80;

constexpr u32 factor_pair(u32 exponent_field) { return exponent_field * both_halves(0x80); }

ULPGATE_DEVICE uint4 mul8(uint4 v, u32 factors) {
  return {mul2(v.x, factors), mul2(v.y, factors), mul2(v.z, factors), mul2(v.w, factors)};
}

// Magnitudes below 8 to the e2m1 grid, still as bf16. Adding 96 times the binade leaves just e2m1's precision.
ULPGATE_DEVICE u32 round_to_e2m1(u32 pair) {
  pair = absmin2(pair, both_halves(0x40C0));
  const u32 binade = __vmaxu2(pair & both_halves(0x7F80), both_halves(0x3F80));
  return fma2(binade, both_halves(0xC2C0), fma2(binade, both_halves(0x42C0), pair));
}

// A tie ends in a zero bit, so making that bit odd, upward or downward, decides ties and nothing else.
ULPGATE_DEVICE uint4 break_ties(uint4 v, Ties ties) {
  const auto nudge = [&](u32 pair) {
    return (absmax2(pair, both_halves(1)) - (ties == Ties::kAway ? 0 : both_halves(1))) | both_halves(1);
  };
  return {nudge(v.x), nudge(v.y), nudge(v.z), nudge(v.w)};
}

// Stores a quad's lanes' parts one lane after the other. They pass through the quad's own unit row of shared memory,
// so that each store fills whole sectors. The whole warp calls it.
struct QuadWriter {
  u32 scratch;
  bool is_wanted;

  template <int kParts>
  ULPGATE_DEVICE void store(u8* to, const uint4 (&parts)[kParts]) const {
    const u32 lane = threadIdx.x % 4;
    const auto at = [&](u32 place) { return scratch + (place ^ place / 8 ^ threadIdx.x / 4 % 2 * 6) * 16; };
    __syncwarp();
    ULPGATE_UNROLL for (int i = 0; i < kParts; ++i) write16(at(lane * kParts + i), parts[i]);
    __syncwarp();
    ULPGATE_UNROLL for (int i = 0; i < kParts; ++i) {
      const uint4 part = read16(at(4 * i + lane));
      if (is_wanted) reinterpret_cast<uint4*>(to)[4 * i + lane] = part;
    }
    __syncwarp();
  }
};

// Four neighbouring lanes hold four MX blocks: lane j has elements 8j to 8j + 7 of each.
// A block's values are piece * 2^(scale - 127).
struct Quad {
  uint4 piece[4];
  u32 amax[4];  // as f32 bits, before rounding
  u32 scale[4];

  // The whole warp calls it.
  ULPGATE_DEVICE void round(const ActivationFormat& format) {
    ULPGATE_UNROLL for (int b = 0; b < 4; ++b) {
      amax[b] = max_of_neighbours<4>(bf16_amax(piece[b]));
      scale[b] = 127;
    }
    if (!format.is_mxfp4) return;
    ULPGATE_UNROLL for (int b = 0; b < 4; ++b) {
      scale[b] = format.rounding.scale_byte(amax[b]);
      piece[b] = mul8(piece[b], scale[b] == 255 ? both_halves(0x7FC0) : factor_pair(254 - scale[b]));
    }
    if (format.ties != Ties::kEven) {
      ULPGATE_UNROLL for (uint4& v : piece) v = break_ties(v, format.ties);
    }
    ULPGATE_UNROLL for (uint4& v : piece) {
      v = {round_to_e2m1(v.x), round_to_e2m1(v.y), round_to_e2m1(v.z), round_to_e2m1(v.w)};
    }
  }

  // Finite, and 2^70 or more.
  ULPGATE_DEVICE bool is_large(int b) const { return amax[b] - (197U << 23) < (255U - 197) << 23; }

  ULPGATE_DEVICE bool has_large() const { return is_large(0) || is_large(1) || is_large(2) || is_large(3); }

  // `offset` is that of the unit.
  ULPGATE_DEVICE void store_bf16(const Operands& to, u64 offset, bool is_mxfp4, QuadWriter writer) const {
    // MXFP4 reaches 2^128, so what is kept apart is halved.
#pragma unroll 1
    for (int pass = __any_sync(kAllLanes, has_large()) != 0 ? 0 : 1; pass < 2; ++pass) {
      uint4 v[4];
      ULPGATE_UNROLL for (int b = 0; b < 4; ++b) {
        constexpr u32 kMark = both_halves(kBf16Infinity);
        v[b] = mul8(piece[b], factor_pair(pass == 0 ? scale[b] - (is_mxfp4 ? 1 : 0) : min(scale[b] + kRaise, 254U)));
        if (pass == 1 && is_large(b)) v[b] = {kMark, kMark, kMark, kMark};
      }
      uint4 parts[4];  // unpacking pairs element i of each eight with element i + 4
      ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
        const auto pair = [&](uint4 w) {
          return permute(i < 2 ? w.x : w.y, i < 2 ? w.z : w.w, i % 2 == 0 ? 0x5410 : 0x7632);
        };
        parts[i] = {pair(v[0]), pair(v[1]), pair(v[2]), pair(v[3])};
      }
      writer.store((pass == 0 ? to.large : to.raised) + offset, parts);
    }
  }

  // The values in units of 2^(top_scale - 131), which puts scales from top_scale - 3 on whole numbers up to 96.
  // Returns the lane's sum of them.
  ULPGATE_DEVICE int store_s8(u8* to, u32 top_scale, QuadWriter writer) const {
    const auto bytes = [](u32 pair) {
      return permute(__float_as_uint(low_value(pair) + 0x1.8p23F), __float_as_uint(high_value(pair) + 0x1.8p23F), 0x40);
    };
    u32 low[4];
    u32 high[4];
    int sum = 0;
    ULPGATE_UNROLL for (int b = 0; b < 4; ++b) {
      const uint4 v = mul8(piece[b], amax[b] == 0 ? 0 : factor_pair(scale[b] + 131 - top_scale));
      low[b] = permute(bytes(v.x), bytes(v.y), 0x5410);
      high[b] = permute(bytes(v.z), bytes(v.w), 0x5410);
      sum = __dp4a(static_cast<int>(low[b]), 0x01010101, __dp4a(static_cast<int>(high[b]), 0x01010101, sum));
    }
    const uint4 parts[2] = {{low[0], low[1], low[2], low[3]}, {high[0], high[1], high[2], high[3]}};
    writer.store(to, parts);
    return sum;
  }

  // Where element `element` of block `block` lies in a row of bf16 operands.
  static constexpr u32 operand_index(u32 block, u32 element) {
    return block / 4 * 128 + element / 8 * 32 + element % 4 * 8 + block % 4 * 2 + element / 4 % 2;
  }
};

}  // namespace ulpgate::kernels::moe::hopper
