// The end of stage 1: from the sums of gate and up to h, as operands of stage 2.
// An MX block of h spans two warps, so h passes through the item's last slot of tokens, in which it fills one unit.
#pragma once

#include "kernels/common/moe/activation.cuh"
#include "kernels/sm90/moe/exact.cuh"
#include "kernels/sm90/moe/multiply.cuh"

namespace ulpgate::kernels::moe::hopper {

// Takes a thread's sums for one token at a time: x and y are the gate of its two columns, z and w their up.
class Intermediate {
 public:
  ULPGATE_DEVICE Intermediate(const Pipeline& pipe, const Entry& entry, int held_slot, int thread)
      : p_(pipe.p),
        entry_(entry),
        staged_(pipe.tokens(held_slot)),
        thread_(thread),
        column_(first_own_row(false, p_.a.w1.is_shuffled, thread)) {}

  // The whole warp calls it. The rows past the end of h belong to something else.
  ULPGATE_DEVICE bool is_inside() const { return uniform(entry_.item.tile * kUpColumns + column_) < p_.a.width; }

  ULPGATE_DEVICE float4 bias() const {
    if (p_.a.w1.bias == nullptr) return {0, 0, 0, 0};
    const float2 gate = *reinterpret_cast<const float2*>(p_.a.w1.bias + row(0));
    const float2 up = *reinterpret_cast<const float2*>(p_.a.w1.bias + row(1));
    return {gate.x, gate.y, up.x, up.y};
  }

  // For token number 8 * group + place. The sums are multiplied by `factor`, a power of two.
  ULPGATE_DEVICE void stage(int group, int place, float4 sums, float factor, float4 bias) const {
    const Activation& gate = p_.a.activation;
    write4(staged(place, column_ / 8) + column_ % 8 * 2 + group * 8 * kUnitRowBytes,
           to_bf16x2(activate(gate, fmaf(sums.x, factor, bias.x), fmaf(sums.z, factor, bias.z)),
                     activate(gate, fmaf(sums.y, factor, bias.y), fmaf(sums.w, factor, bias.w))));
  }

  ULPGATE_DEVICE bool is_spoiled() const { return strays_matter(p_, entry_.item, row(0), p_.a.w1.rows / 2); }

  ULPGATE_DEVICE float4* partial(int split, int token) const {
    const Item& item = entry_.item;
    return p_.partials + (split * p_.a.routing.pairs() + item.first + token) * (p_.a.width / 2) +
           (item.tile * kUpColumns + column_) / 2;
  }

  ULPGATE_DEVICE void sum_exactly() const {
    const Item& item = entry_.item;
    for (int token = thread_ % 4; token < item.count; token += 4) {
      float4 sums{};
#pragma unroll 1
      for (int i = 0; i < 4; ++i) {
        const float sum = exact_sum(p_, false, row(i / 2) + i % 2, entry_.source[token], item.first_step, item.steps);
        sums = {sums.y, sums.z, sums.w, sum};
      }
      if (p_.schedule.splits > 1) {
        *partial(item.split, token) = sums;
      } else {
        stage(0, token, sums, 1, bias());
      }
    }
  }

  // The split that ends last adds up all of them, in their order. Returns whether this is that one.
  ULPGATE_DEVICE bool join_splits() const {
    const Item& item = entry_.item;
    int* counter = p_.finished_splits + int64_t{item.chunk} * p_.schedule.up_tiles + item.tile;
    Multipliers::meet();
    if (!Multipliers::any(thread_ == 0 && count_and_read(counter) == p_.schedule.splits - 1)) return false;
    if (!is_inside()) return true;
    const float4 biases = bias();
#pragma unroll 2
    for (int token = thread_ % 4; token < item.count; token += 4) {
      float4 sums{0, 0, 0, 0};
      ULPGATE_UNROLL for (int split = 0; split < kMaxMoeSplits; ++split) {
        add(sums, split < p_.schedule.splits ? __ldcg(partial(split, token)) : float4{0, 0, 0, 0});
      }
      stage(0, token, sums, 1, biases);
    }
    return true;
  }

  // Rounds what was staged, stores it for stage 2, and counts the tile as finished.
  ULPGATE_DEVICE void publish() const {
    const Item& item = entry_.item;
    const int blocks = p_.blocks(true) - item.tile * 4;
    Multipliers::meet();
#pragma unroll 1
    for (int token = thread_ / 4; uniform(token) < item.count; token += kMultiplyThreads / 4) {
      Quad quad;
      ULPGATE_UNROLL for (int b = 0; b < 4; ++b) {
        const bool exists = b < blocks && token < item.count;
        quad.piece[b] = exists ? read16(staged(token, 4 * b + thread_ % 4)) : uint4{};
      }
      quad.round(p_.a.format);
      store(quad, token, blocks);
      __syncwarp();
    }
    Multipliers::meet();
    if (thread_ == kMultiplyThreads - 1) count_up(p_.finished_tiles + item.chunk);
  }

 private:
  ULPGATE_DEVICE u64 row(int box) const { return box_row(p_, entry_.item, entry_.item.tile, box) + column_; }

  // Eight values of a token. The swizzle suits both the writes and the reads.
  ULPGATE_DEVICE u32 staged(int token, int octet) const {
    return staged_ + token * kUnitRowBytes + (octet ^ (token & 6) ^ (token & 1) * 4) * 16;
  }

  ULPGATE_DEVICE void store(const Quad& quad, int token, int blocks) const {
    const Item& item = entry_.item;
    const u64 offset = u64{p_.h.row_bytes} * (item.first + token) + item.tile * kUnitRowBytes;
    quad.store_bf16(p_.h, offset, p_.a.format.is_mxfp4, {staged_ + token * kUnitRowBytes, token < item.count});
    if (token >= item.count) return;
    if (quad.has_large()) atomicOr(p_.finished_tiles + item.chunk, kLargeFlag);
    if (p_.a.exposed_h != nullptr) expose(quad, p_.list.sorted[item.first + token].pair, blocks);
  }

  ULPGATE_DEVICE void expose(const Quad& quad, int64_t pair, int blocks) const {
    ULPGATE_UNROLL for (int b = 0; b < 4; ++b) {
      if (b >= blocks) break;
      const int64_t block = pair * p_.blocks(true) + entry_.item.tile * 4 + b;
      if (p_.a.format.is_mxfp4) {
        reinterpret_cast<u32*>(p_.a.exposed_h)[block * 4 + thread_ % 4] = encode_fp4(quad.piece[b], 1);
        if (thread_ % 4 == 0) p_.a.exposed_scales[block] = static_cast<u8>(quad.scale[b]);
      } else {
        reinterpret_cast<uint4*>(p_.a.exposed_h)[block * 4 + thread_ % 4] = quad.piece[b];
      }
    }
  }

  const Problem& p_;
  const Entry& entry_;
  u32 staged_;
  int thread_;
  int column_;  // in the tile
};

}  // namespace ulpgate::kernels::moe::hopper
