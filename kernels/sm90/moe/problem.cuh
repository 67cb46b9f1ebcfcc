// What the layer's kernels are given, and where it lies in the workspace.
#pragma once

#include "kernels/sm90/moe/layout.cuh"

namespace ulpgate::kernels::moe::hopper {

// Rows of activations as bf16 operands; quad.cuh gives their form. A row is a whole number of units.
struct Operands {
  u8* raised;
  u8* large;  // the same shape; written only for blocks too large to raise
  u32 row_bytes;
};

// A token's activations in s8: they are multiples of `unit`. 128 times their sum undoes the offset of the u8 weights.
struct alignas(8) TokenForm {
  static constexpr float kOnlyBf16 = 0;
  static constexpr float kTooLarge = -1;
  float unit;
  int offset;
};

inline constexpr int kNoWindow = 0;
inline constexpr int kLargeFlag = 1 << 30;  // in a chunk's count of finished tiles

struct Problem {
  MoeArguments a;
  Schedule schedule;
  BlockSteps block_steps[2];  // of w1 and w2
  bool reduces;
  ChunkList list;
  Operands x;  // [T]
  Operands h;  // [T * k], sorted
  u8* x_s8;    // [T, x.row_bytes / 2]
  TokenForm* forms;
  int* windows;  // [E]: the least of four scales that hold a sample of the expert's w1, or kNoWindow
  // These four are one run of `counters`, which the first kernel clears.
  int* tickets;
  int* cleared;          // shares of the sums
  int* finished_tiles;   // [chunks]
  int* finished_splits;  // [chunks, up_tiles]
  int64_t counters;
  float4* partials;  // [splits, T * k, width / 2]: gate and up of two columns
  float* sums;

  Problem(const MoeArguments& arguments, MoeConfig config, const Schedule& chosen, Arena& arena)
      : a(arguments),
        schedule(chosen),
        block_steps{{a.w1, false}, {a.w2, true}},
        reduces(config.reduces),
        list(take_chunk_list(arena, a, config.block_m)) {
    const int64_t tokens = a.routing.tokens;
    const auto take_operands = [&](int64_t rows, u32 units) {
      u8* const raised = arena.take<u8>(rows * units * kUnitRowBytes);
      return Operands{raised, arena.take<u8>(rows * units * kUnitRowBytes), units * kUnitRowBytes};
    };
    x = take_operands(tokens, 2 * schedule.up_steps);
    h = take_operands(a.routing.pairs(), schedule.up_tiles);
    x_s8 = arena.take<u8>(schedule.tries_s8 ? tokens * x.row_bytes / 2 : 0);
    forms = arena.take<TokenForm>(tokens);
    windows = arena.take<int>(a.experts);
    const size_t before = arena.bytes();
    tickets = arena.take<int>(1);
    cleared = arena.take<int>(1);
    finished_tiles = arena.take<int>(list.capacity);
    finished_splits = arena.take<int>(schedule.splits > 1 ? int64_t{list.capacity} * schedule.up_tiles : 0);
    counters = static_cast<int64_t>((arena.bytes() - before) / sizeof(int));
    partials = arena.take<float4>(schedule.splits > 1 ? schedule.splits * a.routing.pairs() * a.width / 2 : 0);
    sums = take_sums(arena, a, config);
  }

  ULPGATE_DEVICE const ExpertWeights& weights(bool is_down) const { return is_down ? a.w2 : a.w1; }
  // The MX blocks of K that count.
  ULPGATE_DEVICE int blocks(bool is_down) const { return (is_down ? a.width : a.hidden) / 32; }
};

struct WeightMaps {
  CUtensorMap codes[2];   // of w1 and w2
  CUtensorMap scales[2];  // shuffled only
};

}  // namespace ulpgate::kernels::moe::hopper
