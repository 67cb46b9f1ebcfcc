#include "reference/moe/stage_one.hpp"

#include <algorithm>
#include <cmath>

#include "reference/unit_error.hpp"

namespace ulpgate::moe {
namespace {

// x * sigmoid(x) falls until here, and rises after.
constexpr double kSiluTrough = -1.2784645427610738;
// Beyond this a product inside the activation, or a block's scale, may overflow.
constexpr double kLargestProduct = 0x1p120;

struct Bounded {
  double value;
  double error;
};

class Activation {
 public:
  explicit Activation(const Layer& layer) : own_error_(layer.profile.activation_error_u) {
    if (!layer.params.is("activation", "swiglu")) return;
    alpha_ = layer.params.real("swiglu_alpha");
    limit_ = layer.params.real("swiglu_limit");
    shift_ = 1;
    // A kernel holds both constants in f32.
    limit_error_ = std::abs(round_to(formats::kF32, limit_) - limit_);
    argument_roundings_ = 3;
  }

  Bounded of(Bounded gate, Bounded up) const {
    const double size = (std::abs(gate.value) + gate.error + 1) * (std::abs(up.value) + up.error + 1);
    const double clamped = std::min(gate.value, limit_);
    const double nominal = gated(clamped);
    const double value = nominal * linear(up.value);
    if (std::isnan(size) || size >= kLargestProduct) return {value, HUGE_VAL};
    if (gate.value == 0 && gate.error == 0) return {value, 0};
    if (linear(up.value) == 0 && up.error == 0) return {value, 0};

    const double gate_least = std::min(gate.value - gate.error, limit_ - limit_error_);
    const double gate_most = std::min(gate.value + gate.error, limit_ + limit_error_);
    const double up_least = linear(up.value - up.error) - limit_error_;
    const double up_most = linear(up.value + up.error) + limit_error_;
    // The extremes of a product lie where each factor has its own.
    double spread = 0;
    if (gate.error > 0 || up.error > 0 || limit_error_ > 0) {
      const auto include = [&](double at) {
        const double factor = at == clamped ? nominal : gated(at);
        spread = std::max({spread, std::abs(factor * up_least - value), std::abs(factor * up_most - value)});
      };
      include(gate_least);
      include(gate_most);
      if (const double trough = kSiluTrough / alpha_; trough > gate_least && trough < gate_most) include(trough);
    }
    // The sigmoid's argument matters only while the sigmoid is not yet 1.
    const double argument = alpha_ * std::max(std::abs(gate_least), std::min(std::abs(gate_most), 32 / alpha_));
    const double exponent =
        (own_error_ + argument_roundings_ * std::min(argument, gate_least > 0 ? 32.0 : 0x1p20)) * kUnitRoundoff;
    // The series is at least expm1, equal to it in f32, and far cheaper.
    const double relative =
        exponent < 0x1p-12 ? exponent * (1 + exponent * (0.5 + exponent / 4)) : std::expm1(exponent);
    // The sigmoid may flush, and so may each product.
    return {value, spread + relative * (std::abs(value) + spread) + kLeastNormal * size};
  }

 private:
  double gated(double gate) const { return gate / (1 + std::exp(-alpha_ * gate)); }
  double linear(double up) const { return shift_ == 0 ? up : std::clamp(up, -limit_, limit_) + shift_; }

  double own_error_;
  double argument_roundings_ = 2;
  double alpha_ = 1;
  double limit_ = HUGE_VAL;
  double limit_error_ = 0;
  double shift_ = 0;
};

// R(x), block by block.
class Tokens {
 public:
  explicit Tokens(const Layer& layer) : x_(layer.inputs->at("x")), blocks_(layer.hidden / formats::kBlockSize) {
    if (!layer.rule) return;
    quantized_.resize(layer.tokens * blocks_);
    for_each_block(layer.tokens, layer.hidden, [&, rule = *layer.rule](int64_t token, int64_t index) {
      quantized_[token * blocks_ + index] =
          quantize_block(x_.block_values(token, index), formats::kE2m1, rule, layer.ties);
    });
  }

  OperandBlock block(int64_t token, int64_t index) const {
    if (index >= blocks_) return {};
    if (quantized_.empty()) {
      OperandBlock result;
      std::ranges::copy(x_.block_values(token, index), result.values.begin());
      return result;
    }
    const formats::MxBlock& block = quantized_[token * blocks_ + index];
    return {dequantize_block(block, formats::kE2m1), block.scale};
  }

 private:
  const Tensor& x_;
  int64_t blocks_;
  std::vector<formats::MxBlock> quantized_;
};

// The bias is added to the finished sum, in f32.
Bounded with_bias(const Sums& sums, int64_t index, double bias) {
  const double value = sums.value[index] + bias;
  const double error = sums.error[index];
  return {value, bias == 0 ? error : error + kUnitRoundoff * (std::abs(value) + error) + kLeastNormal};
}

}  // namespace

Sums stage_one(const Layer& layer) {
  const int64_t width = layer.intermediate;
  const auto count = static_cast<size_t>(layer.pairs() * width);
  Sums h{std::vector<double>(count), std::vector<float>(count, HUGE_VALF), {}};
  const Tokens tokens(layer);
  const Activation activation(layer);
  parallel_for(std::ssize(layer.jobs), 1, [&](int64_t number, int64_t /*end*/) {
    const Job& job = layer.jobs[number];
    const Operand x{std::ssize(job.pairs),
                    [&](int64_t row, int64_t index) { return tokens.block(job.pairs[row] / layer.topk, index); }};
    const Sums sums = dot_products(x, layer.w1.operand(job.expert, 2 * width), layer.w1.layout().blocks, layer.profile,
                                   /*zero_mean_inputs=*/false);
    for (int64_t row = 0; row < x.rows; ++row) {
      for (int64_t i = 0; i < width; ++i) {
        const Bounded one =
            activation.of(with_bias(sums, 2 * row * width + i, layer.w1.bias(job.expert, i)),
                          with_bias(sums, (2 * row + 1) * width + i, layer.w1.bias(job.expert, width + i)));
        h.value[job.pairs[row] * width + i] = one.value;
        h.error[job.pairs[row] * width + i] = one.error == 0 ? 0 : rounded_up_error(one.error);
      }
    }
  });
  return h;
}

}  // namespace ulpgate::moe
