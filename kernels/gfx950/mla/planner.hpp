// The choice of the gfx950 MLA kernel's configuration. Pure host code, so tests need no GPU.
#pragma once

#include <optional>
#include <vector>

#include "kernels/common/mla/planner.hpp"

namespace ulpgate::kernels::gfx950 {

const std::vector<mla::Config>& mla_configs();

// Without a config, it chooses by shape.
mla::Schedule plan_mla(const mla::DecodeArguments& arguments, std::optional<mla::Config> config);

}  // namespace ulpgate::kernels::gfx950
