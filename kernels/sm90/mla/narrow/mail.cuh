// How the blocks that share a sequence swap their partial results through L2, and each merge a share of the output.
//
// A message is 16 bytes, sent and read as one atomic access, and it carries this call's tag. So there is no fence and
// no flag. Calls alternate between two tags. A mailbox that the last call used and this one does not is wiped, so no
// message ever outlives the next call. The blocks wait for one another, so the launch must be cooperative.
#pragma once

#include "kernels/sm90/mla/narrow/output.cuh"

namespace ulpgate::kernels::sm90::attention::narrow {

// A mailbox is [32 pieces][32 lanes] messages of 8 f16, then [16 pairs of pieces][8 g] of {tag, reference, weight sum,
// the f16 values' unit}. The state is two mailboxes for each block, then each block's status.
inline constexpr u32 kValueMessages = 32 * 32;
inline constexpr u32 kMessages = kValueMessages + 16 * 8;
static_assert(kMailBytesPerBlock == 2 * kMessages * sizeof(uint4) + sizeof(u32));

// The f16 values are below 2, which leaves the top bit of each exponent for the tag.
inline constexpr u32 kTagBits = 0x40004000;

// A block's status: bits 0 and 1 say which mailboxes the last call used, and bit 2 flips with every call.
inline constexpr u32 kPhaseBit = 4;

ULPGATE_DEVICE u32 tag_of(const Context& c) { return (c.header.mail_status & kPhaseBit) != 0 ? 0x40000000 : 0x4000; }
ULPGATE_DEVICE uint4* mailbox(const DecodeProblem& p, u32 slot) {
  return static_cast<uint4*>(p.state) + slot * kMessages;
}
ULPGATE_DEVICE u32* status_of_block(const DecodeProblem& p) {
  return reinterpret_cast<u32*>(mailbox(p, 2 * gridDim.x)) + blockIdx.x;
}

ULPGATE_DEVICE u32 slot_of(const Context& c, const Item& item, int split) {
  return partial_slot(c.p.schedule, c.seat.team - item.split, split, c.seat.group);
}

// By one warpgroup.
ULPGATE_DEVICE void prepare_mail_for_next_call(const Context& c) {
  const Stretch& stretch = c.header.stretch;
  const u32 used = (stretch.first.split > 0 ? 1 : 0) | (stretch.last.split == 0 && stretch.last.splits > 1 ? 2 : 0);
  const u32 status = c.header.mail_status;
  const int thread = 32 * c.warp + c.lane;
  if (thread == 0) *status_of_block(c.p) = (~status & kPhaseBit) | used;
  for (u32 box = 0; box < 2; ++box) {
    if (((status & ~used) >> box & 1) == 0) continue;
    for (u32 i = thread; i < kMessages; i += 128) mailbox(c.p, 2 * blockIdx.x + box)[i] = {};
  }
}

// Sends pieces `index` and `index` + 1, which are of the same rows, under a power of two for each quad.
ULPGATE_DEVICE void publish(const Context& c, uint4* box, int index, const Piece& low, const Piece& high) {
  float top = 0;
  ULPGATE_UNROLL for (int j = 0; j < 8; ++j) top = fmaxf(top, fmaxf(fabsf(low.values[j]), fabsf(high.values[j])));
  top = fmaxf(top, lane_xor(top, 1));
  top = fmaxf(top, lane_xor(top, 2));
  const u32 exponent = min(max((bits(top) + 0x2000) >> 23, 1U), 253U);  // with the carry, nothing rounds up to 2
  const float scale = real((254 - exponent) << 23);
  const u32 tag = tag_of(c);
  const auto message = [&](const Piece& piece) {
    const auto pair = [&](int j) { return to_f16x2(piece.values[j] * scale, piece.values[j + 1] * scale); };
    return uint4{(pair(0) & ~kTagBits) | tag, pair(2), pair(4), pair(6)};
  };
  send(box + index * 32 + c.lane, message(low));
  send(box + (index + 1) * 32 + c.lane, message(high));
  if (c.t() == 0)
    send(box + kValueMessages + index * 4 + c.g(), {tag, bits(low.reference), bits(low.weight_sum), exponent << 23});
}

// One lane's messages from up to four splits.
struct Delivery {
  uint4 values[4];
  uint4 totals[4];

  // Of splits `first`, `first` + `step` and so on. Those past the last count as arrived and empty.
  ULPGATE_DEVICE void receive(const Context& c, const Item& item, int first, int step, int index, int g) {
    const u32 tag = tag_of(c);
    const uint4* all = mailbox(c.p, 0);
    u32 boxes[4];
    ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
      boxes[i] = slot_of(c, item, first + i * step) * kMessages;
      values[i] = {first + i * step < item.splits ? 0 : tag, 0, 0, 0};
      totals[i] = {values[i].x, bits(kNoScore), 0, 0};
    }
    c.published().wait(0);  // polling any earlier slows the value warps
    for (u32 arrived = 0; any_lane(arrived == 0);) {
      ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
        if ((values[i].x & tag) == 0) values[i] = poll(all + (boxes[i] + index * 32 + g * 4 + c.t()));
        if ((totals[i].x & tag) == 0) totals[i] = poll(all + (boxes[i] + kValueMessages + (index >> 1) * 8 + g));
      }
      arrived = tag;
      ULPGATE_UNROLL for (int i = 0; i < 4; ++i) arrived &= values[i].x & totals[i].x;
    }
  }

  // The 2^`log_quads` quads that share a piece keep one reference.
  ULPGATE_DEVICE void add_to(Piece& piece, int log_quads) const {
    float top = piece.reference;
    ULPGATE_UNROLL for (const uint4& total : totals) top = fmaxf(top, real(total.y));
    ULPGATE_UNROLL for (int k = 0; k < 3; ++k) {
      if (k < log_quads) top = fmaxf(top, lane_xor(top, 4 << k));
    }
    const float keep = exp2_flushed(piece.reference - top);
    piece.reference = top;
    piece.weight_sum *= keep;
    ULPGATE_UNROLL for (float& value : piece.values) value *= keep;
    ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
      const float weight = exp2_flushed(real(totals[i].y) - top);
      const float factor = weight * real(totals[i].w);
      piece.weight_sum += weight * real(totals[i].z);
      ULPGATE_UNROLL for (int j = 0; j < 4; ++j) {
        const float2 pair = from_f16x2(j == 0 ? values[i].x & ~kTagBits : word(values[i], j));
        piece.values[2 * j] += factor * pair.x;
        piece.values[2 * j + 1] += factor * pair.y;
      }
    }
  }
};

// A unit is one quad's part of a piece, 256 to a group. From 1 to 8 quads read a unit from every split. The sequence's
// blocks share the units, each with two crews of 8 warps.
template <KvFormat kFormat>
ULPGATE_DEVICE void merge_item(const Context& c, const Item& item, int crew, float cache_scale) {
  const int log_quads = item.splits <= 4 ? 0 : item.splits <= 8 ? 1 : item.splits <= 16 ? 2 : 3;
  const int quads = 1 << log_quads;
  const int member = c.g() & (quads - 1);
  for (int task = (crew * item.splits + item.split) * 8 + c.warp; task < 32 * quads; task += 16 * item.splits) {
    const int unit = (task * 8 + c.g()) >> log_quads;
    const int index = (unit >> 4 << 1) | (unit & 1);
    const int g = unit >> 1 & 7;
    Piece piece{{}, kNoScore, 0};
    for (int first = 0; first < item.splits; first += 4 * quads) {
      Delivery delivery;
      delivery.receive(c, item, first + member, quads, index, g);
      delivery.add_to(piece, log_quads);
    }
#pragma unroll 1
    for (int k = 0; k < log_quads; ++k) {
      piece.weight_sum += lane_xor(piece.weight_sum, 4 << k);
      ULPGATE_UNROLL for (float& value : piece.values) value += lane_xor(value, 4 << k);
    }
    if (member == 0) store_piece<kFormat>(c.p, item, index, g, c.t(), piece, cache_scale);
  }
}

// Only a block's first and last items can be splits. It has published both before it waits here for any other block.
template <KvFormat kFormat>
ULPGATE_DEVICE void merge_splits(const Context& c, int crew, float cache_scale) {
  const Stretch& stretch = c.header.stretch;
#pragma unroll 1
  for (const Item* at = stretch.first.sequence == stretch.last.sequence ? &stretch.last : &stretch.first;;
       at = &stretch.last) {
    const Item item = *at;
    if (item.splits > 1) merge_item<kFormat>(c, item, crew, cache_scale);
    if (at == &stretch.last) return;
  }
}

}  // namespace ulpgate::kernels::sm90::attention::narrow
