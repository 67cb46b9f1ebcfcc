// The softmax warps: they add the two halves of S, mask it, and write the weights. Sixteen lanes share two rows.
#pragma once

#include "kernels/sm90/mla/narrow/layout.cuh"
#include "kernels/sm90/mla/running_row.cuh"

namespace ulpgate::kernels::sm90::attention::narrow {

template <KvFormat kFormat>
ULPGATE_DEVICE void run_softmax(const Context& c) {
  using L = Layout<kFormat>;
  const float scale = static_cast<float>(score_scale<kFormat>(c.p, false));
  const int g = 2 * c.warp + (c.lane >> 4);
  const int strip = c.lane >> 2 & 3;
  const u32 first_slot = kBase + L::kFirstSlot;
  const u32 scores = kept(first_slot + L::scores_of(g, strip, c.t()));
  const u32 weights = kept(first_slot + L::weights_of(g, c.t()) + (strip >> 1) * L::kWeightStep + (strip & 1) * 8);
  Tile<kFormat> tile;
  c.for_each_item([&](const Item& item) {
    RunningRow even{visible_end(c.p.schedule, item, c.seat.group, 2 * g) - item.begin};
    RunningRow odd{visible_end(c.p.schedule, item, c.seat.group, 2 * g + 1) - item.begin};
    const int tokens = item.end - item.begin;
    for (int left = tokens; left > 0; left -= kTileTokens, tile = tile.next()) {
      const u32 slot = tile.slot;
      tile.await(L::kScored);
      const uint4 x = read_shared(scores + slot);
      const uint4 y = read_shared(scores + slot + L::kScoreHalf);
      const auto score = [&](int i) {
        const float sum = real(word(x, i)) + real(word(y, i));
        return kFormat == KvFormat::kFp8 ? sum : score_of(sum, scale);  // fp8's halves are scaled
      };
      float even_scores[]{score(0), score(1)};
      float odd_scores[]{score(2), score(3)};
      u32 moved = 0;
      __syncwarp();  // before anything overwrites the scores
      if (any_lane(needs_care(even, even_scores, odd, odd_scores))) {
        const auto token_of = [&](int i) { return static_cast<int>(L::token_of(strip, 2 * c.t() + i)); };
        const uint2 factors{bits(even.mask_and_raise<16>(even_scores, token_of)),
                            bits(odd.mask_and_raise<16>(odd_scores, token_of))};
        if (strip == 0) write_shared((weights + slot) ^ L::kToFactors, factors);
        if (strip == 0 && left != tokens) moved = kMovedBit;
      }
      write_shared(weights + slot,
                   uint2{even.weigh<kFormat>(even_scores, 0) | moved, odd.weigh<kFormat>(odd_scores, 0)});
      even.visible -= kTileTokens;
      odd.visible -= kTileTokens;
      if (left <= kTileTokens) write_shared(scores + slot + L::kScoreHalf, totals_of(even, odd));
      tile.announce(L::kWeighted);
    }
  });
}

}  // namespace ulpgate::kernels::sm90::attention::narrow
