// MX quantization in one pass: codes, and scales that are plain or padded and shuffled. Bit-exact for every input.
//
// Threads are numbered over the octets of all MX blocks in turn, and the lanes of one block share its maximum by
// shuffles. With shuffled scales, further thread blocks at the end of the grid zero the padding.
#include <utility>

#include "kernels/common/launch.hpp"
#include "kernels/common/quant/encode.cuh"
#include "kernels/common/quant/shapes.hpp"

namespace ulpgate::kernels {
namespace {

enum class Path : u8 {
  kFlatFp4,  // bf16 to e2m1, ties to even; x and q are dense, aligned, and whole blocks
  kFlatFp8,  // the same to e4m3fn or e5m2
  kAnyBf16,
  kAnyF32,
};

struct MxProblem {
  const u8* x;
  u8* q;
  u8* scale;
  u64 total_blocks;
  u32 quantizing_grid;  // the thread blocks before those that pad
  u32 shuffles_scales;
  ScaleRounding rounding;
  u32 row_blocks;
  Divider by_row_blocks;
  u64 x_stride_bytes;
  u32 m;
  u32 k;
  CodeFormat format;
  Ties ties;
  CodeTraits traits;
};

struct Place {
  u64 row;
  u32 block;

  ULPGATE_DEVICE Place(const MxProblem& p, u64 flat_block)
      : row(p.by_row_blocks.quotient(flat_block)), block(static_cast<u32>(flat_block - row * p.row_blocks)) {}
};

// Padding lies in the last tile of each row of tiles, and in the rows of tiles from m / 32 on. One thread a word.
struct Padding {
  u32 tiles_across;
  u64 edge_tiles;
  u64 words;

  constexpr Padding(u32 m, u32 row_blocks)
      : tiles_across(ceil_div(row_blocks, 8U)),
        edge_tiles(row_blocks % 8 == 0 ? 0 : m / 32),
        words(shuffled_scale_words(m, row_blocks) - u64{m / 32} * tiles_across * 64 + edge_tiles * 64) {}
};

__device__ __noinline__ void zero_padding(u8* scale, u32 m, u32 row_blocks, u64 index) {
  const Padding padding(m, row_blocks);
  if (index >= padding.words) return;
  const u64 nth = index / 64;
  const u64 tile = nth < padding.edge_tiles ? (nth + 1) * padding.tiles_across - 1
                                            : u64{m / 32} * padding.tiles_across + (nth - padding.edge_tiles);
  const u64 word = tile * 64 + index % 64;
  const ScaleWord holds(word, padding.tiles_across);
  // Byte by byte, since other threads write the real scales of the same word.
  for (u32 byte = 0; byte < 4; ++byte) {
    if (holds.row_of(byte) >= m || holds.block_of(byte) >= row_blocks) scale[word * 4 + byte] = 0;
  }
}

// `column` is that of the octet's first element.
template <bool kIsF32>
ULPGATE_DEVICE void encode_anywhere(const MxProblem& p, const Octet<kIsF32>& x, u32 scale, float factor, u64 row,
                                    u32 column) {
  const int count = static_cast<int>(p.k - column);
  const auto scaled = [&](int i) { return x[i] * factor; };
  const bool is_even = p.ties == Ties::kEven;
  uint2 codes{};
  if (is_even && p.format == CodeFormat::kE2m1 && !kIsF32) {
    codes.x = bf16_to_fp4(x.words[0], scale, factor);
  } else if (is_even && (p.format == CodeFormat::kE4m3fn || p.format == CodeFormat::kE5m2)) {
    codes = convert_to_fp8(scaled, p.format == CodeFormat::kE5m2);
  } else {
    codes = encode_bytes(scaled, p.traits, p.ties, p.traits.largest_code);
    if (p.format == CodeFormat::kE2m1)
      codes.x = permute(codes.x, codes.y, 0x7531) * 16 + permute(codes.x, codes.y, 0x6420);
  }
  if (p.format == CodeFormat::kE2m1) {
    store_bytes<4>(p.q + (row * p.k + column) / 2, codes, count / 2);
  } else {
    store_bytes<8>(p.q + row * p.k + column, codes, count);
  }
}

// Junk for a NaN scale, whose codes are unspecified.
ULPGATE_DEVICE float inverse_of(u32 scale) { return __uint_as_float((254 - scale) << 23); }

template <u32 kWords>
ULPGATE_DEVICE void store_words(u8* to, const u32 (&words)[kWords]) {
  static_assert(kWords == 2 || kWords % 4 == 0);
  if constexpr (kWords == 2) {
    *reinterpret_cast<uint2*>(to) = {words[0], words[1]};
  } else {
    ULPGATE_UNROLL for (u32 i = 0; i < kWords; i += 4) {
      reinterpret_cast<uint4*>(to)[i / 4] = {words[i], words[i + 1], words[i + 2], words[i + 3]};
    }
  }
}

template <Path kPath, int kShape>
__global__ void __launch_bounds__(kQuantShapes[kShape].threads) quantize_mx(const ULPGATE_GRID_CONSTANT MxProblem p) {
  constexpr u32 kRun = kQuantShapes[kShape].run;
  constexpr u32 kRounds = kQuantShapes[kShape].rounds;
  constexpr u32 kThreads = kQuantShapes[kShape].threads;
  constexpr u32 kLanes = 4 / kRun;  // that share an MX block
  constexpr bool kIsFlat = kPath == Path::kFlatFp4 || kPath == Path::kFlatFp8;
  using Values = Octet<kPath == Path::kAnyF32>;
  if (blockIdx.x >= p.quantizing_grid) {
    zero_padding(p.scale, p.m, p.row_blocks, u64{blockIdx.x - p.quantizing_grid} * kThreads + threadIdx.x);
    return;
  }
  const u32 first_octet = threadIdx.x % kLanes * kRun;
  const auto block_of = [&](u32 round) {
    return (u64{blockIdx.x} * kRounds + round) * (kThreads / kLanes) + threadIdx.x / kLanes;
  };

  Values x[kRounds][kRun];
  ULPGATE_UNROLL for (u32 round = 0; round < kRounds; ++round) {
    if (block_of(round) >= p.total_blocks) break;
    ULPGATE_UNROLL for (u32 i = 0; i < kRun; ++i) {
      if constexpr (kIsFlat) {
        x[round][i].load(p.x + block_of(round) * 64 + (first_octet + i) * 16);
      } else {
        const Place at(p, block_of(round));
        const u32 column = at.block * 32 + (first_octet + i) * 8;
        x[round][i].load(p.x + at.row * p.x_stride_bytes + u64{column} * Values::kItemBytes,
                         static_cast<int>(p.k - column));
      }
    }
  }

  ULPGATE_UNROLL for (u32 round = 0; round < kRounds; ++round) {
    u32 amax = 0;
    ULPGATE_UNROLL for (const Values& octet : x[round]) amax = max(amax, octet.amax());
    amax = max_of_neighbours<kLanes>(amax);
    const u64 block = block_of(round);
    if (block >= p.total_blocks) continue;
    const u32 scale = p.rounding.scale_byte(amax);
    const float factor = inverse_of(scale);

    if constexpr (kIsFlat) {
      constexpr u32 kWords = kPath == Path::kFlatFp4 ? 1 : 2;  // of an octet
      u32 codes[kRun * kWords];
      ULPGATE_UNROLL for (u32 i = 0; i < kRun; ++i) {
        if constexpr (kPath == Path::kFlatFp4) {
          codes[i] = bf16_to_fp4(x[round][i].words[0], scale, factor);
        } else {
          const uint2 bytes =
              convert_to_fp8([&](int j) { return x[round][i][j] * factor; }, p.format == CodeFormat::kE5m2);
          codes[2 * i] = bytes.x;
          codes[2 * i + 1] = bytes.y;
        }
      }
      store_words(p.q + (block * 4 + first_octet) * kWords * 4, codes);
    } else {
      const Place at(p, block);
      ULPGATE_UNROLL for (u32 i = 0; i < kRun; ++i)
          encode_anywhere(p, x[round][i], scale, factor, at.row, at.block * 32 + (first_octet + i) * 8);
    }
    u64 offset = block;
    if (p.shuffles_scales != 0) {
      const Place at(p, block);
      offset = shuffled_scale_offset(at.row, at.block, ceil_div(p.row_blocks, 8U));
    }
    if (first_octet == 0) p.scale[offset] = static_cast<u8>(scale);
  }
}

// kFlatFp4 with plain scales and at most 4 GiB of x, with half an MX block for each thread. On a small tensor, the time
// before the first load and after the last one counts. So this has no branch before its loads, arguments that share one
// line of the constant cache, and 32-bit offsets, which sm90 adds to an address that stays in uniform registers.
constexpr u64 kMostDenseBlocks = 1 << 26;

struct DenseProblem {
  const u8* x;
  u8* q;
  u8* scale;
  ScaleRounding rounding;
  u32 last_half;  // not beside `carry`, or ptxas reads the two as one, and not into uniform registers
};

template <u32 kThreads, bool kIsCarry>
__global__ void __launch_bounds__(kThreads) quantize_dense(const ULPGATE_GRID_CONSTANT DenseProblem p) {
  const u32 half = blockIdx.x * kThreads + threadIdx.x;
  const u8* from = p.x + min(half, p.last_half) * 32;
  const uint4 x[2] = {load16(from), load16(from + 16)};
  const u32 amax = max_of_neighbours<2>(bf16_amax(x[0], x[1]));
  u32 scale = 0;
  float factor = 0;
  if constexpr (kIsCarry) {  // the same, in fewer steps from the maximum to the factor
    const u32 four_scales = max(amax + p.rounding.carry, 2U << 23) & 0xFF800000;
    scale = amax >= 0x7F800000 ? 255 : (four_scales >> 23) - 2;
    factor = __uint_as_float(0x80000000 - four_scales);
  } else {
    scale = p.rounding.scale_byte(amax);
    factor = inverse_of(scale);
  }
  const u32 codes[2] = {bf16_to_fp4<!kIsCarry>(x[0], scale, factor), bf16_to_fp4<!kIsCarry>(x[1], scale, factor)};
  if (half > p.last_half) return;
  if (half % 2 == 0) p.scale[half / 2] = static_cast<u8>(scale);
  store_words(p.q + half * 8, codes);
}

template <u32 kThreads>
int launch_dense(const QuantArguments& arguments, u32 halves, void* stream) {
  const DenseProblem problem{.x = static_cast<const u8*>(arguments.x),
                             .q = static_cast<u8*>(arguments.q),
                             .scale = static_cast<u8*>(arguments.scale),
                             .rounding = {arguments.rule, arguments.format},
                             .last_half = halves - 1};
  const auto kernel = is_carry(arguments.rule) ? quantize_dense<kThreads, true> : quantize_dense<kThreads, false>;
  kernel<<<ceil_div(halves, kThreads), kThreads, 0, static_cast<Stream>(stream)>>>(problem);
  return launch_status();
}

Path path_for(const QuantArguments& arguments) {
  if (arguments.x_is_f32) return Path::kAnyF32;
  const bool is_dense = arguments.k % 32 == 0 && (arguments.x_stride == arguments.k || arguments.m == 1);
  if (!is_dense || !is_aligned(arguments.x, 16) || !is_aligned(arguments.q, 16) || arguments.ties != Ties::kEven)
    return Path::kAnyBf16;
  if (arguments.format == CodeFormat::kE2m1) return Path::kFlatFp4;
  return arguments.format == CodeFormat::kE4m3fn || arguments.format == CodeFormat::kE5m2 ? Path::kFlatFp8
                                                                                          : Path::kAnyBf16;
}

template <int... kShapes>
auto kernel_for(Path path, int shape, std::integer_sequence<int, kShapes...> /*shapes*/) {
  constexpr std::array kKernels{
      std::array{quantize_mx<Path::kFlatFp4, kShapes>...}, std::array{quantize_mx<Path::kFlatFp8, kShapes>...},
      std::array{quantize_mx<Path::kAnyBf16, kShapes>...}, std::array{quantize_mx<Path::kAnyF32, kShapes>...}};
  return kKernels.at(static_cast<size_t>(path)).at(shape);
}

}  // namespace

int launch_quant_mx(const QuantArguments& arguments, int config, void* stream) {
  const auto row_blocks = static_cast<u32>(ceil_div<int64_t>(arguments.k, 32));
  const u64 total_blocks = arguments.m * row_blocks;
  if (total_blocks == 0) return 0;
  const int index = config >= 0 ? config : choose_quant_shape(ULPGATE_TARGET_NAME, arguments);
  if (path_for(arguments) == Path::kFlatFp4 && !arguments.shuffles_scales && total_blocks <= kMostDenseBlocks) {
    constexpr std::array kDense{launch_dense<kQuantShapes[0].dense_threads>,
                                launch_dense<kQuantShapes[1].dense_threads>};
    return kDense.at(index)(arguments, static_cast<u32>(2 * total_blocks), stream);
  }
  const QuantShape& shape = kQuantShapes.at(index);
  const u64 grid = ceil_div<u64>(total_blocks * 4, shape.run * shape.rounds * shape.threads);
  const u64 padding_words = arguments.shuffles_scales ? Padding(arguments.m, row_blocks).words : 0;
  const MxProblem problem{.x = static_cast<const u8*>(arguments.x),
                          .q = static_cast<u8*>(arguments.q),
                          .scale = static_cast<u8*>(arguments.scale),
                          .total_blocks = total_blocks,
                          .quantizing_grid = static_cast<u32>(grid),
                          .shuffles_scales = arguments.shuffles_scales,
                          .rounding = {arguments.rule, arguments.format},
                          .row_blocks = row_blocks,
                          .by_row_blocks = Divider(row_blocks),
                          .x_stride_bytes = static_cast<u64>(arguments.x_stride) * (arguments.x_is_f32 ? 4 : 2),
                          .m = static_cast<u32>(arguments.m),
                          .k = static_cast<u32>(arguments.k),
                          .format = arguments.format,
                          .ties = arguments.ties,
                          .traits = traits_of(arguments.format)};
  const auto kernel = kernel_for(path_for(arguments), index, std::make_integer_sequence<int, kQuantShapes.size()>());
  kernel<<<grid + ceil_div<u64>(padding_words, shape.threads), shape.threads, 0, static_cast<Stream>(stream)>>>(
      problem);
  return launch_status();
}

}  // namespace ulpgate::kernels
