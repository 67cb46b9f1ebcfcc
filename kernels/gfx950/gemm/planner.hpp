// The GEMM's configurations, and the choice among them. Pure host code, so tests need no GPU.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/common/arguments.hpp"

namespace ulpgate::kernels::gfx950 {

// A fragment is the 16 tokens by 16 rows of one matrix instruction, and a step its 128 of K.
inline constexpr uint32_t kFragmentSide = 16;
inline constexpr uint32_t kFragmentBytes = kFragmentSide * kFragmentSide * sizeof(float);
inline constexpr uint32_t kStepBlocks = 4;

enum class GemmMethod : uint8_t {
  kDirect,  // the waves share out K, and each quantizes its own part of A
  kAny,     // the same for any stride and alignment of A
  kTiled,   // the waves share out the rows, and quantized A passes through LDS
};

// What one workgroup computes, and with what.
struct GemmShape {
  GemmMethod method;
  uint32_t tokens;
  uint32_t rows;
  uint32_t waves;
  uint32_t max_splits = 1;  // of K, over workgroups

  constexpr uint32_t fragments() const { return tokens / kFragmentSide * (rows / kFragmentSide); }
};

inline constexpr std::array<GemmShape, 8> kGemmShapes{{
    {GemmMethod::kAny, 16, 16, 4},
    {GemmMethod::kDirect, 16, 16, 4},
    {GemmMethod::kDirect, 16, 32, 4},
    {GemmMethod::kDirect, 16, 64, 8, 8},
    {GemmMethod::kDirect, 16, 128, 8, 4},
    {GemmMethod::kDirect, 32, 96, 4},
    {GemmMethod::kTiled, 64, 128, 4},
    {GemmMethod::kTiled, 128, 256, 8},
}};

struct GemmConfig {
  size_t index = 0;  // into kGemmShapes
  uint32_t splits = 1;

  const GemmShape& shape() const { return kGemmShapes.at(index); }
  std::string name() const;  // "direct_16x64_k7"
  // The cases that it takes, as a kernel domain; `takes` is the test on real arguments, whose pointers may be null.
  const char* domain() const;
  bool takes(const GemmArguments& arguments) const;

  uint64_t tiles(const GemmArguments& arguments) const;
  // A short K takes fewer splits, so that none is empty.
  uint32_t split_steps(const GemmArguments& arguments) const;
  uint32_t used_splits(const GemmArguments& arguments) const;
  // With K split: each split's sums, and a counter for each fragment.
  uint64_t workspace_bytes(const GemmArguments& arguments) const;
  uint64_t state_bytes(const GemmArguments& arguments) const;
};

const std::vector<GemmConfig>& gemm_configs();

// The config that a short cost model ranks first, among those that take these arguments.
GemmConfig choose_gemm_config(const GemmArguments& arguments);

}  // namespace ulpgate::kernels::gfx950
