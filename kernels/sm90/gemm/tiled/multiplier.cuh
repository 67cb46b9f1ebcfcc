// A warp that unpacks 16 rows of weights in registers, and multiplies them by its team's chunks of activations.
// Lane t of a quad holds all of MX block t of a chunk, in both operands.
// The time goes by the count of instructions, so the loop holds as little else as it can.
#pragma once

#include "kernels/sm90/gemm/output.cuh"
#include "kernels/sm90/gemm/tiled/layout.cuh"

namespace ulpgate::kernels::sm90 {

// A lane's MX block of both its rows, for one chunk at a time.
template <GemmVariant kVariant, class Copied>
class LaneWeights {
 public:
  // `tile` counts within the block. `chunk`, here and below, counts along all of K.
  ULPGATE_DEVICE LaneWeights(const Problem& p, u32 tile, u32 row)
      : p_(p),
        row_(row),
        codes_offsets_{kept(Copied::codes_offset(tile, row % 16, threadIdx.x % 4)),
                       kept(Copied::codes_offset(tile, row % 16 + 1, threadIdx.x % 4))},
        scale_offset_(kept(Copied::scale_offset(tile, row % 16, threadIdx.x % 4))) {}

  // Plain scales come from global memory, a turn before `read`. Past the end, the last ones are loaded again.
  ULPGATE_DEVICE void load_plain_scales(u32 chunk) {
    if constexpr (!Copied::kIsShuffled) {
      const u32 block = min(block_of(chunk), p_.blocks - 1);
      ULPGATE_UNROLL for (u32 i = 0; i < 2; ++i) {
        scales_[i] = load1(weight_scale<kVariant>(p_, min(row_ + i, p_.n - 1), block));
      }
    }
  }

  ULPGATE_DEVICE void read_if(bool wanted, const Copied& copied, u32 chunk) {
    const u32 start = shared_address(&copied);
    ULPGATE_UNROLL for (u32 i = 0; i < 2; ++i) {
      if (Copied::kIsShuffled) read1_if(wanted, start + chunk % 2 * 2 + scale_offset_ + 4 * i, scales_[i]);
      read16_if(wanted, start + codes_offsets_[i], codes_[i]);
    }
  }

  // Right unless one is infinite.
  ULPGATE_DEVICE u32 hasty_factors() const { return weight_factors(scale_pair()); }
  ULPGATE_DEVICE u32 factors(u32 chunk) const {
    return chunk_factors(scale_pair(), codes_, [&] { return row_ < p_.n && block_of(chunk) < p_.blocks; });
  }
  ULPGATE_DEVICE WeightSteps steps(u32 word, u32 factors) const {
    return {word_of(codes_[0], word), word_of(codes_[1], word), factors};
  }

 private:
  static ULPGATE_DEVICE u32 block_of(u32 chunk) { return chunk * 4 + threadIdx.x % 4; }
  ULPGATE_DEVICE u32 scale_pair() const { return scales_[1] * 0x10000 + scales_[0]; }

  const Problem& p_;
  u32 row_;  // the first of the two
  u32 codes_offsets_[2];
  u32 scale_offset_;
  uint4 codes_[2] = {};
  u32 scales_[2] = {};
};

// The warpgroups of a split take its last two chunks in turn, and the one whose sums stay here goes last. So one's sums
// travel behind the next one's products.
template <u32 kGroups>
class Turns {
 public:
  ULPGATE_DEVICE Turns(const Problem& p, u32 group, u32 chunks)
      : turn_((group + 2 * kGroups - 1 - (2 * blockIdx.z + 1) * p.owned_warps / 8 % kGroups) % kGroups) {
    constexpr u32 kChunks = 2;
    if (p.splits == 1 || chunks < kChunks) return;
    if (turn_ > 0) waits_at_ = chunks - kChunks;
    if (turn_ + 1 < kGroups) yields_at_ = chunks - 1;
  }

  ULPGATE_DEVICE void wait(u32 chunk) const {
    if (kGroups > 1) sync_if(chunk == waits_at_, turn_, 256);
  }
  ULPGATE_DEVICE void yield(u32 chunk) const {
    if (kGroups > 1) arrive_if(chunk == yields_at_, turn_ + 1, 256);
  }

 private:
  u32 turn_;
  u32 waits_at_ = ~0U;
  u32 yields_at_ = ~0U;
};

template <GemmVariant kVariant, int kShape>
class TiledMultiplier {
 public:
  using Layout = TiledLayout<kVariant, kShape>;

  // The order of the rows keeps the reads of shuffled codes free of bank conflicts.
  ULPGATE_DEVICE TiledMultiplier(const Problem& p, Layout& shared, const Share& share, u32 warp)
      : p_(p),
        shared_(shared),
        share_(share),
        warp_(warp),
        team_(kTeams == 1 ? 0 : warp / Layout::kTeamWarps),
        tile_(kTeams == 1 ? warp : warp % Layout::kTeamWarps),
        row_((blockIdx.x * Layout::kTeamWarps + tile_) * 16 + 2 * (threadIdx.x % 32 / 8 + threadIdx.x / 4 % 2 * 4)),
        weights_(p, tile_, row_),
        turns_(p, warp / 4, share.chunks),
        at_{.slot = team_} {}

  ULPGATE_DEVICE void run() {
    using Teams = typename Layout::Teams;
    const ClusterSum<Teams::kOwned, Layout::kSharers> cluster(p_, warp_ < Teams::kOwners, warp_, shared_.inbox(),
                                                              shared_.received()[warp_]);
    const Output<kVariant> output(p_, blockIdx.y * Layout::kTile.tokens + team_ * Teams::kOwned * 8, row_);
    if (Layout::kSharers > 1) cluster_wait();

    float4 sums[Layout::kPieces] = {};
    if (team_ < share_.chunks) multiply(sums);
    if (Layout::kSharers > 1) cluster_arrive();
    // Not earlier: racecheck holds a thread here until all have come, and the others come only when they are done.
    if (Layout::kSharers == 1 && p_.splits > 1) cluster_wait();

    float4 owned[Teams::kOwned];
    if (Teams::finish(shared_.exchange(), warp_, sums, owned) && cluster.finish(owned)) output.write(owned);
  }

 private:
  static constexpr u32 kTeams = Layout::kTeams;
  static constexpr u32 kPending = Layout::kTile.pending;
  static constexpr bool kLooksAhead = Layout::kTile.looks_ahead;
  static_assert(kPending >= 1 && kPending < 4, "a word's registers must be free before the next chunk fills them");

  ULPGATE_DEVICE void multiply(float4 (&sums)[Layout::kPieces]) {
    u32 factors = 0;
    bool is_at_hand = false;  // the coming chunk has been read, and these are its factors
    weights_.load_plain_scales(share_.first_chunk + team_);
    pin(sums);
#pragma unroll 1
    for (u32 chunk = team_; chunk < share_.chunks; chunk += kTeams) {
      if (!kLooksAhead || __builtin_expect(!is_at_hand, 0)) {
        shared_.ready()[at_.slot].wait(at_.parity);
        weights_.read_if(true, shared_.weights[at_.slot], share_.first_chunk + chunk);
        factors = weights_.factors(share_.first_chunk + chunk);
      }
      weights_.load_plain_scales(share_.first_chunk + chunk + kTeams);
      const bool has_next = multiply_chunk(sums, chunk, factors);
      if constexpr (kLooksAhead) {
        factors = weights_.hasty_factors();
        is_at_hand = __all_sync(kAllLanes, has_next && !has_infinite_factor(factors)) != 0;
      }
    }
    wgmma_wait<0>();
    pin(sums);
  }

  // True if the team's next chunk was ready in time, and has been read. There is no branch here, since ptxas would
  // serialize the wgmmas around it.
  ULPGATE_DEVICE bool multiply_chunk(float4 (&sums)[Layout::kPieces], u32 chunk, u32 factors) {
    const u32 slot = at_.slot;
    const u64 slabs = slab_descriptor<kPieceBytes>(shared_address(shared_.activations[slot * Layout::kPieces]));
    at_.advance(kTeams);
    bool has_next = false;
    ULPGATE_UNROLL for (u32 word = 0; word < 4; ++word) {
      WeightSteps unpacked = weights_.steps(word, factors);
      ULPGATE_UNROLL for (uint4& step : unpacked.step) pin(step);
      if (kLooksAhead && word == 2) has_next = shared_.ready()[at_.slot].has_passed(at_.parity);
      if (kLooksAhead && word == 3) {
        weights_.read_if(has_next, shared_.weights[at_.slot], share_.first_chunk + chunk + kTeams);
      }
      if (word == 0) turns_.wait(chunk);
      wgmma_fence();
      ULPGATE_UNROLL for (u32 s = 0; s < 2; ++s) {
        wgmma(sums, unpacked.step[s], slabs + (word / 2 * 1024 + word % 2 * 64 + s * 32) / 16);
      }
      wgmma_commit();
      if (word == 2) turns_.yield(chunk);
      wgmma_wait<kPending>();
      // Only this chunk's groups are now in flight, so the team's last chunk is free.
      if (word + 1 == kPending) shared_.free()[last_slot_].arrive_for_warp(chunk >= kTeams);
    }
    last_slot_ = slot;
    return has_next;
  }

  const Problem& p_;
  Layout& shared_;
  Share share_;
  u32 warp_;
  u32 team_;
  u32 tile_;  // of 16 rows, within the block
  u32 row_;   // the first of the lane's two
  LaneWeights<kVariant, typename Layout::Weights> weights_;
  Turns<kTeams == 1 ? Layout::kTeamWarps / 4 : 1> turns_;
  RingPosition<Layout::kSlots> at_;
  u32 last_slot_ = 0;
};

}  // namespace ulpgate::kernels::sm90
