// The GEMM's configurations, and the choice among them. Pure host code, so tests need no GPU.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/common/arguments.hpp"

namespace ulpgate::kernels::sm90 {

// The rows of one block of simple_gemm, and its warps.
inline constexpr uint32_t kSimpleRows = 8;

// What one block of direct_gemm computes.
struct DirectShape {
  int tokens;
  int rows;
  // A lean one takes K up to 512, aligned rows of A, and the rules even, rceil and ceil. The other takes anything.
  bool is_lean = true;
};

inline constexpr std::array<DirectShape, 6> kDirectShapes{
    {{8, 16}, {8, 32}, {16, 32}, {16, 48}, {16, 64}, {16, 16, false}}};

// What one block of tiled_gemm computes, and with what. A stage is 256 of K.
struct TiledShape {
  int tokens;
  int rows;        // 64 for each multiplying warpgroup
  int quantizers;  // warps that make the activation operand
  int stages;      // in shared memory
  int ahead;       // stages on their way at once
  int batch;       // words of codes to a group of wgmmas, as the registers allow
  int max_splits;  // of K, over a cluster; bounded by the room for partial sums
  int blocks_per_sm;
};

inline constexpr std::array<TiledShape, 6> kTiledShapes{{
    {16, 64, 4, 4, 2, 4, 8, 2},
    {16, 128, 8, 6, 2, 4, 8, 1},
    {32, 64, 8, 4, 2, 1, 4, 2},
    {32, 128, 8, 4, 2, 2, 8, 1},
    {64, 128, 8, 4, 1, 2, 4, 1},
    {64, 192, 8, 3, 1, 1, 4, 1},
}};

enum class GemmMethod : uint8_t { kSimple, kDirect, kTiled };

struct GemmConfig {
  GemmMethod method = GemmMethod::kSimple;
  int shape = 0;  // an index into the method's table
  int splits = 1;

  struct Tile {
    int tokens;
    int rows;
  };

  Tile tile() const;         // of one block
  std::string name() const;  // "tiled_64x128_k2"
  // The cases that it takes when tensors are aligned, as a kernel domain; `takes` is the test on real arguments.
  const char* domain() const;
  bool takes(const GemmArguments& arguments) const;
};

const std::vector<GemmConfig>& gemm_configs();

// The config that a short cost model ranks first, among those that take these arguments.
GemmConfig choose_gemm_config(const GemmArguments& arguments, int sm_count);

}  // namespace ulpgate::kernels::sm90
