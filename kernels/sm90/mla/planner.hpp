// The sm90 MLA kernels' configurations, and the choice among them. Pure host code, so tests need no GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/common/mla/planner.hpp"

namespace ulpgate::kernels::sm90 {

inline constexpr int kMlaNarrowRows = 16;
inline constexpr int kMlaWideRows = 64;
inline constexpr size_t kMailBytesPerBlock = 36868;
inline constexpr size_t kPartialBytesPerBlock = 147456;
inline constexpr size_t kCountBytesPerBlock = 8;

const std::vector<mla::Config>& mla_configs();

struct MlaPlan {
  mla::Schedule schedule;
  int in_flight = 0;       // tiles; narrow only
  int guessed_tiles = 0;   // likewise
  bool is_paired = false;  // wide only: two blocks of a team share the unpacking of MXFP4
  size_t workspace_bytes = 0;
  size_t state_bytes = 0;
};

// Without a config, it chooses by shape.
MlaPlan plan_mla(const mla::DecodeArguments& arguments, std::optional<mla::Config> config, int sm_count);

}  // namespace ulpgate::kernels::sm90
