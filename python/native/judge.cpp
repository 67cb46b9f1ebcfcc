// The contracts, the models and the judge behind one C entry point, for ulpgate/_native.py. Requests and replies are
// JSON.
#include <ulpgate/kernel.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "reference/error.hpp"
#include "verify/cases/case_file.hpp"
#include "verify/comparison.hpp"
#include "verify/device/kernel.hpp"
#include "verify/judge/tolerances.hpp"
#include "verify/report/reports.hpp"

namespace ulpgate {
namespace {

using nlohmann::json;

Tensors copies_of(std::span<const ulpgate_tensor> dense) {
  Tensors tensors;
  for (const ulpgate_tensor& view : dense) {
    Tensor& tensor = tensors[view.name] =
        Tensor(static_cast<Format>(view.format), Shape(view.shape, view.shape + view.rank));
    std::copy_n(static_cast<const uint8_t*>(view.data), tensor.bytes().size(), tensor.bytes().begin());
  }
  return tensors;
}

Params fields_of(const json& request) {
  Params fields;
  for (const auto& [key, value] : request.at("params").items()) fields.set(key, value.get<std::string>());
  return fields;
}

Case case_of(const json& request, Tensors inputs) {
  Case subject = make_case(request.at("op").get<std::string>(), fields_of(request), &inputs);
  subject.stored_inputs = std::make_shared<const Tensors>(std::move(inputs));
  return subject;
}

json compare(const json& request, const Case& subject, Tensors got) {
  require_outputs(got, subject);
  const auto path = request.at("tolerances").get<std::string>();
  const Tolerances tolerances = path.empty() ? Tolerances::built_in() : Tolerances::load(path);
  const Profile& profile = tolerances.profile(request.at("profile").get<std::string>(), subject.contract().name);
  Ledger ledger;
  ledger.add({"compare", "", subject.name(), compare_outputs(subject, profile, got)});
  return json::parse(json_report(ledger, ""));
}

// The call that a kernel would get, and what each of the `domains` has against it.
json describe(const json& request) {
  const Workload& workload = workload_named(request.at("op").get<std::string>());
  const Case subject{.workload = &workload, .params = workload.contract.complete(fields_of(request))};
  json reply{{"params", subject.params.values()}, {"tensors", json::array()}, {"objections", json::array()}};
  for (const TensorSpec& spec : subject.tensors()) {
    if (spec.role == TensorSpec::Role::kOtherOutput) continue;
    reply["tensors"].push_back({{"name", spec.name},
                                {"format", static_cast<int>(spec.format)},
                                {"shape", spec.shape},
                                {"is_input", spec.is_input()}});
  }
  for (const json& domain : request.at("domains")) {
    const Kernel kernel({"", "", workload.contract.name, "", "", domain.get<std::string>(), 0, 0, {}}, 0);
    reply["objections"].push_back(kernel.objection(subject).value_or(""));
  }
  return reply;
}

json answer(const json& request, std::span<const ulpgate_tensor> tensors) {
  const auto verb = request.at("verb").get<std::string>();
  if (verb == "describe") return describe(request);
  const auto input_count = request.at("input_count").get<size_t>();
  const Case subject = case_of(request, copies_of(tensors.first(input_count)));
  if (verb == "compare") return compare(request, subject, copies_of(tensors.subspan(input_count)));
  write_case_file(request.at("path").get<std::string>(), subject, request.at("note").get<std::string>());
  return json::object();
}

}  // namespace

// The reply lasts until this thread's next request. It has the key "error" if the request failed.
extern "C" __attribute__((visibility("default"))) const char* ulpgate_request(const char* request,
                                                                              const ulpgate_tensor* tensors,
                                                                              size_t count) {
  thread_local std::string text;
  json reply;
  try {
    reply = answer(json::parse(request), {tensors, count});
  } catch (const std::exception& error) {
    reply = {{"error", error.what()}};
  }
  text = reply.dump(-1, ' ', false, json::error_handler_t::replace);
  return text.c_str();
}

}  // namespace ulpgate
