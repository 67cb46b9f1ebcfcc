// moe: each expert in turn takes its tokens through both stages.
#include "verify/faults/host/kernels.hpp"

namespace ulpgate::faults {
namespace {

constexpr int kInvalidLaunch = 9;  // what a GPU's runtime returns for a grid of no blocks

// A launch table's one setting in which stage 1 is split, and its slices meet in the workspace.
bool splits_stage_one(const Job& job) { return job.size("tokens") == 1 && job.size("d_hidden") >= 4096; }

class Layer {
 public:
  explicit Layer(const Job& job)
      : job_(job),
        topk_(job.size("topk")),
        hidden_(job.size("d_hidden")),
        padded_(job.size("hidden_padded")),
        width_(job.size("expert_padded")),
        x_(job.size("tokens") * padded_),
        out_(job.size("tokens") * hidden_) {
    const uint16_t* x = job.data<uint16_t>("x");
    for (int64_t token = 0; token < job.size("tokens"); ++token)
      std::transform(x + token * hidden_, x + (token + 1) * hidden_, &x_[token * padded_], bf16_value);
    requantize(x_, nullptr, nullptr, 0);
  }

  void run_expert(int64_t expert, std::span<const int64_t> pairs) {
    if (job_.has(Fault::kExpertCapacity)) pairs = pairs.first(std::min<size_t>(pairs.size(), 1024));
    if (pairs.empty() || (job_.has(Fault::kExpertLost) && expert == 3)) return;
    const auto count = std::ssize(pairs);
    std::vector<float> rows(count * padded_);
    for (int64_t i = 0; i < count; ++i) std::copy_n(&x_[pairs[i] / topk_ * padded_], padded_, &rows[i * padded_]);
    std::vector<float> sums = multiply(job_, rows, count, weights("w1", padded_), expert * 2 * width_, 2 * width_);
    rows.resize(count * width_);
    for (int64_t i = 0; i < count; ++i) {
      activate(expert, pairs[i], std::span(sums).subspan(i * 2 * width_, 2 * width_),
               std::span(rows).subspan(i * width_, width_));
    }
    sums = multiply(job_, rows, count, weights("w2", width_), expert * padded_, hidden_);
    for (int64_t i = 0; i < count; ++i) add_term(expert, pairs[i], &sums[i * hidden_]);
  }

  void finish() const { std::ranges::transform(out_, job_.data<uint16_t>("out"), bf16_code); }

 private:
  Fp4Matrix weights(const std::string& prefix, int64_t depth) const {
    Fp4Matrix matrix = job_.weights(prefix, depth);
    matrix.is_shuffled &= !job_.has(Fault::kShuffledReadAsPlain);
    return matrix;
  }

  // R(v), in place. `codes` and `scales` may be null.
  void requantize(std::span<float> values, uint8_t* codes, uint8_t* scales, int scale_error) const {
    if (job_.is("act_quant", "none") || job_.has(Fault::kActivationsUnquantized)) return;
    const Quantizer quantizer(job_, kE2m1, "act_quant");
    std::array<uint8_t, kBlock / 2> spare{};
    for (size_t block = 0; block < values.size() / kBlock; ++block) {
      uint8_t* packed = codes != nullptr ? codes + block * spare.size() : spare.data();
      const uint8_t scale = quantizer.quantize(values.subspan(block * kBlock, kBlock), packed) + scale_error;
      widen_block(job_, packed, scale, &values[block * kBlock]);
      if (scales != nullptr) scales[block] = scale;
    }
  }

  void activate(int64_t expert, int64_t pair, std::span<float> sums, std::span<float> h) const {
    const auto add = [&](const float* terms) {
      std::transform(sums.begin(), sums.end(), terms, sums.begin(), std::plus());
    };
    if (job_.has(Fault::kDirtyAtomics) && splits_stage_one(job_))
      add(static_cast<const float*>(job_.call->workspace) + job_.size("global_experts") + pair * 2 * width_);
    if (const float* bias = job_.data<float>("w1_bias")) add(bias + expert * 2 * width_);
    if (job_.has(Fault::kGateAndUpSwapped)) std::ranges::rotate(sums, sums.begin() + width_);

    const bool is_swiglu = job_.is("activation", "swiglu");
    const float limit = is_swiglu ? job_.real("swiglu_limit") : kInfinity;
    const float slope = -kLog2E * (is_swiglu ? job_.real("swiglu_alpha") : 1);
    const bool alternates = job_.has(Fault::kGateAndUpAlternate);
    const bool rounds = !job_.has(Fault::kUnroundedH) && !job_.is("h_dtype", "f32");
    for (int64_t i = 0; i < width_; ++i) {
      const float gate = std::min(sums[alternates ? 2 * i : i], limit);
      const float up = std::clamp(sums[alternates ? 2 * i + 1 : width_ + i], -limit, limit) + (is_swiglu ? 1.0F : 0.0F);
      h[i] = gate * (1 / (1 + coarse_exp2(slope * gate, job_.method.exp_ulps))) * up;
      if (rounds) h[i] = in_bf16(h[i]);
    }
    if (auto* exposed = job_.data<uint16_t>("h")) std::ranges::transform(h, exposed + pair * width_, bf16_code);
    auto* codes = job_.data<uint8_t>("h_q");
    requantize(h, codes != nullptr ? codes + pair * width_ / 2 : nullptr,
               codes != nullptr ? job_.data<uint8_t>("h_scale") + pair * width_ / kBlock : nullptr,
               job_.has(Fault::kWrongScaleOfH) && expert == 2 ? 1 : 0);
  }

  void add_term(int64_t expert, int64_t pair, const float* sums) {
    const float* bias = job_.data<float>("w2_bias");
    float weight = job_.data<float>("topk_weights")[pair];
    if (job_.has(Fault::kWeightTwice)) weight *= weight;
    if (job_.has(Fault::kPaddingComputed) && job_.data<int32_t>("topk_ids")[pair] < 0) weight = 0;
    if (job_.has(Fault::kLightExpertsSkipped) && weight < 1e-4F) return;
    const auto stored = [&](float value) { return job_.method.has_bf16_atomics ? in_bf16(value) : value; };
    float* out = &out_[pair / topk_ * hidden_];
    for (int64_t i = 0; i < hidden_; ++i)
      out[i] = stored(out[i] + stored(weight * (sums[i] + (bias != nullptr ? bias[expert * padded_ + i] : 0))));
  }

  Job job_;
  int64_t topk_;
  int64_t hidden_;
  int64_t padded_;
  int64_t width_;
  std::vector<float> x_;  // [tokens, padded_], quantized
  std::vector<float> out_;
};

std::vector<int64_t> pairs_without_expert(const Job& job) {
  std::vector<int64_t> pairs;
  for (int64_t pair = 0; pair < job.size("tokens") * job.size("topk"); ++pair) {
    if (job.data<int32_t>("topk_ids")[pair] < 0) pairs.push_back(pair);
  }
  return pairs;
}

}  // namespace

int plan_moe(const Job& job, ulpgate_plan& plan) {
  const int64_t sums = splits_stage_one(job) ? job.size("topk") * 2 * job.size("expert_padded") : 0;
  plan.workspace_bytes = job.size("global_experts") * sizeof(int32_t) + sums * sizeof(float);
  return 0;
}

int run_moe(const Job& job) {
  const std::vector<std::vector<int64_t>> groups = group_pairs(job, job.size("global_experts"));
  Layer layer(job);
  for (size_t i = 0; i < groups.size(); ++i) {
    const size_t expert = job.method.descends ? groups.size() - 1 - i : i;
    if (job.has(Fault::kEmptyGroupLaunched) && groups[expert].empty()) return kInvalidLaunch;
    layer.run_expert(static_cast<int64_t>(expert), groups[expert]);
  }
  if (job.has(Fault::kNegativeExpertId)) layer.run_expert(-1, pairs_without_expert(job));
  if (job.has(Fault::kPaddingComputed)) layer.run_expert(0, pairs_without_expert(job));
  layer.finish();
  return 0;
}

}  // namespace ulpgate::faults
