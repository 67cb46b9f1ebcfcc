// The layouts scale_e8m0 and weight_16x16, both ways. Threads are numbered over the shuffled side, so that a wave
// moves whole 32-byte sectors of weights on both sides.
#include "kernels/common/launch.hpp"
#include "kernels/common/mx_format.hpp"
#include "kernels/common/target.cuh"

namespace ulpgate::kernels {
namespace {

constexpr u32 kThreads = 256;
constexpr u32 kUnitsPerThread = 2;

struct ShuffleProblem {
  const u8* x;
  u8* y;
  u64 rows;
  u32 columns;
  bool inverse;
  u64 count;  // of 16-byte units on the shuffled side
};

ULPGATE_DEVICE uint4 transpose_bytes(uint4 w) {
  const uint4 pairs{permute(w.x, w.y, 0x5140), permute(w.z, w.w, 0x5140), permute(w.x, w.y, 0x7362),
                    permute(w.z, w.w, 0x7362)};
  return {permute(pairs.x, pairs.y, 0x5410), permute(pairs.x, pairs.y, 0x7632), permute(pairs.z, pairs.w, 0x5410),
          permute(pairs.z, pairs.w, 0x7632)};
}

// One row's part of a tile of scales: up to 8 bytes of the plain side.
struct PlainRun {
  u64 offset;
  int count;

  ULPGATE_DEVICE PlainRun(const ShuffleProblem& p, u64 row, u32 column)
      : offset(row * p.columns + column), count(row < p.rows ? static_cast<int>(p.columns - column) : 0) {}

  ULPGATE_DEVICE uint2 load(const u8* plain) const {
    if (count >= 8 && offset % 8 == 0) return load8(plain + offset);
    u32 words[2] = {};
    ULPGATE_UNROLL for (int i = 0; i < 8; ++i) words[i / 4] |= (i < count ? plain[offset + i] : 0) << i % 4 * 8;
    return {words[0], words[1]};
  }
};

// A thread moves rows r and r + 16 of one tile, which is a 4 by 4 transposition of bytes.
// Padding is written as zero, and its value is never used.
__global__ void __launch_bounds__(kThreads) shuffle_scales(const ShuffleProblem p) {
  const u64 thread = u64{blockIdx.x} * kThreads + threadIdx.x;
  if (thread >= p.count) return;
  const u64 first_word = thread / 16 * 64 + thread % 16;  // the others are 16, 32 and 48 on
  const ScaleWord holds(first_word, ceil_div(p.columns, 8U));
  const PlainRun upper(p, holds.row_of(0), holds.block);
  const PlainRun lower(p, holds.row_of(1), holds.block);
  if (!p.inverse) {
    const uint2 first = upper.load(p.x);
    const uint2 second = lower.load(p.x);
    const uint4 words = transpose_bytes({first.x, second.x, first.y, second.y});
    u32* to = reinterpret_cast<u32*>(p.y) + first_word;
    to[0] = words.x;
    to[16] = words.y;
    to[32] = words.z;
    to[48] = words.w;
  } else if (upper.count > 0) {
    const u8* from = p.x + first_word * 4;
    const uint4 words = transpose_bytes({load4(from), load4(from + 64), load4(from + 128), load4(from + 192)});
    store_bytes<8>(p.y + upper.offset, {words.x, words.z}, upper.count);
    store_bytes<8>(p.y + lower.offset, {words.y, words.w}, lower.count);
  }
}

__global__ void __launch_bounds__(kThreads) shuffle_weights(const ShuffleProblem p) {
  const u32 row_units = p.columns / 16;
  uint4 units[kUnitsPerThread];
  u64 to[kUnitsPerThread];
  ULPGATE_UNROLL for (u32 i = 0; i < kUnitsPerThread; ++i) {
    // Past the end a thread moves the last unit again.
    const u64 shuffled = min((u64{blockIdx.x} * kUnitsPerThread + i) * kThreads + threadIdx.x, p.count - 1);
    const u64 tile = shuffled / 16;
    const u64 plain = (tile / row_units * 16 + shuffled % 16) * row_units + tile % row_units;
    units[i] = load16(p.x + (p.inverse ? shuffled : plain) * 16);
    to[i] = p.inverse ? plain : shuffled;
  }
  ULPGATE_UNROLL for (u32 i = 0; i < kUnitsPerThread; ++i) reinterpret_cast<uint4*>(p.y)[to[i]] = units[i];
}

}  // namespace

int launch_shuffle(const ShuffleArguments& arguments, void* stream) {
  const u64 count = arguments.is_weights ? arguments.rows * (arguments.columns / 16)
                                         : shuffled_scale_words(arguments.rows, arguments.columns) / 4;
  if (count == 0) return 0;
  if (!is_aligned(arguments.x, 16) || !is_aligned(arguments.y, 16)) return kMisalignedStatus;
  const ShuffleProblem problem{static_cast<const u8*>(arguments.x),
                               static_cast<u8*>(arguments.y),
                               static_cast<u64>(arguments.rows),
                               static_cast<u32>(arguments.columns),
                               arguments.inverse,
                               count};
  const u64 grid = ceil_div<u64>(count, arguments.is_weights ? kThreads * kUnitsPerThread : kThreads);
  (arguments.is_weights ? shuffle_weights
                        : shuffle_scales)<<<grid, kThreads, 0, static_cast<Stream>(stream)>>>(problem);
  return launch_status();
}

}  // namespace ulpgate::kernels
