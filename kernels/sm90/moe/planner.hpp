// The sm90 layer's shapes, and how a config is chosen. It needs no GPU.
#pragma once

#include <array>

#include "kernels/common/moe/plan.hpp"

namespace ulpgate::kernels::moe::hopper {

// The tokens that one wgmma takes. A chunk runs at the first width that holds it, and block_m is one of them.
inline constexpr std::array kWidths{16, 32, 48, 80, 128, 144};
inline constexpr int kWidest = kWidths.back();

// A step is 256 rows of weights by 256 of K. In stage 1 the rows are 128 of gate and their 128 of up.
inline constexpr int kStepRows = 256;
inline constexpr int kStepBlocks = 8;
inline constexpr int kUpColumns = kStepRows / 2;
inline constexpr int kCodeBytes = kStepRows * kStepBlocks * 16;
// Plain scales are copied in aligned words, and a row's eight bytes may lie in three.
inline constexpr int kPlainScalePitch = 12;
inline constexpr int kScaleBytes = kStepRows * kPlainScalePitch;
// A unit is this much of each token in a chunk: a step's activations in s8, or half of them in bf16.
inline constexpr int kUnitRowBytes = 256;

inline constexpr int kSharedBytes = 227 * 1024;
inline constexpr int kHeadBytes = 14 * 1024;  // barriers, tables and alignment
inline constexpr int kMostSlots = 8;

// How a chunk's tiles in stage 2 are cut into items.
struct Runs {
  int tiles;  // at most 32
  int items;
};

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
  int weight_slots;  // in the ring of steps
  int token_slots;   // in the ring of units
  int unit_bytes;
  int scales_start;  // in bytes from the first slot's codes
  int units_start;
  int in_flight;  // steps whose loads may be on their way at once
  bool tries_s8;
};

Schedule make_schedule(const MoeArguments& arguments, MoeConfig config);

const std::vector<MoeConfig>& configs();
MoeConfig choose_config(const MoeArguments& arguments);

}  // namespace ulpgate::kernels::moe::hopper
