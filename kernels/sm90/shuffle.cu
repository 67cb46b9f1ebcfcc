// The layouts scale_e8m0 and weight_16x16, both ways. Threads are numbered over the shuffled side, so that a warp
// moves whole 32-byte sectors of weights on both sides.
#include "kernels/common/mx_format.hpp"
#include "kernels/sm90/launch.hpp"
#include "kernels/sm90/ptx/memory.cuh"

namespace ulpgate::kernels::sm90 {
namespace {

constexpr u32 kThreads = 256;
constexpr u32 kUnitsPerThread = 2;

struct ShuffleProblem {
  const u8* x;
  u8* y;
  u64 rows;
  u32 columns;
  bool inverse;
  u64 count;  // of words of scales, or of 16-byte units of weights
};

// One word a thread. Padding is written as zero, and its value is never used.
__global__ void __launch_bounds__(kThreads) shuffle_scales(const ShuffleProblem p) {
  const u64 word = u64{blockIdx.x} * kThreads + threadIdx.x;
  if (word >= p.count) return;
  const ScaleWord holds(word, ceil_div(p.columns, 8U));
  u32 packed = 0;
  if (p.inverse && holds.row < p.rows) packed = load4(p.x + word * 4);
  ULPGATE_UNROLL for (u32 byte = 0; byte < 4; ++byte) {
    if (holds.row_of(byte) >= p.rows || holds.block_of(byte) >= p.columns) continue;
    const u64 plain = holds.row_of(byte) * p.columns + holds.block_of(byte);
    if (p.inverse) {
      p.y[plain] = static_cast<u8>(packed >> 8 * byte);
    } else {
      packed |= load1(p.x + plain) << 8 * byte;
    }
  }
  if (!p.inverse) reinterpret_cast<u32*>(p.y)[word] = packed;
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
                                         : shuffled_scale_words(arguments.rows, arguments.columns);
  if (count == 0) return cudaSuccess;
  if (!is_aligned(arguments.x, 16) || !is_aligned(arguments.y, 16)) return cudaErrorMisalignedAddress;
  const ShuffleProblem problem{static_cast<const u8*>(arguments.x),
                               static_cast<u8*>(arguments.y),
                               static_cast<u64>(arguments.rows),
                               static_cast<u32>(arguments.columns),
                               arguments.inverse,
                               count};
  const u64 grid = ceil_div<u64>(count, arguments.is_weights ? kThreads * kUnitsPerThread : kThreads);
  (arguments.is_weights ? shuffle_weights
                        : shuffle_scales)<<<grid, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(problem);
  return cudaGetLastError();
}

}  // namespace ulpgate::kernels::sm90
