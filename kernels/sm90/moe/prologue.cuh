// The layer's first kernel. The first few blocks sort, the next few sample the experts' scales, and each of the rest
// makes one token's operands.
#pragma once

#include "kernels/common/moe/chunks.cuh"
#include "kernels/sm90/moe/quad.cuh"

namespace ulpgate::kernels::moe::hopper {

inline constexpr int kPrologueWarps = kListThreads / 32;

// s8 takes a window of four scales. With both windows in this range, the product of their units is a normal f32.
inline constexpr int kLeastS8Scale = 70;
inline constexpr int kMostS8Scale = 180;

constexpr int sampling_blocks(const Problem& p) {
  return p.schedule.tries_s8 ? ceil_div(p.a.experts, kPrologueWarps) : 0;
}

// One warp guesses an expert's window from 256 scales. It is only a guess: stage 1 checks every scale that it uses.
ULPGATE_DEVICE void sample_scales(const Problem& p, int expert) {
  const ExpertWeights& w = p.a.w1;
  const u64 row = w.first_row(expert) + own_lane() / 16 * (w.rows / 2) + own_lane() % 16;
  int least = 255;
  int most = 0;
  int sum = 0;
  ULPGATE_UNROLL for (int i = 0; i < 8; ++i) {
    const int scale = w.scales[w.scale_offset(row, min(i, p.blocks(false) - 1))];
    least = min(least, scale);
    most = max(most, scale);
    sum += scale;
  }
  least = __reduce_min_sync(kAllLanes, least);
  most = __reduce_max_sync(kAllLanes, most);
  // Block maxima have their longer tail above the mean.
  const int base = min(max(__reduce_add_sync(kAllLanes, sum) / 256 - 1, most - 3), least);
  const bool fits = most - least <= 3 && least >= kLeastS8Scale && most <= kMostS8Scale;
  if (own_lane() == 0) p.windows[expert] = fits ? base : kNoWindow;
}

// Unit number `unit` of the token, zero past its end.
ULPGATE_DEVICE Quad load_quad(const Problem& p, int token, int unit) {
  const u16* row = p.a.x + int64_t{token} * p.a.hidden + thread_index() % 4 * 8;
  Quad quad;
  ULPGATE_UNROLL for (int b = 0; b < 4; ++b) {
    const int column = unit * 128 + b * 32;
    quad.piece[b] = column < p.a.hidden ? __ldcs(reinterpret_cast<const uint4*>(row + column)) : uint4{};
  }
  return quad;
}

// Every thread gets the sum, or the largest, of all threads' values. `of_warp` is used once.
template <bool kAdds>
ULPGATE_DEVICE int over_block(int value, int (&of_warp)[kPrologueWarps]) {
  value = kAdds ? __reduce_add_sync(kAllLanes, value) : __reduce_max_sync(kAllLanes, value);
  if (own_lane() == 0) of_warp[thread_index() / 32] = value;
  __syncthreads();
  value = of_warp[0];
  ULPGATE_UNROLL for (int i = 1; i < kPrologueWarps; ++i) value = kAdds ? value + of_warp[i] : max(value, of_warp[i]);
  return value;
}

ULPGATE_DEVICE void prepare_token(const Problem& p, int token) {
  constexpr int kQuads = kListThreads / 4;
  __shared__ int of_warp[3][kPrologueWarps];
  __shared__ uint4 scratch[kQuads][kUnitRowBytes / 16];
  const int units = 2 * p.schedule.up_steps;
  const int own = thread_index() / 4;
  const u64 row = u64{p.x.row_bytes} * token;
  const auto writer = [&](int first) { return QuadWriter{shared_address(scratch[own]), first + own < units}; };
  Quad quad;
  int top = 0;  // among the scales of nonzero blocks
  int least = 255;
  bool has_large = false;
  for (int first = 0; first < units; first += kQuads) {
    quad = load_quad(p, token, first + own);
    quad.round(p.a.format);
    quad.store_bf16(p.x, row + (first + own) * kUnitRowBytes, p.a.format.is_mxfp4, writer(first));
    has_large |= quad.has_large();
    ULPGATE_UNROLL for (int b = 0; b < 4; ++b) {
      top = max(top, quad.amax[b] == 0 ? 0 : static_cast<int>(quad.scale[b]));
      least = min(least, quad.amax[b] == 0 ? 255 : static_cast<int>(quad.scale[b]));
    }
  }
  top = max(over_block<false>(top, of_warp[0]), kLeastS8Scale);
  const int misfit = over_block<false>(has_large ? 2 : least < top - 3 ? 1 : 0, of_warp[1]);
  TokenForm form{misfit == 2 ? TokenForm::kTooLarge : TokenForm::kOnlyBf16, 0};
  if (p.schedule.tries_s8 && misfit == 0 && top <= kMostS8Scale) {
    int sum = 0;
    for (int first = 0; first < units; first += kQuads) {
      if (units > kQuads) {
        quad = load_quad(p, token, first + own);
        quad.round(p.a.format);
      }
      sum += quad.store_s8(p.x_s8 + row / 2 + (first + own) * 128, top, writer(first));
    }
    form = {__int_as_float((top - 4) << 23), 128 * over_block<true>(sum, of_warp[2])};
  }
  if (thread_index() == 0) p.forms[token] = form;
}

static __global__ __launch_bounds__(kListThreads, 3) void prologue(const __grid_constant__ Problem p) {
  let_next_kernel_start();
  const int sampler = block_index() - p.list.sorters;
  const int token = sampler - sampling_blocks(p);
  if (sampler < 0) {
    for (int64_t i = thread_index(); i < p.counters && block_index() == 0; i += kListThreads) p.tickets[i] = 0;
    list_chunks(p.a, p.list);
  } else if (token >= 0) {
    prepare_token(p, token);
  } else if (const int expert = sampler * kPrologueWarps + thread_index() / 32; expert < p.a.experts) {
    sample_scales(p, expert);
  }
}

}  // namespace ulpgate::kernels::moe::hopper
