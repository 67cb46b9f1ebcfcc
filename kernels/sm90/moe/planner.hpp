// The sm90 layer's shapes, and how a config is chosen. It needs no GPU.
#pragma once

#include <array>

#include "kernels/common/moe/plan.hpp"

namespace ulpgate::kernels::moe::hopper {

// The tokens that one wgmma takes. A chunk runs at 8 or the first of these that holds it, and block_m is one of them.
inline constexpr std::array kWidths{16, 32, 48, 80, 128, 144};
inline constexpr int kWidest = kWidths.back();

// A chunk that runs at `width` has more tokens than this.
consteval int width_below(int width) {
  int below = width > 8 ? 8 : 0;
  for (const int other : kWidths) below = other < width ? other : below;
  return below;
}

// A step is 256 rows of weights by 256 of K. In stage 1 the rows are 128 of gate and their 128 of up.
inline constexpr int kStepRows = 256;
inline constexpr int kStepBlocks = 8;
inline constexpr int kUpColumns = kStepRows / 2;
inline constexpr int kCodeBytes = kStepRows * kStepBlocks * 16;
// Plain scales are copied in aligned words, and a row's eight bytes may lie in three.
inline constexpr int kPlainScalePitch = 12;
inline constexpr int kScaleBytes = kStepRows * kPlainScalePitch;
inline constexpr int kWeightSlotBytes = kCodeBytes + kScaleBytes;
// A unit is this much of each token in a chunk: a step's activations in s8, or half of them in bf16.
inline constexpr int kUnitRowBytes = 256;
// A slot in the ring of tokens holds one unit. Up to this width it holds both of a bf16 step, one in each half.
inline constexpr int kWidestPaired = 48;

inline constexpr int kSharedBytes = 227 * 1024;
inline constexpr int kHeadBytes = 14 * 1024;  // barriers and tables
inline constexpr int kMostSlots = 8;

// How a chunk's tiles in stage 2 are cut into items.
struct Runs {
  int tiles;
  int items;
};
inline constexpr int kLongestRun = 32;  // a word has a bit for each tile

// What follows from a config and the sizes.
struct Schedule {
  int up_tiles;    // of 128 columns of h
  int up_steps;    // along H
  int splits;      // the config's, where there are steps enough
  int down_tiles;  // of 256 columns of the output
  int down_steps;  // along I
  Runs early;
  Runs late;
  int late_chunks;
  bool has_even_chunks;  // all cost about the same, so each block may take a single run
  int lag;               // the chunks by which stage 1 runs ahead of stage 2
  int weight_slots;      // in the ring of steps
  int token_slots;
  int token_slot_bytes;
  int tokens_start;  // in bytes from the first slot of weights
  int in_flight;     // steps whose loads may be on their way at once
  int warm_steps;    // of each first item, which are fetched to L2 while the first kernel runs
  bool tries_s8;
};

Schedule make_schedule(const MoeArguments& arguments, MoeConfig config);

const std::vector<MoeConfig>& configs();
MoeConfig choose_config(const MoeArguments& arguments);

}  // namespace ulpgate::kernels::moe::hopper
