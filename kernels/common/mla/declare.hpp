// The declarations of the MLA kernels.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/common/catalogue.hpp"
#include "kernels/common/from_call.hpp"
#include "kernels/common/mla/merge.hpp"
#include "kernels/common/mla/planner.hpp"

namespace ulpgate::kernels::mla {

// Each target defines this.
void add_kernels(Catalogue& catalogue);

inline std::string decode_domain(const std::string& dtypes) {
  return "mode == decode && " + dtypes + " && queries any && causal any && lse any && sm_scale any";
}

inline std::optional<Config> config_of(const ulpgate_call& call, const std::vector<Config>& configs) {
  if (call.config == ULPGATE_AUTO_CONFIG) return std::nullopt;
  return configs.at(call.config);
}

inline void add_merge(Catalogue& catalogue) {
  catalogue.add("mla_merge", "mla", "mla_merge_f32", "mode == merge && queries any && lse any",
                [](const ulpgate_call* call) { return launch_merge(mla_merge_arguments(*call), call->stream); });
}

}  // namespace ulpgate::kernels::mla
