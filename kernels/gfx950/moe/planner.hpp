// The gfx950 layer's shapes, and how a config is chosen. It needs no GPU.
#pragma once

#include <array>

#include "kernels/common/moe/plan.hpp"

namespace ulpgate::kernels::moe::cdna {

inline constexpr std::array kBlockMs{16, 32, 64, 128};
// bf16 activations take four times the registers, so their chunks are no longer than this in any config.
inline constexpr int kWidestBf16 = 64;

inline constexpr int kStepBlocks = 4;  // the K of one scaled instruction
// A wave takes two groups of 32 rows: gate and up for one MX block of h, or 64 columns of the output.
inline constexpr int kGroupRows = 32;
inline constexpr int kDownColumns = 2 * kGroupRows;
inline constexpr int kLeastWaves = 4;  // in a workgroup

// The waves of a workgroup in stage 1. Those that split one block of h are neighbours.
constexpr int up_waves(int splits) { return splits > kLeastWaves ? splits : kLeastWaves; }

const std::vector<MoeConfig>& configs();
MoeConfig choose_config(const MoeArguments& arguments);

}  // namespace ulpgate::kernels::moe::cdna
