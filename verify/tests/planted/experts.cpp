// A plug-in of MoE kernels for the host. Each config of the first two kernels is an honest way to compute the layer.
// Each of the others has one fault.
#include <numeric>
#include <string>
#include <vector>

#include "reference/formats/layout.hpp"
#include "reference/formats/mx.hpp"
#include "verify/tests/planted/support.hpp"

namespace ulpgate::planted {
namespace {

using formats::kBlockSize;

enum class Fault : uint8_t {
  kNone,
  kDropsExpert,  // the one whose number is the config's
  kWeightTwice,
  kGateAndUpSwapped,
  kOutputNotCleared,
  kNoQuantization,
  kUnroundedH,
  kWrongScaleOfH,  // of one expert
};

struct Method {
  Unit unit = Unit::kForward;
  size_t splits = 1;  // of stage 1
  int exp_ulps = 0;
  bool experts_descend = false;
};

constexpr std::array<ulpgate_config, 3> kConfigs{{{"backward", nullptr}, {"split", nullptr}, {"matrix_unit", nullptr}}};
constexpr std::array<Method, kConfigs.size() + 1> kMethods{{
    {},
    {.unit = Unit::kBackward, .exp_ulps = 2, .experts_descend = true},
    {.splits = 3, .exp_ulps = 2},
    {.unit = Unit::kHopper, .splits = 2, .exp_ulps = 1, .experts_descend = true},
}};

// One expert's w1 or w2, as [K, rows].
std::vector<float> transposed_weights(const ulpgate_call* call, const std::string& prefix, int64_t expert) {
  const bool is_shuffled = is(call, "layout", "shuffled");
  const ulpgate_tensor& codes = *ulpgate_find_tensor(call, (prefix + (is_shuffled ? "_shuffled" : "_q")).c_str());
  const uint8_t* scales = data<uint8_t>(call, (prefix + (is_shuffled ? "_scale_shuffled" : "_scale")).c_str());
  const int64_t rows = codes.shape[1];
  const int64_t blocks = codes.shape[2] / 16;
  const formats::Layout code_layout{formats::LayoutKind::kWeight16x16, codes.shape[0] * rows, codes.shape[2]};
  const formats::Layout scale_layout{formats::LayoutKind::kScaleE8m0, code_layout.rows, blocks};
  std::vector<float> weights(rows * blocks * kBlockSize);
  for (int64_t block = 0; block < blocks; ++block) {
    for (int64_t n = 0, row = expert * rows; n < rows; ++n, ++row) {
      const int64_t plain = row * blocks + block;
      const float scale = scale_value(scales[is_shuffled ? scale_layout.offset(row, block) : plain]);
      const uint8_t* bytes =
          static_cast<const uint8_t*>(codes.data) + (is_shuffled ? code_layout.offset(row, block * 16) : plain * 16);
      for (int64_t i = 0; i < kBlockSize; ++i)
        weights[(block * kBlockSize + i) * rows + n] = scale * fp4_value(bytes[i / 2] >> (i % 2 * 4));
    }
  }
  return weights;
}

class Layer {
 public:
  Layer(const ulpgate_call* call, bool is_atomic, Fault fault)
      : call_(call),
        is_atomic_(is_atomic),
        fault_(fault),
        method_(kMethods.at(fault == Fault::kNone ? call->config + 1 : 0)),
        topk_(length(call, "topk_ids", 1)),
        hidden_(length(call, "x", 1)),
        padded_(ulpgate_integer(call, "hidden_padded")),
        width_(ulpgate_integer(call, "expert_padded")),
        out_(length(call, "x", 0) * hidden_) {}

  int run() {
    auto* out = data<uint16_t>(call_, "out");
    if (fault_ == Fault::kOutputNotCleared)
      std::transform(out, out + out_.size(), out_.begin(), formats::bf16_to_float);
    const int32_t* mask = data<int32_t>(call_, "expert_mask");
    const int64_t ids = ulpgate_integer(call_, "global_experts");
    for (int64_t i = 0; i < ids; ++i) {
      const int64_t id = method_.experts_descend ? ids - 1 - i : i;
      if ((mask != nullptr && mask[id] == 0) || (fault_ == Fault::kDropsExpert && id == call_->config)) continue;
      run_expert(id, mask != nullptr ? std::accumulate(mask, mask + id, 0) : id);
    }
    std::ranges::transform(out_, out, bf16_code);
    return 0;
  }

 private:
  void run_expert(int64_t id, int64_t expert) {
    const int32_t* ids = data<int32_t>(call_, "topk_ids");
    const int64_t pairs = length(call_, "topk_ids", 0) * topk_;
    if (std::count(ids, ids + pairs, id) == 0) return;
    const std::vector<float> w1 = transposed_weights(call_, "w1", expert);
    const std::vector<float> w2 = transposed_weights(call_, "w2", expert);
    for (int64_t pair = 0; pair < pairs; ++pair) {
      if (ids[pair] == id) stage_two(pair, expert, w2, stage_one(pair, expert, w1));
    }
  }

  // R(v), in place. `codes` and `scales` may be null.
  void requantize(std::vector<float>& values, uint8_t* codes, uint8_t* scales, int scale_error = 0) const {
    if (is(call_, "act_quant", "none") || fault_ == Fault::kNoQuantization) return;
    const auto index_of = [&](const char* name, std::initializer_list<std::string_view> choices) {
      return std::ranges::find(choices, std::string_view(ulpgate_text(call_, name))) - choices.begin();
    };
    const auto rule =
        static_cast<formats::ScaleRule>(index_of("act_quant", {"floor", "even", "rceil", "ceil", "nearest"}));
    const auto ties = static_cast<formats::Ties>(index_of("rounding", {"rne", "away", "zero"}));
    for (size_t index = 0; index < values.size() / kBlockSize; ++index) {
      formats::BlockValues floats{};
      std::copy_n(&values[index * kBlockSize], kBlockSize, floats.begin());
      formats::MxBlock block = quantize_block(floats, formats::kE2m1, rule, ties);
      block.scale = static_cast<uint8_t>(block.scale + scale_error);
      for (int i = 0; i < kBlockSize; ++i)
        values[index * kBlockSize + i] = scale_value(block.scale) * fp4_value(block.codes[i]);
      if (codes == nullptr) continue;
      pack_fp4(block, {codes + index * 16, 16});
      scales[index] = block.scale;
    }
  }

  std::vector<float> stage_one(int64_t pair, int64_t expert, const std::vector<float>& w1) const {
    std::vector<float> x(padded_);
    const uint16_t* token = data<uint16_t>(call_, "x") + pair / topk_ * hidden_;
    std::transform(token, token + hidden_, x.begin(), formats::bf16_to_float);
    requantize(x, nullptr, nullptr);
    std::vector<float> sums(2 * width_);
    const size_t share =
        formats::round_up(formats::ceil_div(padded_, static_cast<int64_t>(method_.splits)), kBlockSize);
    for (size_t first = 0; first < x.size(); first += share) {
      std::vector<float> part(sums.size());
      accumulate(part, std::span(x).subspan(first, std::min(share, x.size() - first)),
                 {&w1[first * sums.size()], sums.size()}, method_.unit);
      std::ranges::transform(sums, part, sums.begin(), std::plus());
    }
    if (const float* bias = data<float>(call_, "w1_bias"))
      std::transform(sums.begin(), sums.end(), bias + expert * 2 * width_, sums.begin(), std::plus());
    if (fault_ == Fault::kGateAndUpSwapped) std::ranges::rotate(sums, sums.begin() + width_);

    const bool is_swiglu = is(call_, "activation", "swiglu");
    const float limit = is_swiglu ? real(call_, "swiglu_limit") : HUGE_VALF;
    const float slope = -1.44269504F * (is_swiglu ? real(call_, "swiglu_alpha") : 1);
    const bool rounds_h = fault_ != Fault::kUnroundedH && !is(call_, "h_dtype", "f32");
    auto* exposed = data<uint16_t>(call_, "h");
    std::vector<float> h(width_);
    for (int64_t i = 0; i < width_; ++i) {
      const float gate = std::min(sums[i], limit);
      const float up = std::clamp(sums[width_ + i], -limit, limit) + (is_swiglu ? 1.0F : 0.0F);
      h[i] = gate * (1 / (1 + coarse_exp2(slope * gate, method_.exp_ulps))) * up;
      const uint16_t code = bf16_code(h[i]);
      if (rounds_h) h[i] = formats::bf16_to_float(code);
      if (exposed != nullptr) exposed[pair * width_ + i] = code;
    }
    auto* codes = data<uint8_t>(call_, "h_q");
    requantize(h, codes != nullptr ? codes + pair * width_ / 2 : nullptr,
               codes != nullptr ? data<uint8_t>(call_, "h_scale") + pair * width_ / kBlockSize : nullptr,
               fault_ == Fault::kWrongScaleOfH && expert == 2 ? 1 : 0);
    return h;
  }

  void stage_two(int64_t pair, int64_t expert, const std::vector<float>& w2, const std::vector<float>& h) {
    std::vector<float> sums(hidden_);
    accumulate(sums, h, {w2.data(), static_cast<size_t>(padded_)}, method_.unit);
    const float* bias = data<float>(call_, "w2_bias");
    const float given = data<float>(call_, "topk_weights")[pair];
    const float weight = fault_ == Fault::kWeightTwice ? given * given : given;
    const auto stored = [&](float value) { return is_atomic_ ? formats::bf16_to_float(bf16_code(value)) : value; };
    float* out = &out_[pair / topk_ * hidden_];
    for (int64_t i = 0; i < hidden_; ++i) {
      out[i] = stored(out[i] + stored(weight * (sums[i] + (bias != nullptr ? bias[expert * padded_ + i] : 0))));
    }
  }

  const ulpgate_call* call_;
  bool is_atomic_;
  Fault fault_;
  Method method_;
  int64_t topk_;
  int64_t hidden_;
  int64_t padded_;
  int64_t width_;
  std::vector<float> out_;
};

template <bool kAtomic, Fault kFault>
ulpgate_kernel kernel(const char* name, std::span<const ulpgate_config> configs = {}) {
  constexpr const char* kAnyLayer =
      "layout any; activation any; swiglu_alpha any; swiglu_limit any; bias any; act_quant any; rounding any; mask "
      "any; skips any; expose any; h_dtype any";
  const auto run = [](const ulpgate_call* call) { return Layer(call, kAtomic, kFault).run(); };
  return {ULPGATE_INTERFACE_VERSION,
          name,
          "moe",
          "host",
          kAtomic ? "moe_bf16_atomic" : "moe_f32",
          kAnyLayer,
          0,
          0,
          configs.data(),
          configs.size(),
          nullptr,
          nullptr,
          run};
}

std::span<const ulpgate_config> one_for_each_expert() {
  static std::array<std::string, 257> names;
  static std::array<ulpgate_config, names.size()> configs{};
  for (size_t i = 0; i < names.size(); ++i) configs[i] = {(names[i] = std::to_string(i)).c_str(), nullptr};
  return configs;
}

}  // namespace
}  // namespace ulpgate::planted

const ulpgate_kernel* ulpgate_kernels(size_t index) {
  using namespace ulpgate::planted;
  static const std::span<const ulpgate_config> experts = one_for_each_expert();
  static const std::array all{
      kernel<false, Fault::kNone>("honest_f32", kConfigs),
      kernel<true, Fault::kNone>("honest_atomic", kConfigs),
      kernel<false, Fault::kDropsExpert>("drops_expert_f32", experts),
      kernel<true, Fault::kDropsExpert>("drops_expert_atomic", experts),
      kernel<true, Fault::kWeightTwice>("weight_twice"),
      kernel<true, Fault::kGateAndUpSwapped>("gate_and_up_swapped"),
      kernel<true, Fault::kOutputNotCleared>("output_not_cleared"),
      kernel<true, Fault::kNoQuantization>("no_quantization"),
      kernel<false, Fault::kUnroundedH>("unrounded_h"),
      kernel<true, Fault::kWrongScaleOfH>("wrong_scale_of_h"),
  };
  return index < all.size() ? &all[index] : nullptr;
}
