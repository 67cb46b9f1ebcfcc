// The two warpgroups that multiply: an item's products at the right width and arithmetic, and what follows them.
#pragma once

#include "kernels/sm90/moe/intermediate.cuh"
#include "kernels/sm90/moe/terms.cuh"

namespace ulpgate::kernels::moe::hopper {

class ItemRun {
 public:
  ULPGATE_DEVICE ItemRun(const Pipeline& pipe, Rings& rings, int slot)
      : pipe_(pipe), rings_(rings), entry_(pipe.head.entries[slot]), slot_(slot) {}

  ULPGATE_DEVICE void run() {
    const Item& item = entry_.item;
    // Only s8 can meet a misfit, so any other item is judged at once.
    if (entry_.window == kNoWindow) judge(false);
    run_at_first_width(item.count);
    if (item.is_down != 0) {
      for (; spoiled_tiles_ != 0; spoiled_tiles_ &= spoiled_tiles_ - 1) {
        Terms(pipe_.p, entry_, multiplier_index()).sum_exactly(__ffs(spoiled_tiles_) - 1);
        __syncwarp();
      }
      return;
    }
    if (!misfit_) {
      const Intermediate h = intermediate();
      if (spoiled_tiles_ != 0) h.sum_exactly();
      __syncwarp();
      if (pipe_.p.schedule.splits == 1 || h.join_splits()) h.publish();
    }
    __syncwarp();
    rings_.release_tokens(pipe_);
  }

 private:
  ULPGATE_DEVICE Intermediate intermediate() const { return {pipe_, entry_, rings_.held.slot(), multiplier_index()}; }

  // Tells the streamer whether the item must run again.
  ULPGATE_DEVICE void judge(bool misfit) {
    const int thread = multiplier_index();
    misfit_ = misfit;
    if (thread == 0) entry_.misfit = misfit ? 1 : 0;
    __syncwarp();
    arrive(barrier_at(pipe_.head.judged, slot_), thread == 0);
  }

  // Each test may wait for cold code, and a jump table for its constants. So the usual widths come after few tests.
  ULPGATE_DEVICE void run_at_first_width(int count) {
    static_assert(kWidths == std::array{16, 32, 48, 80, 128, 144});
    if (count <= 16) return count <= 8 ? run_at_width<8>() : run_at_width<16>();
    if (count > 80) return count <= 128 ? run_at_width<128>() : run_at_width<144>();
    if (count <= 32) return run_at_width<32>();
    return count <= 48 ? run_at_width<48>() : run_at_width<80>();
  }

  // Stage 1 ends in a barrier, after which the last slot of tokens may be written.
  template <int kWidth>
  ULPGATE_DEVICE void run_at_width() {
    const Item& item = entry_.item;
    u32 sums[2][kWidth / 2];
    if (entry_.window != kNoWindow) {
      Product<Math::kS8, kWidth> product(pipe_, rings_, item, entry_.window, multiplier_index());
      product.run(true, false, sums);
      judge(Multipliers::any(intermediate().is_inside() && product.has_strays()));
      if (!misfit_) end_s8(sums);
      return;
    }
    Product<Math::kBf16, kWidth> product(pipe_, rings_, item, kLeastBf16Scale, multiplier_index());
    const int tiles = item.tiles;
    const bool is_down = item.is_down != 0;
    const bool may_keep = kWidth <= kWidestPaired && keeps_tokens(pipe_.p, item);
    const Cursor first_tokens = rings_.tokens;
    const Terms early(pipe_.p, entry_, multiplier_index());
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      const bool keeps = may_keep && tile + 1 < tiles;
      const float4 early_bias = kWidth <= 80 ? early.bias(tile) : float4{};
      product.run(tile + 1 == tiles, keeps, sums);
      const bool has_strays = __any_sync(kAllLanes, product.has_strays()) != 0;
      if (!is_down) {
        Multipliers::meet();
        end_up(sums, has_strays);
        return;
      }
      rings_.release_tokens(pipe_, !keeps);
      if (keeps) rings_.tokens = first_tokens;
      // Wide sums leave no registers to keep these in.
      const Terms terms = kWidth <= 80 ? early : Terms(pipe_.p, entry_, multiplier_index());
      if (!terms.put_sums(tile, sums, kWidth <= 80 ? early_bias : terms.bias(tile), has_strays))
        spoiled_tiles_ |= 1U << tile;
    }
  }

  template <int kCount>
  ULPGATE_DEVICE void end_s8(u32 (&sums)[2][kCount]) const {
    const Intermediate h = intermediate();
    if (!h.is_inside()) return;
    const float weight_unit = __int_as_float((entry_.window - 1) << 23);
    const float4 bias = h.bias();
    spend_sums(sums, multiplier_index(), [&](int group, int place, float4 v) {
      const u32 offset = entry_.target[8 * group + place];
      const auto exact = [&](float bits) {
        return static_cast<float>(static_cast<int>(__float_as_uint(bits) - offset));
      };
      h.stage(group, place, {exact(v.x), exact(v.y), exact(v.z), exact(v.w)},
              weight_unit * entry_.factor[8 * group + place], bias);
    });
  }

  template <int kCount>
  ULPGATE_DEVICE void end_up(u32 (&sums)[2][kCount], bool has_strays) {
    const Intermediate h = intermediate();
    if (!h.is_inside()) return;
    const int thread = multiplier_index();
    if (entry_.has_large != 0 || (has_strays && h.is_spoiled())) {
      spoiled_tiles_ = 1;
    } else if (pipe_.p.schedule.splits > 1) {
      float4* const first = h.partial(entry_.item.split, 0);
      const int count = entry_.item.count;
      spend_sums(sums, thread, [&](int group, int place, float4 v) {
        const int token = 8 * group + place;
        store_if(token < count, first + token * (pipe_.p.a.width / 2),
                 {v.x * kResultFactor, v.y * kResultFactor, v.z * kResultFactor, v.w * kResultFactor});
      });
    } else {
      const float4 bias = h.bias();
      spend_sums(sums, thread, [&](int group, int place, float4 v) { h.stage(group, place, v, kResultFactor, bias); });
    }
  }

  const Pipeline& pipe_;
  Rings& rings_;
  Entry& entry_;
  int slot_;
  bool misfit_ = false;
  u32 spoiled_tiles_ = 0;  // a bit for each tile that the warp must sum in f64
};

// Every branch here depends on what a whole warp shares, or ptxas would keep the rings out of uniform registers.
ULPGATE_DEVICE void run_multipliers(const Pipeline& pipe) {
  // A constant would be set before setmaxnreg, and so be held to the registers below 168, which the sums fill.
  const u32 zero = uniform(fresh_thread_index() / 1024);
  Rings rings{{zero}, {zero}, {zero}};
  for (Cursor entries{zero};; entries.advance(kEntries)) {
    barrier_at(pipe.head.ready, entries.slot()).wait(entries.parity());
    if (pipe.head.entries[entries.slot()].item.count == 0) return;
    ItemRun(pipe, rings, entries.slot()).run();
    __syncwarp();
    arrive(barrier_at(pipe.head.retired, entries.slot()));
  }
}

}  // namespace ulpgate::kernels::moe::hopper
