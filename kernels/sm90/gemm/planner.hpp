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

inline constexpr uint32_t kPieceBytes = 2048;    // 8 tokens by 128 of K, in bf16
inline constexpr uint32_t kFragmentBytes = 512;  // 8 tokens by 16 rows, in f32
inline constexpr uint32_t kMostMailSplits = 4;
inline constexpr uint32_t kMailboxBytes = kMostMailSplits * kFragmentBytes + 128;  // and a line for its counter

// What one block of direct_gemm computes.
struct DirectShape {
  int tokens;
  int rows;
  bool parks = true;  // its output's address, where that was measured to gain
  // A lean one takes K up to 512, aligned rows of A, and the rules even, rceil and ceil. The other takes anything.
  bool is_lean = true;
};

inline constexpr auto kDirectShapes =
    std::to_array<DirectShape>({{8, 16}, {8, 32}, {16, 32}, {16, 48, false}, {16, 64}, {16, 16, false, false}});

// The rounds of streamed_gemm, each of 512 of K.
inline constexpr std::array kStreamedRounds{1, 4};

// What one block of tiled_gemm computes, and with what. A chunk is 128 of K.
struct TiledShape {
  int tokens;
  int rows;          // 64 for each warpgroup of a team
  int teams;         // which take chunks in turn
  int quantizers;    // warps that make the activation operand; with none, an earlier pass does
  int slots;         // chunks in shared memory
  int ahead;         // chunks on their way at once; after an earlier pass, those asked for before it ends
  int pending;       // pairs of wgmmas in flight, as the registers allow
  int max_splits;    // of K, over a cluster; bounded by the room for partial sums
  bool looks_ahead;  // reads the next chunk's weights before it ends this one's products
  int sharers = 1;   // neighbouring blocks that each quantize a part. With two, a share of K must fit the slots.
};

inline constexpr auto kTiledShapes = std::to_array<TiledShape>({
    {16, 64, 2, 4, 8, 4, 2, 8, true},
    {16, 128, 2, 4, 12, 4, 2, 8, true},
    {32, 64, 4, 8, 12, 6, 1, 4, false},
    {32, 128, 2, 8, 8, 3, 2, 8, false},
    {64, 128, 1, 8, 7, 3, 2, 4, true},
    {64, 128, 1, 8, 8, 3, 2, 2, true, 2},
    {64, 192, 1, 8, 6, 2, 2, 4, true},
    {64, 64, 2, 0, 10, 3, 2, 1, true},
    {128, 64, 1, 0, 6, 3, 2, 1, true},
    {128, 128, 1, 0, 5, 3, 2, 1, false},
    {128, 192, 1, 0, 4, 3, 1, 1, false},
});

enum class GemmMethod : uint8_t { kSimple, kDirect, kStreamed, kTiled };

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
  std::string domain() const;
  bool takes(const GemmArguments& arguments) const;

  int64_t tokens_at_once(const GemmArguments& arguments) const;  // more take several launches
  size_t workspace_bytes(const GemmArguments& arguments) const;
  size_t state_bytes(const GemmArguments& arguments) const;
};

const std::vector<GemmConfig>& gemm_configs();

// The config that a short cost model ranks first, among those that take these arguments.
GemmConfig choose_gemm_config(const GemmArguments& arguments, int sm_count);

}  // namespace ulpgate::kernels::sm90
