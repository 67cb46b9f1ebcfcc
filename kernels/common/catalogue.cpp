#include "kernels/common/catalogue.hpp"

#include "kernels/common/from_call.hpp"
#include "kernels/common/launch.hpp"
#include "kernels/common/quant/shapes.hpp"

namespace ulpgate::kernels {
namespace {

int run_quant_mx(const ulpgate_call* call) {
  return launch_quant_mx(quant_arguments(*call), call->config, call->stream);
}

int plan_quant_tensor(const ulpgate_call* /*call*/, ulpgate_plan* plan) {
  plan->workspace_bytes = kQuantTensorWorkspaceBytes;
  return 0;
}

int run_quant_tensor(const ulpgate_call* call) { return launch_quant_tensor(quant_arguments(*call), call->stream); }

int run_shuffle(const ulpgate_call* call) { return launch_shuffle(shuffle_arguments(*call), call->stream); }

}  // namespace

Catalogue::Catalogue(const char* target, void (*add_own)(Catalogue&)) : target_(target) {
  std::vector<Config> quant_configs;
  quant_configs.reserve(kQuantShapes.size());
  for (const QuantShape& shape : kQuantShapes) quant_configs.push_back({shape.name});
  add("quant_mx", "quant", "exact",
      "scheme == mx && format any && rule any && rounding any && scales any && x_dtype any", run_quant_mx,
      quant_configs);
  add("quant_tensor", "quant", "exact", "scheme == tensor && format any && arith any", run_quant_tensor).plan =
      plan_quant_tensor;
  add("shuffle", "shuffle", "exact", "layout in scale_e8m0,weight_16x16 && inverse any", run_shuffle);
  add_own(*this);
}

ulpgate_kernel& Catalogue::add(const std::string& name, const char* op, const char* profile, const char* domain,
                               int (*run)(const ulpgate_call*), const std::vector<Config>& configs) {
  std::vector<ulpgate_config>& kept = configs_.emplace_back();
  for (const Config& config : configs) kept.push_back({keep(config.name), keep(config.domain)});
  ulpgate_kernel& kernel = kernels_.emplace_back();
  kernel.interface_version = ULPGATE_INTERFACE_VERSION;
  kernel.name = keep(std::string(target_) + "_" + name);
  kernel.op = op;
  kernel.target = target_;
  kernel.profile = profile;
  kernel.domain = keep(domain);
  kernel.flags = ULPGATE_DETERMINISTIC | ULPGATE_CAPTURABLE;
  kernel.configs = kept.data();
  kernel.config_count = kept.size();
  kernel.run = run;
  return kernel;
}

}  // namespace ulpgate::kernels
