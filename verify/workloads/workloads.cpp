#include "verify/workloads/workloads.hpp"

#include <fmt/core.h>

#include <cmath>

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

int64_t plain_offset(const formats::Layout& layout, int64_t row, int64_t column) {
  return row * layout.columns + column;
}

int64_t padded_plain_offset(const formats::Layout& layout, int64_t row, int64_t column) {
  return row * layout.padded_columns() + column;
}

int64_t unpadded_stride_offset(const formats::Layout& layout, int64_t row, int64_t column) {
  return row / 32 * 32 * layout.columns + layout.offset(row % 32, column);
}

Convention misplaced(std::string matches_if, std::string output, const formats::Layout& layout, OffsetRule offset) {
  return {std::move(matches_if), nullptr,
          [name = std::move(output), layout, offset](const Tensors& /*inputs*/, Expectations& outputs) {
            Expectation& moved = outputs.at(name);
            const Tensor right = moved.bits;
            moved.unspecified.assign(right.size(), 1);
            for (int64_t i = 0; i < layout.plain_rows() * layout.columns; ++i) {
              const int64_t at = offset(layout, i / layout.columns, i % layout.columns);
              moved.bits.set_code(at, right.code(layout.offset(i / layout.columns, i % layout.columns)));
              moved.unspecified[at] = 0;
            }
          }};
}

void multiply_output(Expectation& output, double factor) {
  Sums sums{output.sums->value, output.sums->error, {}};
  for (size_t i = 0; i < sums.value.size(); ++i) {
    sums.value[i] *= factor;
    if (std::isfinite(sums.value[i]))
      sums.error[i] = rounded_up_error(std::abs(factor) * sums.error[i] + 4 * kUnitRoundoff * std::abs(sums.value[i]));
  }
  output.sums = std::make_shared<const Sums>(std::move(sums));
}

std::string left_out(const std::string& noun, int64_t first, int64_t last) {
  return first == last ? fmt::format("{} {} is left out", noun, first)
                       : fmt::format("{}s {} to {} are left out", noun, first, last);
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
