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

inline u32* mail_statuses(void* state, const Schedule& schedule) {
  if (!schedule.may_split()) return nullptr;
  return reinterpret_cast<u32*>(static_cast<uint4*>(state) + 2 * schedule.blocks() * kMessages);
}

ULPGATE_DEVICE uint4* message(const DecodeProblem& p, u32 index) { return static_cast<uint4*>(p.state) + index; }

// By one thread, before the block's set-up ends.
ULPGATE_DEVICE void read_mail_status(const Context& c) {
  const u32 status = c.p.mail_statuses[blockIdx.x];
  c.header.mail_status = status;
  c.header.mail_tag = (status & kPhaseBit) != 0 ? 0x40000000 : 0x4000;
}

// By one warpgroup.
ULPGATE_DEVICE void prepare_mail_for_next_call(const Context& c) {
  const Stretch& stretch = c.header.stretch;
  const u32 used = (stretch.first.split > 0 ? 1 : 0) | (stretch.last.split == 0 && stretch.last.splits > 1 ? 2 : 0);
  const u32 status = c.header.mail_status;
  const u32 thread = 32 * c.warp + c.lane;
  if (thread == 0) c.p.mail_statuses[blockIdx.x] = (~status & kPhaseBit) | used;
  const u32 stale = status & ~used;
  const u32 end = (2 * blockIdx.x + 1 + (stale >> 1 & 1)) * kMessages;
#pragma unroll 1
  for (u32 i = (2 * blockIdx.x + 1 - (stale & 1)) * kMessages + thread; i < end; i += 128) *message(c.p, i) = {};
}

// Sends a value warp's pieces, under a power of two for each row.
ULPGATE_DEVICE void publish(const Context& c, const Item& item, const Piece (&pieces)[2][2], uint4 totals) {
  const u32 box = (2 * blockIdx.x + (item.split == 0 ? 1 : 0)) * kMessages;
  const u32 tag = c.header.mail_tag;
  uint4* to = message(c.p, box + c.warp * 128 + c.lane);
  u32 units[2];
  ULPGATE_UNROLL for (int h = 0; h < 2; ++h) {
    units[h] = unit_for_f16([&](int j) { return pieces[h][j / 8][j % 8]; });
  }
  ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
    const uint4 x = in_f16_units(units[i / 2], [&](int j) { return pieces[i / 2][i % 2][j]; });
    send(to + i * 32, {(x.x & ~kTagBits) | tag, x.y, x.z, x.w});
  }
  totals = finish_totals(totals);
  if (c.t() >= 2) return;
  send(message(c.p, box + kValueMessages + c.warp * 16 + c.t() * 8 + c.g()),
       c.t() == 0 ? uint4{tag, totals.x, totals.z, units[0]} : uint4{tag, totals.y, totals.w, units[1]});
}

// One lane's messages from up to four splits.
struct Delivery {
  uint4 values[4] = {};
  uint4 totals[4] = {};

  // Of splits `first`, `first` + `step` and so on. Those past the last are empty. The last two arguments are places in
  // a mailbox.
  ULPGATE_DEVICE void receive(const Context& c, const Item& item, int first, int step, u32 value_at, u32 total_at) {
    const u32 tag = c.header.mail_tag;
    const u32 team = 2 * kMessages * c.p.schedule.groups.divisor;
    const u32 first_box = 2 * kMessages * blockIdx.x + (first - item.split) * team;
    ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
      values[i].x = first + i * step < item.splits ? 0 : tag;
      totals[i] = {values[i].x, bits(kNoScore), 0, 0};
    }
    c.published().wait(0);  // polling any earlier slows the value warps
    for (u32 arrived = 0; any_lane(arrived == 0);) {
      ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
        const u32 box = first_box + i * step * team + (i == 0 && first == 0 ? kMessages : 0);
        if ((values[i].x & totals[i].x & tag) != 0) continue;
        values[i] = poll(message(c.p, box + value_at));
        totals[i] = poll(message(c.p, box + total_at));
      }
      arrived = tag;
      ULPGATE_UNROLL for (int i = 0; i < 4; ++i) arrived &= values[i].x & totals[i].x;
    }
  }

  // The `quads` that share a piece keep one reference.
  ULPGATE_DEVICE void add_to(MergedPiece& merged, int quads) const {
    float top = merged.reference;
    ULPGATE_UNROLL for (const uint4& total : totals) top = fmaxf(top, real(total.y));
    ULPGATE_UNROLL for (int mask = 4; mask < 32; mask *= 2) {
      if (mask < 4 * quads) top = fmaxf(top, lane_xor(top, mask));
    }
    merged.raise_to(top);
    ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
      merged.add({values[i].x & ~kTagBits, values[i].y, values[i].z, values[i].w},
                 {real(totals[i].y), real(totals[i].z), real(totals[i].w)});
    }
  }
};

// A unit is one quad's part of a piece, 256 to a group. From 1 to 8 quads read a unit from every split. The sequence's
// blocks share the units, each with two crews of 8 warps.
template <KvFormat kFormat>
ULPGATE_DEVICE void merge_item(const Context& c, const Item& item) {
  const int log_quads = 32 - __clz(min(item.splits - 1, 31) >> 2);
  const int quads = 1 << log_quads;
  const int member = c.g() & (quads - 1);
#pragma unroll 1
  for (int task = ((c.warp >> 3) * item.splits + item.split) * 8 + (c.warp & 7); task < 32 * quads;
       task += 16 * item.splits) {
    const u32 unit = (task * 8 + c.g()) >> log_quads;
    const u32 half = unit & 1;
    const u32 g = unit >> 1 & 7;
    const u32 pair = unit >> 4;  // of pieces
    const auto row = static_cast<int>(2 * g + pair % 2);
    const u32 dimension = dimension_of<kFormat>(pair / 2, half, c.t());
    u16* out = c.p.out + u64{static_cast<u32>(item.first_row + row)} * kValueDims + dimension;
    MergedPiece merged;
    int first = 0;
    do {
      Delivery delivery;
      delivery.receive(c, item, first + member, quads, (2 * pair + half) * 32 + g * 4 + c.t(),
                       kValueMessages + unit / 2);
      delivery.add_to(merged, quads);
      first += 4 * quads;
    } while (first < item.splits);
#pragma unroll 1
    for (int mask = 4; mask < 4 * quads; mask *= 2) {
      merged.weight_sum += lane_xor(merged.weight_sum, mask);
      ULPGATE_UNROLL for (float& value : merged.piece) value += lane_xor(value, mask);
    }
    if (member != 0 || row >= item.rows) continue;
    store_piece(out, merged.piece, Normalizer<kFormat>(merged.weight_sum, c.header.cache_scale));
    if (c.p.lse != nullptr && dimension == 0)
      c.p.lse[item.first_row + row] = log_sum_exp(merged.reference, merged.weight_sum);
  }
}

// A block has published all its splits before it waits here for any other block.
template <KvFormat kFormat>
ULPGATE_DEVICE void merge_splits(const Context& c) {
  c.header.stretch.for_each_end([&](const Item& item) {
    if (item.splits > 1) merge_item<kFormat>(c, item);
  });
}

}  // namespace ulpgate::kernels::sm90::attention::narrow
