#include "verify/workloads/workloads.hpp"

#include "reference/error.hpp"
#include "reference/operators/mx_params.hpp"
#include "reference/text.hpp"

namespace ulpgate {

const std::vector<const Workload*>& workloads() {
  static const std::vector all{&cast_workload(), &quant_workload(), &shuffle_workload(), &gemm_workload(),
                               &mla_workload(),  &route_workload(), &sort_workload(),    &moe_workload()};
  return all;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const Workload* workload : workloads()) names.push_back(workload->contract.name);
  return names;
}

const Workload& workload_named(std::string_view op) {
  for (const Workload* workload : workloads()) {
    if (workload->contract.name == lowercase(op)) return *workload;
  }
  throw InputError(unknown_name("operator", op, operator_names()));
}

Convention other_value(std::string matches_if, const std::string& name, const std::string& value) {
  return {std::move(matches_if) + " (" + name + "=" + value + ")",
          [name, value](Params& params, Tensors& /*inputs*/) { params.set(name, value); }};
}

Convention swapped_nibbles(const std::string& whose, std::vector<std::string> tensors) {
  return {whose + " first element of a pair is the high nibble",
          [names = std::move(tensors)](Params& /*params*/, Tensors& inputs) {
            for (const std::string& name : names) {
              if (!inputs.contains(name)) continue;
              for (uint8_t& pair : inputs.at(name).bytes()) pair = static_cast<uint8_t>(pair << 4 | pair >> 4);
            }
          }};
}

std::vector<Convention> rounding_conventions(const Params& params) {
  std::vector<Convention> conventions;
  if (params.has("rounding")) {
    conventions = {other_value("ties round to even", "rounding", "rne"),
                   other_value("ties round away from zero", "rounding", "away"),
                   other_value("ties round toward zero", "rounding", "zero")};
  }
  if (params.has("rule")) {
    for (const std::string& rule : rule_param().choices) {
      conventions.push_back(other_value("scales follow another rule", "rule", rule));
    }
  }
  return conventions;
}

}  // namespace ulpgate
