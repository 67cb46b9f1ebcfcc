// The layer's first kernel. The first few workgroups sort; the rest quantize x and clear the sums.
#pragma once

#include "kernels/common/moe/chunks.cuh"
#include "kernels/gfx950/moe/problem.hpp"

namespace ulpgate::kernels::moe::cdna {

// The conversion rounds ties to even. A bf16 has 16 spare bits as an f32, and the last of them decides ties alone.
ULPGATE_DEVICE float break_tie(float value, Ties ties) {
  const auto bits = bits_as<u32>(value);
  if (ties == Ties::kEven || (bits << 1) == 0) return value;
  return bits_as<float>(ties == Ties::kAway ? bits + 1 : bits - 1);
}

// Stores eight bf16 as part `octet` of an MX block whose largest magnitude is `amax`.
ULPGATE_DEVICE void store_quantized(const ActivationRows& to, int64_t block, int octet, u32x4 values, u32 amax,
                                    const ActivationFormat& format) {
  const u32 scale = format.rounding.scale_byte(amax);
  reinterpret_cast<u32*>(to.values)[block * 4 + octet] =
      narrow_to_fp4([&](int i) { return break_tie(bf16_value(values, i), format.ties); }, scale);
  if (octet == 0) to.scales[block] = static_cast<u8>(scale);
}

ULPGATE_DEVICE u32 amax_of(u32x4 values) {
  return amax_bits<8>([&](int i) { return bf16_value(values, i); });
}

constexpr int64_t octets_of_x(const MoeArguments& a) { return int64_t{a.routing.tokens} * (a.hidden / 8); }

static __global__ void __launch_bounds__(kListThreads) prologue(const Problem p) {
  if (block_index() < p.list.sorters) {
    list_chunks(p.a, p.list);
    return;
  }
  const int64_t octet = int64_t{block_index() - p.list.sorters} * kListThreads + thread_index();
  const bool exists = octet < octets_of_x(p.a);
  if (p.a.format.is_mxfp4) {
    const u32x4 values = exists ? reinterpret_cast<const u32x4*>(p.a.x)[octet] : u32x4{};
    const u32 amax = max_of_neighbours<4>(amax_of(values));
    if (exists) store_quantized(p.x, octet / 4, thread_index() % 4, values, amax, p.a.format);
  }
  if (exists && !p.config.reduces) reinterpret_cast<u32x8*>(p.sums)[octet] = u32x8{};
}

}  // namespace ulpgate::kernels::moe::cdna
