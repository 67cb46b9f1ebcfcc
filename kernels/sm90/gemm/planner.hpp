// The GEMM's configurations, and the choice among them. Pure host code, so tests need no GPU.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/common/arguments.hpp"

namespace ulpgate::kernels::sm90 {

// What one block of direct_gemm computes.
struct DirectShape {
  int tokens;
  int rows;
  bool needs_aligned_a = true;
};

inline constexpr std::array<DirectShape, 7> kDirectShapes{{{8, 16}, {8, 32}, {16, 32}, {16, 48}, {32, 32}, {16, 64}, {16, 16, false}}};

// What one block of tiled_gemm computes, and with what. A chunk is 128 of K.
struct TiledShape {
  int tokens;
  int rows;          // 64 for each multiplying warpgroup
  int quantizers;    // warps that make the activation operand
  int stages;        // chunks of activations in shared memory
  int depth;         // chunks of weights in shared memory
  int early;         // of those, how many are asked for before the first activations are there
  int max_splits;    // of K, over a cluster; bounded by the room for partial sums
  int blocks_per_sm;
};

inline constexpr std::array<TiledShape, 17> kTiledShapes{{
    {16, 64, 8, 8, 8, 7, 8, 2},
    {16, 64, 8, 8, 8, 3, 8, 2},
    {16, 64, 8, 8, 4, 3, 8, 2},
    {16, 64, 4, 8, 8, 3, 8, 3},
    {16, 128, 8, 8, 8, 3, 8, 1},
    {16, 192, 8, 8, 4, 3, 8, 1},
    {32, 64, 8, 4, 4, 3, 8, 2},
    {32, 128, 8, 4, 4, 3, 8, 1},
    {32, 192, 4, 4, 4, 3, 4, 1},
    {64, 64, 8, 4, 4, 3, 4, 1},
    {64, 128, 8, 4, 4, 3, 8, 1},
    {64, 128, 8, 4, 8, 2, 4, 1},
    {64, 128, 8, 4, 4, 1, 4, 1},
    {64, 192, 8, 4, 4, 3, 4, 1},
    {64, 192, 8, 4, 4, 1, 4, 1},
    {64, 192, 4, 4, 4, 1, 4, 1},
    {128, 128, 8, 4, 4, 2, 2, 1},
}};

enum class GemmMethod : uint8_t { kSimple, kDirect, kTiled };

struct GemmConfig {
  GemmMethod method = GemmMethod::kSimple;
  int shape = 0;  // an index into the method's table
  int splits = 1;

  std::string name() const;  // "tiled_64x128_k2"
  bool needs_aligned_a() const;
  bool takes(const GemmArguments& arguments) const;
  bool operator==(const GemmConfig&) const = default;
};

const std::vector<GemmConfig>& gemm_configs();

// The config that a short cost model ranks first, among those that take these arguments.
GemmConfig choose_gemm_config(const GemmArguments& arguments, int sm_count);

}  // namespace ulpgate::kernels::sm90
