#include "reference/operators/operators.hpp"
#include "reference/text.hpp"
#include "verify/cases/families.hpp"
#include "verify/workloads/workloads.hpp"

namespace ulpgate {
namespace {

// Every pattern of up to 16 bits in turn, from a random start. An f32 takes its low half from around a bf16 tie.
void sweep(Tensor& tensor, Random random) {
  const formats::ElementFormat* element = info(tensor.format()).element;
  const int bits = element != nullptr ? element->bits() : 8;
  const auto start = static_cast<uint32_t>(random.bits());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const uint32_t code = start + static_cast<uint32_t>(i);
    tensor.set_code(i, bits == 32 ? code << 16 | random.pick({0U, 0U, 1U, 0x7FFFU, 0x8000U, 0x8001U, 0xFFFFU})
                                  : code % (1U << bits));
  }
}

void fill_cast(Tensors& inputs, const Params& params, const std::string& family, uint64_t seed) {
  Tensor& input = inputs.begin()->second;
  if (family == "sweep" || params.is("mode", "decode")) {
    sweep(input, Random(seed));
    return;
  }
  const Format target = format_named(split(params.text("formats"), ",").front());
  // bf16's own ties are in the sweep; its whole range would overflow the patterns.
  fill_values(input, *find_family(family), seed, target == Format::kBf16 ? formats::kE5m2 : *info(target).element);
}

std::optional<std::string> other_flavour(const std::string& format) {
  for (const auto& [one, other] : {std::pair{"e4m3fn", "e4m3fnuz"}, {"e5m2", "e5m2fnuz"}}) {
    if (format == one || format == other) return format == one ? other : one;
  }
  return std::nullopt;
}

Convention encoded_as(const std::string& format, const std::string& other) {
  return {"fp8 is the other flavour (formats=" + other + ")",
          [other](Params& params, Tensors& /*inputs*/) { params.set("formats", other); },
          [format, other](const Tensors& /*inputs*/, Expectations& outputs) { outputs[format] = outputs.at(other); }};
}

Convention decoded_as(const std::string& other) {
  return {"fp8 is the other flavour (format=" + other + ")", [other](Params& /*params*/, Tensors& inputs) {
            inputs.at("codes").reinterpret(format_named(other), inputs.at("codes").shape());
          }};
}

std::vector<Convention> cast_conventions(const Params& params) {
  std::vector<Convention> all = rounding_conventions(params);
  const bool encodes = params.is("mode", "encode");
  const std::string& format = params.text(encodes ? "formats" : "format");
  if (const auto other = other_flavour(format))
    all.push_back(encodes ? encoded_as(format, *other) : decoded_as(*other));
  if (encodes) {
    all.push_back(other_value("overflow saturates", "saturate", "1"));
    all.push_back(other_value("overflow does not saturate", "saturate", "0"));
  }
  return all;
}

}  // namespace

const Workload& cast_workload() {
  static const Workload workload{
      .contract = cast_contract(),
      .families = {"sweep", "normal", "ties", "bits", "wide", "nonfinite"},
      .fill = fill_cast,
      .suites = {{"edges",
                  {"mode=decode format={e2m1,e2m3,e3m2,e4m3fn,e4m3fnuz,e5m2,e5m2fnuz,e8m0} n={0,1,257}",
                   "formats={e2m1,e2m3,e3m2,e4m3fn,e4m3fnuz,e5m2,e5m2fnuz,bf16} saturate={0,1} x_dtype={bf16,f32}",
                   "formats={e2m1,e4m3fn} rounding={rne,away,zero} x_dtype=f32 n={0,1,1001} values=ties"}}},
      .conventions = cast_conventions,
  };
  return workload;
}

}  // namespace ulpgate
