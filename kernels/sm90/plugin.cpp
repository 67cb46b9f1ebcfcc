// The sm90 kernels' declarations. They come through the same door as anyone's.
#include <ulpgate/kernel.h>

#include <string>
#include <vector>

#include "kernels/common/from_call.hpp"
#include "kernels/sm90/launch.hpp"
#include "kernels/sm90/quant/shapes.hpp"

namespace ulpgate::kernels::sm90 {
namespace {

int run_gemm(const ulpgate_call* call) {
  std::optional<GemmConfig> config;
  if (call->config != ULPGATE_AUTO_CONFIG) config = gemm_configs().at(call->config);
  return launch_gemm(gemm_arguments(*call), config, call->stream);
}

int run_quant_mx(const ulpgate_call* call) {
  return launch_quant_mx(quant_arguments(*call), call->config, call->stream);
}

int plan_quant_tensor(const ulpgate_call* /*call*/, ulpgate_plan* plan) {
  plan->workspace_bytes = kQuantTensorWorkspaceBytes;
  return 0;
}

int run_quant_tensor(const ulpgate_call* call) { return launch_quant_tensor(quant_arguments(*call), call->stream); }

int run_shuffle(const ulpgate_call* call) { return launch_shuffle(shuffle_arguments(*call), call->stream); }

// The declarations point into this, so it is never copied.
class Catalogue {
 public:
  Catalogue() {
    gemm_names_.reserve(gemm_configs().size());
    for (const GemmConfig& config : gemm_configs()) {
      gemm_configs_.push_back({gemm_names_.emplace_back(config.name()).c_str(), config.domain()});
    }
    for (const QuantShape& shape : kQuantShapes) quant_configs_.push_back({shape.name, nullptr});

    add("sm90_quant_mx", "quant", "exact",
        "scheme == mx && format any && rule any && rounding any && scales any && x_dtype any", run_quant_mx,
        quant_configs_);
    add("sm90_quant_tensor", "quant", "exact", "scheme == tensor && format any && arith any", run_quant_tensor).plan =
        plan_quant_tensor;
    add("sm90_shuffle", "shuffle", "exact", "layout in scale_e8m0,weight_16x16 && inverse any", run_shuffle);
    add("sm90_gemm", "gemm", "sm90_gemm", "variant any && rule any && rounding == rne && out any", run_gemm,
        gemm_configs_);
  }
  Catalogue(const Catalogue&) = delete;
  Catalogue& operator=(const Catalogue&) = delete;

  const ulpgate_kernel* find(size_t index) const { return index < kernels_.size() ? &kernels_[index] : nullptr; }

 private:
  ulpgate_kernel& add(const char* name, const char* op, const char* profile, const char* domain,
                      int (*run)(const ulpgate_call*), const std::vector<ulpgate_config>& configs = {}) {
    return kernels_.emplace_back(ulpgate_kernel{.interface_version = ULPGATE_INTERFACE_VERSION,
                                                .name = name,
                                                .op = op,
                                                .target = "sm90",
                                                .profile = profile,
                                                .domain = domain,
                                                .assumptions = 0,
                                                .flags = ULPGATE_DETERMINISTIC | ULPGATE_CAPTURABLE,
                                                .configs = configs.data(),
                                                .config_count = configs.size(),
                                                .plan = nullptr,
                                                .prepare = nullptr,
                                                .run = run});
  }

  std::vector<std::string> gemm_names_;
  std::vector<ulpgate_config> gemm_configs_;
  std::vector<ulpgate_config> quant_configs_;
  std::vector<ulpgate_kernel> kernels_;
};

}  // namespace
}  // namespace ulpgate::kernels::sm90

const ulpgate_kernel* ulpgate_kernels(size_t index) {
  static const ulpgate::kernels::sm90::Catalogue catalogue;
  return catalogue.find(index);
}
