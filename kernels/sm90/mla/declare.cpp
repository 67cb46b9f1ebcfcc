#include "kernels/common/mla/declare.hpp"
#include "kernels/sm90/device.hpp"
#include "kernels/sm90/mla/launch.hpp"

namespace ulpgate::kernels {
namespace {

int plan_call(const ulpgate_call& call, const mla::DecodeArguments& arguments, sm90::MlaPlan& plan) {
  int sm_count = 0;
  const int status = sm90::count_sms(sm_count);
  if (status == 0) plan = sm90::plan_mla(arguments, mla::config_of(call, sm90::mla_configs()), sm_count);
  return status;
}

// A failure to count the SMs is left for run_decode to report.
int plan_decode(const ulpgate_call* call, ulpgate_plan* sizes) {
  sm90::MlaPlan plan;
  plan_call(*call, mla_decode_arguments(*call), plan);
  sizes->workspace_bytes = plan.workspace_bytes;
  sizes->state_bytes = plan.state_bytes;
  return 0;
}

int run_decode(const ulpgate_call* call) {
  const mla::DecodeArguments arguments = mla_decode_arguments(*call);
  sm90::MlaPlan plan;
  const int status = plan_call(*call, arguments, plan);
  return status != 0 ? status : sm90::launch_mla(arguments, plan, call->stream);
}

}  // namespace

void mla::add_kernels(Catalogue& catalogue) {
  const auto add_decode = [&](const char* name, const char* profile, const char* dtypes) {
    catalogue.add(name, "mla", profile, decode_domain(dtypes).c_str(), run_decode, declared(sm90::mla_configs())).plan =
        plan_decode;
  };
  // An fp8 cache is multiplied in f16, which rounds differently.
  add_decode("mla", "sm90_mla", "kv_dtype in bf16,mxfp4");
  add_decode("mla_fp8", "sm90_mla_fp8", "kv_dtype == e4m3fn && q_dtype any");
  add_merge(catalogue);
}

}  // namespace ulpgate::kernels
