// The fallback that is right for everything, and far slower: one sum in f64, straight from global memory.
#pragma once

#include "kernels/sm90/moe/multiply.cuh"
#include "kernels/sm90/moe/quad.cuh"

namespace ulpgate::kernels::moe::hopper {

ULPGATE_DEVICE double two_to(int exponent) { return __hiloint2double((exponent + 1023) << 20, 0); }

// After the warp has met a scale that bf16 does not take: whether that spoiled its sums. A zero block under a small
// scale does not, and pruned weights are full of those. The thread's rows are `row`, the next, and two more `apart` on.
ULPGATE_DEVICE bool strays_matter(const Problem& p, const Item& item, u64 row, u32 apart) {
  const ExpertWeights& w = p.weights(item.is_down != 0);
  const int end = min((item.first_step + item.steps) * kStepBlocks, p.blocks(item.is_down != 0));
  bool matter = false;
#pragma unroll 1
  for (int block = item.first_step * kStepBlocks + thread_index() % 4; block < end && !matter; block += 4) {
#pragma unroll 1
    for (u32 i = 0; i < 4; ++i) {
      const u32 scale = w.scales[w.scale_offset(row + i / 2 * apart + i % 2, block)];
      if (scale - kLeastBf16Scale < kBf16Scales) continue;
      const uint4 codes = load16(w.codes + w.code_offset(row + i / 2 * apart + i % 2, block));
      matter |= scale >= kLeastBf16Scale || ((codes.x | codes.y | codes.z | codes.w) & 0x77777777) != 0;
    }
  }
  return __any_sync(kAllLanes, matter) != 0;
}

// Row `row` of the weights by row `source` of the operands, over `steps` steps or to the end of K.
ULPGATE_DEVICE float exact_sum(const Problem& p, bool is_down, u64 row, u32 source, int first_step, int steps) {
  const ExpertWeights& w = p.weights(is_down);
  const Operands& operands = is_down ? p.h : p.x;
  const int end = min((first_step + steps) * kStepBlocks, p.blocks(is_down));
  double sum = 0;
#pragma unroll 1
  for (int block = first_step * kStepBlocks; block < end; ++block) {
    const u64 first = u64{source} * operands.row_bytes / 2;
    const auto* values = reinterpret_cast<const u16*>(operands.raised) + first;
    const bool is_large = __ldcg(values + Quad::operand_index(block, 0)) == kBf16Infinity;
    if (is_large) values = reinterpret_cast<const u16*>(operands.large) + first;
    const auto* codes = reinterpret_cast<const u32*>(w.codes + w.code_offset(row, block));
    double part = 0;  // of twice the weights
#pragma unroll 1
    for (int word = 0; word < 4; ++word) {
      ULPGATE_UNROLL for (int i = 0; i < 8; ++i) {
        const u32 code = codes[word] >> 4 * i;
        const auto size = static_cast<int>(0xC8643210 >> 4 * (code & 7) & 15);
        const float value = low_value(__ldcg(values + Quad::operand_index(block, 8 * word + i)));
        part += static_cast<double>(value) * ((code & 8) != 0 ? -size : size);
      }
    }
    const int scale = w.scales[w.scale_offset(row, block)];
    const int raised_by = !is_large ? static_cast<int>(kRaise) : p.a.format.is_mxfp4 ? -1 : 0;
    sum += part * (scale == 255 ? __builtin_nan("") : two_to(scale - 128 - raised_by));
  }
  return static_cast<float>(sum);
}

}  // namespace ulpgate::kernels::moe::hopper
