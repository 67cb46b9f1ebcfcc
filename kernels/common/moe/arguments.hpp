// Typed arguments of route, sort and moe, on any target. docs/operators.md has the contracts. All tensors are dense.
#pragma once

#include <ulpgate/kernel.h>

#include <cstdint>

#include "kernels/common/mx_format.hpp"

namespace ulpgate::kernels::moe {

// Up to this many, a workgroup keeps its tables of experts in shared memory. Beyond it they lie in the workspace.
inline constexpr int kMostSharedIds = 2048;

struct RouteArguments {
  bool is_grouped = false;
  bool renormalizes = false;
  int64_t tokens = 0;
  int32_t experts = 0;
  int32_t topk = 0;  // at most 32
  int32_t shared = 0;
  int32_t groups = 0;
  int32_t kept_groups = 0;
  float scale = 1;
  const float* logits = nullptr;
  const float* bias = nullptr;
  int32_t* ids = nullptr;
  float* weights = nullptr;
  void* workspace = nullptr;
};

// Which experts each token goes to. A pair is token * topk + slot.
struct Routing {
  int32_t tokens = 0;
  int32_t topk = 0;
  int32_t id_count = 0;  // ids lie below this
  const int32_t* ids = nullptr;
  const float* weights = nullptr;
  const int32_t* mask = nullptr;  // may be null

  constexpr int64_t pairs() const { return int64_t{tokens} * topk; }
  constexpr bool keeps(int32_t id) const { return id >= 0 && (mask == nullptr || mask[id] != 0); }
};

struct SortArguments {
  Routing routing;
  int32_t block_m = 1;
  int64_t length = 0;  // of sorted_ids
  int32_t* sorted_ids = nullptr;
  float* sorted_weights = nullptr;
  int32_t* sorted_expert_ids = nullptr;
  int32_t* num_valid = nullptr;
  void* workspace = nullptr;
};

// One MXFP4 matrix for each expert. A row's number counts through all experts.
struct ExpertWeights {
  const uint8_t* codes = nullptr;
  const uint8_t* scales = nullptr;
  const float* bias = nullptr;  // may be null
  int32_t rows = 0;             // of one expert, padding included
  int32_t blocks = 0;           // MX blocks in a row, padding included
  bool is_shuffled = false;

  constexpr uint64_t first_row(int32_t expert) const { return static_cast<uint64_t>(expert) * rows; }
  constexpr uint64_t code_offset(uint64_t row, uint32_t block) const {
    return is_shuffled ? (row / 16 * blocks + block) * 256 + row % 16 * 16 : (row * blocks + block) * 16;
  }
  constexpr uint64_t scale_offset(uint64_t row, uint32_t block) const {
    return is_shuffled ? shuffled_scale_offset(row, block, ceil_div(blocks, 8)) : row * blocks + block;
  }
};

// act(g, u) = g * u / (1 + 2^(slope * g)), after g is capped, and u is clamped and raised. SiLU has no limit.
struct Activation {
  float slope = 0;
  float limit = 0;
  float up_offset = 0;
};

// How activations are rounded before each product.
struct ActivationFormat {
  bool is_mxfp4 = true;  // else they stay bf16
  Ties ties = Ties::kEven;
  ScaleRounding rounding;
};

struct MoeArguments {
  Routing routing;
  int32_t experts = 0;
  int32_t hidden = 0;  // H
  int32_t width = 0;   // the columns of h that are computed: I, or Ip where h is exposed
  ExpertWeights w1;
  ExpertWeights w2;
  Activation activation;
  ActivationFormat format;
  const uint16_t* x = nullptr;
  uint16_t* out = nullptr;
  uint8_t* exposed_h = nullptr;  // h_q or h; null unless exposed
  uint8_t* exposed_scales = nullptr;
  void* workspace = nullptr;
};

RouteArguments route_arguments(const ulpgate_call& call);
SortArguments sort_arguments(const ulpgate_call& call);
MoeArguments moe_arguments(const ulpgate_call& call);

}  // namespace ulpgate::kernels::moe
