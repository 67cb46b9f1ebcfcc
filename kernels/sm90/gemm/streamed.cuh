// The GEMM for few tokens, where the time is that of one pass over the weights, and of what follows their last byte.
//
// A block computes 16 tokens by 64 rows, over a share of K that fits its shared memory whole. Four warpgroups take
// chunks of 128 in turn, a round at a time. Each first makes the activation operand of all its chunks, while the
// weights are on their way, and then multiplies. Splits of K meet in mailboxes. With one round, K is 512 and is not
// split. Tokens and rows past the end stand in for the last ones, and their results are dropped. Offsets fit 32 bits.
#pragma once

#include "kernels/sm90/gemm/copied_weights.cuh"
#include "kernels/sm90/gemm/mailbox.cuh"
#include "kernels/sm90/gemm/output.cuh"

namespace ulpgate::kernels::sm90 {

inline constexpr u32 kStreamedWarps = 16;
inline constexpr u32 kStreamedFragments = 8;  // of a block; one warp finishes each

template <GemmVariant kVariant, u32 kRounds>
struct StreamedLayout {
  u8 activations[4][kRounds][2][16 * 128];  // by warpgroup; two slabs for each chunk
  CopiedWeights<kVariant, 4> weights[4][kRounds];
  float4 partial[4][kStreamedFragments][32];
  ParkedOutput parked[kStreamedFragments * 32];
  u64 arrived[4][kRounds];
};

template <GemmVariant kVariant, u32 kRounds>
class StreamedWarp {
 public:
  using Layout = StreamedLayout<kVariant, kRounds>;
  // One round's weights come sooner straight into registers.
  static constexpr bool kCopies = kRounds > 1;

  ULPGATE_DEVICE StreamedWarp(const Problem& p, const WeightMaps& maps, Layout& shared, u32 warp)
      : p_(p),
        maps_(maps),
        shared_(shared),
        group_(warp / 4),
        tile_(warp % 4),
        share_(kRounds == 1 ? Share{0, 4} : Share::of_block(p)) {}

  ULPGATE_DEVICE void load() {
    if constexpr (kCopies) {
      prefetch_activations();
      copy_weights(0);
      if (!kIsShuffled) load_scales();
      load_activations();
    } else {
      load_activations();
      load_scales();
      load_codes();
    }
  }

  // A lane has word `lane % 4` of MX blocks `lane / 4 % 2` and two on. The operand's unit 4 * j + i holds pair i of
  // word j. In the second slab, neighbouring steps trade places, which keeps these stores free of bank conflicts.
  ULPGATE_DEVICE void quantize() {
    const u32 slab = lane() / 2 % 2;
    const u32 offset = token() * 128 + ((lane() % 2 * 4 + slab * 2) ^ token() % 8) * 16 + lane() / 4 % 2 * 8;
    ULPGATE_UNROLL for (u32 round = 0; round < kRounds; ++round) {
      if (!has(round)) break;
      uint4(&x)[2] = activations_[round];
      if constexpr (kVariant == kA4w4) {
        ULPGATE_UNROLL for (uint4& word : x) word = raise_codes(word.x, word.y);
      } else {
        make_quad_operands<kVariant>(p_, x);
      }
      ULPGATE_UNROLL for (u32 i = 0; i < 4; ++i) {
        *reinterpret_cast<uint2*>(&shared_.activations[group_][round][slab][offset ^ i * 16]) = {word_of(x[0], i),
                                                                                                 word_of(x[1], i)};
      }
      if (kCopies && round == 0) copy_weights(1);
    }
    publish_to_matrix_units();
    if (kCopies) meet_group();
  }

  ULPGATE_DEVICE void multiply(float4 (&sums)[2]) {
    const u64 slabs = slab_descriptor<1024>(shared_address(shared_.activations[group_]));
    ULPGATE_UNROLL for (u32 round = 0; round < kRounds; ++round) {
      if (!has(round)) break;
      if (kCopies) read_weights(round);
      if (round + 2 < kRounds) copy_weights(round + 2);
      const u32 factors = chunk_factors(scales_[round][1] * 0x10000 + scales_[round][0], codes_,
                                        [&] { return !kIsShuffled || blockIdx.x * 4 + tile_ <= p_.last_tile; });
      ULPGATE_UNROLL for (u32 slab = 0; slab < 2; ++slab) {
        uint4 steps[4];
        ULPGATE_UNROLL for (u32 j = 0; j < 2; ++j) {
          const WeightSteps unpacked(word_of(codes_[0], 2 * slab + j), word_of(codes_[1], 2 * slab + j), factors);
          ULPGATE_UNROLL for (u32 s = 0; s < 2; ++s) pin(steps[2 * j + s] = unpacked.step[s]);
        }
        if (!kCopies && slab == 0) meet_group();
        wgmma_fence();
        ULPGATE_UNROLL for (u32 s = 0; s < 4; ++s) {
          wgmma(sums, steps[s], slabs + ((round * 2 + slab) * 2048 + (s ^ slab) * 32) / 16);
        }
        wgmma_commit();
      }
      wgmma_wait<0>();
      pin(sums);
    }
  }

 private:
  using Copied = CopiedWeights<kVariant, 4>;
  static constexpr bool kIsShuffled = Copied::kIsShuffled;

  static ULPGATE_DEVICE u32 lane() { return threadIdx.x % 32; }
  // The token that the lane quantizes, within the block.
  static ULPGATE_DEVICE u32 token() { return threadIdx.x % 128 / 8; }
  // The MX block of each chunk that it multiplies, for rows `lane / 4` and 8 on: 0, 2, 1 and 3 in each quad.
  static ULPGATE_DEVICE u32 block() { return threadIdx.x % 4 * 5 / 2 % 4; }
  // 64 * block() + 4 * row, which places its first scale within a tile of them.
  static ULPGATE_DEVICE u32 shuffled_place() { return (threadIdx.x % 4 * 0xA0 & 0xC0) | (threadIdx.x & 28); }

  ULPGATE_DEVICE bool has(u32 round) const { return kRounds == 1 || group_ + 4 * round < share_.chunks; }
  ULPGATE_DEVICE Barrier arrived(u32 round) const { return {shared_address(&shared_.arrived[group_][round])}; }
  ULPGATE_DEVICE void meet_group() const { sync_if(true, 1 + group_, 128); }

  // The first loads work from the thread's number, which comes sooner than the warp's.
  ULPGATE_DEVICE u32 first_chunk() const { return share_.first_chunk + threadIdx.x / 128; }
  ULPGATE_DEVICE bool loads(u32 round) const { return kRounds == 1 || threadIdx.x + 512 * round < share_.chunks * 128; }
  ULPGATE_DEVICE u32 shuffled_tile() const { return min(blockIdx.x * 4 + threadIdx.x / 32 % 4, p_.last_tile); }
  // Of plain weights, the number of the lane's first MX block in row `i` of its two.
  ULPGATE_DEVICE u32 plain_block(u32 i) const {
    const u32 row = blockIdx.x * 64 + threadIdx.x / 32 % 4 * 16 + lane() / 4 + 8 * i;
    return min(row, p_.n - 1) * p_.blocks + first_chunk() * 4 + block();
  }
  ULPGATE_DEVICE u32 token_offset(u32 token) const {
    return min(blockIdx.y * 16 + token, p_.last_token) * static_cast<u32>(p_.a_stride_bytes);
  }

  // The blocks of a split share it out, so that A is asked for before most of the weights.
  ULPGATE_DEVICE void prefetch_activations() const {
    const u32 line = threadIdx.x * gridDim.x + blockIdx.x;
    if (kVariant == kA4w4 || line >= share_.chunks * 32) return;
    prefetch_to_l2(p_.a + (token_offset(line % 16) + share_.first_chunk * 256 + line / 16 * 128));
  }

  ULPGATE_DEVICE void load_activations() {
    constexpr u32 kWordBytes = kVariant == kA4w4 ? 4 : 16;
    const u8* from = kept(p_.a + (token_offset(token()) + (first_chunk() * 16 + threadIdx.x % 8) * kWordBytes));
    const u32 scale = min(blockIdx.y * 16 + token(), p_.last_token) * p_.blocks + first_chunk() * 4 + lane() / 4 % 2;
    ULPGATE_UNROLL for (u32 i = 0; i < 2 * kRounds; ++i) {
      if (!loads(i / 2)) continue;
      const u32 blocks_on = i / 2 * 16 + i % 2 * 2;
      activations_[i / 2][i % 2] =
          kVariant == kA4w4 ? uint4{load4(from + blocks_on * 16), load1(p_.a_scale + scale + blocks_on), 0, 0}
                            : load16(from + blocks_on * 64);
    }
  }

  // Shuffled ones only where K is 512.
  ULPGATE_DEVICE void load_scales() {
    const u32 tile = shuffled_tile();
    const u8* shuffled =
        p_.b_scale + (tile / 2 * 512 + tile % 2 + (threadIdx.x & 256) + (threadIdx.x & 128) / 64 + shuffled_place());
    ULPGATE_UNROLL for (u32 i = 0; i < 2; ++i) {
      const u8* from = kIsShuffled ? shuffled + 32 * i : kept(p_.b_scale + plain_block(i));
      ULPGATE_UNROLL for (u32 round = 0; round < kRounds; ++round) {
        if (loads(round)) scales_[round][i] = load1(from + round * 16);
      }
    }
  }

  ULPGATE_DEVICE void load_codes() {
    const u8* shuffled = p_.b + (shuffled_tile() * 4096 + first_chunk() * 1024 + shuffled_place() * 4);
    ULPGATE_UNROLL for (u32 i = 0; i < 2; ++i) {
      codes_[i] = load16(kIsShuffled ? shuffled + 128 * i : p_.b + plain_block(i) * 16);
    }
  }

  // Two rounds are on their way at once. Each warpgroup gives this job to a warp of another scheduler.
  ULPGATE_DEVICE void copy_weights(u32 round) const {
    if (tile_ != group_ || !has(round)) return;
    if (round == 0) {
      if (elect()) {
        ULPGATE_UNROLL for (u32 each = 0; each < kRounds; ++each) arrived(each).init(1);
        publish_barriers();
      }
      __syncwarp();  // ptxas may make `init` the whole warp's, which racecheck then holds against one lane's arrival
    }
    if (!elect()) return;
    shared_.weights[group_][round].load(maps_, share_.first_chunk + group_ + 4 * round, arrived(round));
  }

  ULPGATE_DEVICE void read_weights(u32 round) {
    arrived(round).wait(0);
    const auto* bytes = reinterpret_cast<const u8*>(&shared_.weights[group_][round]);
    ULPGATE_UNROLL for (u32 i = 0; i < 2; ++i) {
      const u32 row = lane() / 4 + 8 * i;
      if (kIsShuffled) {
        scales_[round][i] = bytes[Copied::scale_offset(tile_, row, block()) + (share_.first_chunk + group_) % 2 * 2];
      }
      codes_[i] = *reinterpret_cast<const uint4*>(bytes + Copied::codes_offset(tile_, row, block()));
    }
  }

  const Problem& p_;
  const WeightMaps& maps_;
  Layout& shared_;
  u32 group_;
  u32 tile_;  // of 16 rows, within the block
  Share share_;
  uint4 activations_[kRounds][2];
  u32 scales_[kRounds][2];
  uint4 codes_[2];
};

template <GemmVariant kVariant, u32 kRounds>
__global__ void __launch_bounds__(kStreamedWarps * 32, 1)
    streamed_gemm(const __grid_constant__ Problem p, const __grid_constant__ WeightMaps maps) {
  const auto [warp, shared] = warp_and_shared<StreamedLayout<kVariant, kRounds>>();
  const u32 lane = threadIdx.x % 32;
  StreamedWarp<kVariant, kRounds> part(p, maps, *shared, warp);
  part.load();
  Output<kVariant> output(p, blockIdx.y * 16 + warp % 2 * 8, blockIdx.x * 64 + warp / 2 * 16 + lane / 4 * 2);
  if (warp < kStreamedFragments) output.park(shared->parked[threadIdx.x]);
  __syncwarp();
  const Mailbox mailbox(p, (blockIdx.y * gridDim.x + blockIdx.x) * kStreamedFragments + warp);
  part.quantize();
  float4 sums[2] = {};
  part.multiply(sums);

  ULPGATE_UNROLL for (u32 t = 0; t < 2; ++t) store_as_neighbours(shared->partial[warp / 4][warp % 4 * 2 + t], sums[t]);
  __syncthreads();
  if (warp >= kStreamedFragments) return;
  float4 total[1] = {shared->partial[0][warp][lane]};
  ULPGATE_UNROLL for (u32 group = 1; group < 4; ++group) add(total[0], shared->partial[group][warp][lane]);
  output.restore(shared->parked[threadIdx.x]);
  if (kRounds == 1 || mailbox.finish(total[0])) output.write(total);
}

}  // namespace ulpgate::kernels::sm90
