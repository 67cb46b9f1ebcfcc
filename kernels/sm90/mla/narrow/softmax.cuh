// The softmax warps: they add the two halves of S, mask it, and write the weights. Sixteen lanes share two rows.
#pragma once

#include "kernels/sm90/mla/narrow/layout.cuh"
#include "kernels/sm90/mla/running_row.cuh"

namespace ulpgate::kernels::sm90::attention::narrow {

template <KvFormat kFormat>
ULPGATE_DEVICE void run_softmax(const Context& c) {
  using L = Layout<kFormat>;
  const float scale = kFormat == KvFormat::kFp8 ? 1 : static_cast<float>(score_scale<kFormat>(c.p));
  const int g = 2 * c.warp + (c.lane >> 4);
  const int in_chunk = c.lane >> 2 & 3;
  const u32 scores = pinned(c.base + L::kFirstSlot + g * L::kScoreRow + in_chunk * 64 + c.t() * 16);
  const u32 weights = pinned(c.base + L::kFirstSlot + L::kWeights + (in_chunk >> 1) * L::kWeightStep + g * 64 +
                             c.t() * 16 + (in_chunk & 1) * 8);
  RingPosition<L::kSlots> ring;
  c.for_each_item([&](const Item& item) {
    RunningRow even{visible_end(c.p.schedule, item, c.seat.group, 2 * g) - item.begin};
    RunningRow odd{visible_end(c.p.schedule, item, c.seat.group, 2 * g + 1) - item.begin};
    for (int left = item.end - item.begin; left > 0; left -= kTileTokens, ring.advance()) {
      const u32 slot = ring.slot * L::kSlot;
      c.scored()[ring.slot].wait(ring.parity);
      const uint4 x = read_shared(scores + slot);
      const uint4 y = read_shared(scores + slot + 8 * L::kScoreRow);
      const auto score = [&](int i) { return score_of(real(word(x, i)) + real(word(y, i)), scale); };
      float even_scores[]{score(0), score(1)};
      float odd_scores[]{score(2), score(3)};
      if (any_lane(even.needs_care(even_scores) || odd.needs_care(odd_scores))) {
        const auto token_of = [&](int i) { return 8 * c.t() + 4 * i + in_chunk; };
        even.mask_and_raise<16>(even_scores, token_of);
        odd.mask_and_raise<16>(odd_scores, token_of);
      }
      write_shared(weights + slot, uint2{even.weigh<kFormat>(even_scores, 0), odd.weigh<kFormat>(odd_scores, 0)});
      even.visible -= kTileTokens;
      odd.visible -= kTileTokens;
      if (left <= kTileTokens) {  // the value warps finish the sums, over t
        ULPGATE_UNROLL for (int mask = 4; mask < 16; mask *= 2) {
          even.sum += lane_xor(even.sum, mask);
          odd.sum += lane_xor(odd.sum, mask);
        }
      }
      if (in_chunk == 0) write_shared(scores + slot, totals_of(even, odd));
      release(c.weighted()[ring.slot]);
    }
  });
}

}  // namespace ulpgate::kernels::sm90::attention::narrow
