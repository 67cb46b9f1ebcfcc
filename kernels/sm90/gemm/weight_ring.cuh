// One warp's 16 rows of weights on their way in: a ring of chunks (128 of K) in shared memory that is the warp's own.
// Lane (r, t) = (lane / 4, lane % 4) ends up with all of MX block t of a chunk, for rows 2r and 2r + 1.
#pragma once

#include "kernels/sm90/gemm/operands.cuh"

namespace ulpgate::kernels::sm90 {

struct WeightSlot {
  uint4 codes[2][32];  // by row of the pair, then by lane with a swizzle
  uint2 scale_words[32];
};

struct WeightChunk {
  uint4 first_row;
  uint4 second_row;
  u32 factors;
};

template <GemmVariant kVariant, u32 kDepth>
class WeightRing {
 public:
  // It serves the chunks from `first_chunk` up to `end_chunk`, which is excluded.
  ULPGATE_DEVICE WeightRing(const Problem& p, WeightSlot* slots, u32 first_row, u32 first_chunk, u32 end_chunk)
      : slots_(slots), end_block_(min(end_chunk * 4, p.blocks)) {
    const u32 lane = threadIdx.x % 32;
    ULPGATE_UNROLL for (u32 i = 0; i < 2; ++i) {
      // Shuffled codes are copied in their own order, 512 bytes at a time. Plain ones are copied by their reader.
      const u32 row = kShuffled ? lane % 16 : lane / 4 * 2 + i;
      copied_block_[i] = kShuffled ? lane / 16 + 2 * i : lane % 4;
      codes_from_[i] = weight_codes<kVariant>(p, clamped_row<kVariant>(p, first_row, row), copied_block_[i]);
      codes_to_[i] = shared_address(slots) + place(row, copied_block_[i]);

      // Scales come in the aligned words that hold them, and `selector_` picks the bytes out.
      const u8* scale = weight_scale<kVariant>(p, clamped_row<kVariant>(p, first_row, lane / 4 * 2 + i), lane % 4);
      scale_byte_[i] = reinterpret_cast<uintptr_t>(scale) % 4;
      scales_from_[i] = scale - scale_byte_[i];
    }
    selector_ = scale_byte_[0] | (4 + scale_byte_[1]) << 8;
  }

  // Starts to copy a chunk, if it is one of ours. The slot's last chunk must have been taken.
  ULPGATE_DEVICE void request(u32 chunk) const {
    const int blocks_left = static_cast<int>(end_block_ - chunk * 4);
    if (blocks_left > 0) {
      const u32 slot = chunk % kDepth * sizeof(WeightSlot);
      const u32 scales_to = shared_address(&slots_->scale_words[threadIdx.x % 32]) + slot;
      if constexpr (kShuffled) copy_async<8>(scales_to, scales_from_[0] + chunk / 2 * 256);
      ULPGATE_UNROLL for (u32 i = 0; i < 2; ++i) {
        const bool is_inside = static_cast<int>(copied_block_[i]) < blocks_left;
        // The word is read only up to our byte, which may be the tensor's last.
        if (!kShuffled) copy_async<4>(scales_to + 4 * i, scales_from_[i] + chunk * 4, is_inside ? scale_byte_[i] + 1 : 0);
        const u8* from = kShuffled ? codes_from_[0] + u64{chunk} * 1024 + 512 * i : codes_from_[i] + chunk * 64;
        copy_async<16>(codes_to_[i] + slot, from, is_inside ? 16 : 0);
      }
    }
    commit_copies();
  }

  // Waits for a chunk. Exactly kDepth - 2 later ones must have been requested.
  ULPGATE_DEVICE WeightChunk take(u32 chunk) const {
    wait_for_copies<kDepth - 2>();
    __syncwarp();
    const u32 lane = threadIdx.x % 32;
    const WeightSlot& slot = slots_[chunk % kDepth];
    const auto codes = [&](u32 i) {
      return *reinterpret_cast<const uint4*>(reinterpret_cast<const u8*>(&slot) + place(lane / 4 * 2 + i, lane % 4));
    };
    const uint4 first = codes(0);
    const uint4 second = codes(1);
    const uint2 words = slot.scale_words[lane];
    const u32 scales = permute(words.x, words.y, selector_ + (kShuffled ? chunk % 2 * 0x202 : 0)) & 0x00FF00FF;
    u32 factors = weight_factors(scales);
    if (__builtin_expect(__any_sync(kAllLanes, has_infinite_factor(factors)), 0)) {
      // Past the end of K the codes are zero, and the scales are padding that may hold anything.
      const bool is_inside = chunk * 4 + lane % 4 < end_block_;
      factors = spare_zero_blocks(factors, is_inside ? scales : 0, first.x | first.y | first.z | first.w,
                                  second.x | second.y | second.z | second.w);
    }
    return {first, second, factors};
  }

 private:
  static constexpr bool kShuffled = kVariant == kPreshuffled;

  // The byte offset in a slot. The swizzle keeps both orders of copying, and the reads, free of bank conflicts.
  static ULPGATE_DEVICE u32 place(u32 row, u32 block) { return row % 2 * 512 + row / 2 * 64 + (block ^ (row % 2 + row / 4 % 2 * 2)) * 16; }

  WeightSlot* slots_;
  u32 end_block_;
  const u8* codes_from_[2];
  u32 codes_to_[2];
  u32 copied_block_[2];
  const u8* scales_from_[2];
  u32 scale_byte_[2];
  u32 selector_;
};

}  // namespace ulpgate::kernels::sm90
