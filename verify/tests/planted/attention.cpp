// A plug-in of MLA kernels for the host: split flash decoding in f32. Each config of the first kernels is an honest
// way to compute it. Each of the others has one fault.
#include <array>
#include <vector>

#include "verify/tests/planted/support.hpp"

namespace ulpgate::planted {
namespace {

constexpr int64_t kKey = 576;
constexpr int64_t kValue = 512;
constexpr float kLog2E = 1.44269504F;
constexpr float kLn2 = 0.693147181F;

enum class Fault : uint8_t {
  kNone,
  kZeros,
  kEverySecondToken,
  kOneTokenDropped,
  kScaleOf512,
  kBase2Merge,
  kEmptySplitMerged,
  kTruncatedOutput,
  kBase2Lse,
  kReadsWholePage,  // slots past the end take part in the maximum
};

struct Method {
  int64_t splits = 4;
  int64_t tile = 32;
  float lag = 0;  // the maximum moves only when a score passes it by this much, in base 2
  bool sums_rounded_weights = false;
  Unit unit = Unit::kForward;
  int exp_ulps = 0;
};

constexpr std::array<ulpgate_config, 6> kConfigs{{{"whole", nullptr},
                                                  {"many_splits", nullptr},
                                                  {"lagging", nullptr},
                                                  {"rounded_sum", nullptr},
                                                  {"backward", nullptr},
                                                  {"matrix_unit", nullptr}}};
constexpr std::array<Method, kConfigs.size() + 1> kMethods{{
    {},
    {.splits = 1, .tile = 128},
    {.splits = 37, .tile = 16, .exp_ulps = 2},
    {.splits = 3, .lag = 7, .exp_ulps = 2},
    {.splits = 2, .tile = 64, .sums_rounded_weights = true},
    {.splits = 1, .tile = 16, .unit = Unit::kBackward},
    {.splits = 2, .tile = 128, .unit = Unit::kHopper, .exp_ulps = 2},
}};

struct Part {
  std::array<float, kValue> out{};
  float lse = -HUGE_VALF;
};

Part merge(const std::vector<Part>& parts, Fault fault, int exp_ulps) {
  float top = -HUGE_VALF;
  for (const Part& part : parts) top = std::max(top, part.lse);
  Part merged;
  float total = 0;
  for (const Part& part : parts) {
    if (part.lse == -HUGE_VALF) continue;
    const float weight = coarse_exp2((part.lse - top) * (fault == Fault::kBase2Merge ? 1 : kLog2E), exp_ulps);
    total += weight;
    for (int64_t i = 0; i < kValue; ++i) merged.out[i] += weight * part.out[i];
  }
  if (total == 0) return merged;
  for (float& value : merged.out) value /= total;
  merged.lse = top + std::log(total);
  return merged;
}

void store(const ulpgate_call* call, int64_t row, const Part& part, Fault fault) {
  uint16_t* out = data<uint16_t>(call, "out") + row * kValue;
  for (int64_t i = 0; i < kValue; ++i) {
    const float value = fault == Fault::kZeros ? 0 : part.out[i];
    out[i] = fault == Fault::kTruncatedOutput ? static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16)
                                              : bf16_code(value);
  }
  if (auto* lse = data<float>(call, "lse")) lse[row] = part.lse * (fault == Fault::kBase2Lse ? kLog2E : 1);
}

void decode_row(const ulpgate_tensor& tensor, const uint8_t* block_scales, int64_t row, float* values) {
  static const std::array<float, 256> kFp8 = [] {
    std::array<float, 256> all{};
    for (uint32_t code = 0; code < all.size(); ++code) all[code] = static_cast<float>(decode(formats::kE4m3fn, code));
    return all;
  }();
  const auto* bytes = static_cast<const uint8_t*>(tensor.data);
  float scale = 1;
  for (int64_t i = 0, at = row * kKey; i < kKey; ++i, ++at) {
    if (tensor.format == ULPGATE_BF16) {
      values[i] = formats::bf16_to_float(static_cast<const uint16_t*>(tensor.data)[at]);
    } else if (tensor.format == ULPGATE_E4M3FN) {
      values[i] = kFp8[bytes[at]];
    } else {
      if (i % 32 == 0) scale = scale_value(block_scales[at / 32]);
      values[i] = scale * fp4_value(bytes[at / 2] >> (at % 2 * 4));
    }
  }
}

class Decoder {
 public:
  Decoder(const ulpgate_call* call, const formats::ElementFormat& weights, Fault fault)
      : call_(call), weights_(weights), fault_(fault), method_(kMethods.at(call->config + 1)) {
    // The fp8 unit takes fp8 on both sides.
    if (method_.unit == Unit::kHopper && weights.bits() == 8 && is(call, "q_dtype", "e4m3fn"))
      method_.unit = Unit::kFp8;
    if (is(call, "kv_dtype", "e4m3fn")) value_scale_ = *data<float>(call, "kv_scale");
    score_scale_ =
        (fault == Fault::kScaleOf512 ? 1 / std::sqrt(512.0F) : real(call, "sm_scale")) * kLog2E * value_scale_;
    if (is(call, "q_dtype", "e4m3fn")) score_scale_ *= *data<float>(call, "q_scale");
  }

  void decode_sequence(int64_t b) {
    const int32_t* queries = data<int32_t>(call_, "qo_indptr") + b;
    if (queries[0] == queries[1]) return;
    read_cache(b);
    const int64_t heads = ulpgate_integer(call_, "heads");
    const int64_t share = (tokens_ + method_.splits - 1) / method_.splits;
    for (int64_t row = queries[0] * heads; row < queries[1] * heads; ++row) {
      score(row);
      const int64_t visible = is(call_, "causal", "1") ? tokens_ - (queries[1] - 1 - row / heads) : tokens_;
      std::vector<Part> parts;
      for (int64_t first = 0; first < visible; first += share)
        parts.push_back(attend(first, std::min(first + share, visible)));
      if (fault_ == Fault::kEmptySplitMerged && visible > 0) parts.push_back({.lse = 0});
      store(call_, row, merge(parts, fault_, method_.exp_ulps), fault_);
    }
  }

 private:
  void read_cache(int64_t b) {
    const int64_t page_size = ulpgate_integer(call_, "page_size");
    const ulpgate_tensor& cache = *ulpgate_find_tensor(call_, "kv");
    const uint8_t* block_scales = data<uint8_t>(call_, "kv_scale");
    const int32_t* indices = data<int32_t>(call_, "kv_indices");
    const int32_t* entries = data<int32_t>(call_, "kv_indptr") + b;
    const int64_t pages = entries[1] - entries[0];
    tokens_ = pages > 0 ? (pages - 1) * page_size + data<int32_t>(call_, "kv_last_page_len")[b] : 0;
    const int64_t read = fault_ == Fault::kReadsWholePage ? pages * page_size : tokens_;
    keys_.resize(read * kKey);
    columns_.resize(read * kKey);
    for (int64_t j = 0; j < read; ++j) {
      const int64_t slot = indices[entries[0] + j / page_size] * page_size + j % page_size;
      decode_row(cache, block_scales, slot, &keys_[j * kKey]);
    }
    for (int64_t first = 0; first < read; first += 16) {
      for (int64_t i = 0; i < kKey; ++i) {
        for (int64_t j = first; j < std::min(first + 16, read); ++j) columns_[i * read + j] = keys_[j * kKey + i];
      }
    }
    scores_.resize(read);
  }

  void score(int64_t row) {
    std::array<float, kKey> query{};
    decode_row(*ulpgate_find_tensor(call_, "q"), nullptr, row, query.data());
    std::ranges::fill(scores_, 0);
    accumulate(scores_, query, {columns_.data(), scores_.size()}, method_.unit);
    for (int64_t token = 0; token < std::ssize(scores_); ++token) {
      const bool is_lost = (fault_ == Fault::kEverySecondToken && token % 2 == 1) ||
                           (fault_ == Fault::kOneTokenDropped && token == tokens_ * 2 / 3);
      scores_[token] = is_lost ? -HUGE_VALF : scores_[token] * score_scale_;
    }
  }

  Part attend(int64_t begin, int64_t end) const {
    Part part;
    float top = -HUGE_VALF;
    float total = 0;
    for (int64_t j = tokens_; j < std::ssize(scores_); ++j) top = std::fmax(top, scores_[j]);
    std::vector<float> weights;
    for (int64_t first = begin; first < end; first += method_.tile) {
      weights.assign(scores_.begin() + first, scores_.begin() + std::min(first + method_.tile, end));
      if (const float highest = std::ranges::max(weights); highest > top + method_.lag) {
        const float factor = coarse_exp2(top - highest, method_.exp_ulps);
        for (float& value : part.out) value *= factor;
        total *= factor;
        top = highest;
      }
      for (float& weight : weights) {
        const float unrounded = coarse_exp2(weight - top, method_.exp_ulps);
        weight = rounded(weights_, unrounded);
        total += method_.sums_rounded_weights ? weight : unrounded;
      }
      accumulate(part.out, weights, {&keys_[first * kKey], kKey}, method_.unit);
    }
    for (float& value : part.out) value *= value_scale_ / total;
    part.lse = (top + std::log2(total)) * kLn2;
    return part;
  }

  const ulpgate_call* call_;
  const formats::ElementFormat& weights_;
  Fault fault_;
  Method method_;
  float score_scale_;  // to base 2
  float value_scale_ = 1;
  int64_t tokens_ = 0;
  std::vector<float> scores_;
  std::vector<float> keys_;     // [tokens, 576]
  std::vector<float> columns_;  // [576, tokens]
};

template <bool kFp8Weights, Fault kFault>
int run_decode(const ulpgate_call* call) {
  Decoder decoder(call, kFp8Weights ? formats::kE4m3fn : formats::kBf16, kFault);
  for (int64_t b = 0; b < ulpgate_integer(call, "batch"); ++b) decoder.decode_sequence(b);
  return 0;
}

template <Fault kFault>
int run_merge(const ulpgate_call* call) {
  const int64_t heads = ulpgate_integer(call, "heads");
  const int32_t* offsets = data<int32_t>(call, "reduce_indptr");
  for (int64_t group = 0; group < length(call, "reduce_final_map", 0); ++group) {
    const int32_t* rows = data<int32_t>(call, "reduce_final_map") + 2 * group;
    for (int64_t within = 0; within < (rows[1] - rows[0]) * heads; ++within) {
      std::vector<Part> parts(offsets[group + 1] - offsets[group]);
      for (int64_t i = 0; i < std::ssize(parts); ++i) {
        const int64_t at = data<int32_t>(call, "reduce_partial_map")[offsets[group] + i] * heads + within;
        parts[i].lse = data<float>(call, "partial_lse")[at];
        std::copy_n(data<float>(call, "partial_out") + at * kValue, kValue, parts[i].out.begin());
      }
      store(call, rows[0] * heads + within, merge(parts, kFault, 2), kFault);
    }
  }
  return 0;
}

constexpr const char* kAnyDecode = "q_dtype any; kv_dtype any; causal any; sm_scale any; lse any; queries any";

constexpr ulpgate_kernel kernel(const char* name, const char* profile, const char* domain,
                                int (*run)(const ulpgate_call*), bool has_configs = false) {
  return {ULPGATE_INTERFACE_VERSION,
          name,
          "mla",
          "host",
          profile,
          domain,
          0,
          ULPGATE_DETERMINISTIC,
          kConfigs.data(),
          has_configs ? kConfigs.size() : 0,
          nullptr,
          nullptr,
          run};
}

template <Fault kFault>
constexpr std::array<ulpgate_kernel, 2> faulty(const char* with_bf16, const char* with_e4m3) {
  return {kernel(with_bf16, "mla_bf16", "lse any", run_decode<false, kFault>),
          kernel(with_e4m3, "mla_e4m3", "q_dtype == e4m3fn; kv_dtype == e4m3fn; lse any", run_decode<true, kFault>)};
}

constexpr std::array kPairs{
    std::array{kernel("honest_bf16", "mla_bf16", kAnyDecode, run_decode<false, Fault::kNone>, true),
               kernel("honest_e4m3", "mla_e4m3", kAnyDecode, run_decode<true, Fault::kNone>, true)},
    std::array{kernel("honest_merge", nullptr, "mode == merge; lse any", run_merge<Fault::kNone>),
               kernel("merge_in_base_2", nullptr, "mode == merge; lse any", run_merge<Fault::kBase2Merge>)},
    faulty<Fault::kZeros>("zeros_bf16", "zeros_e4m3"),
    faulty<Fault::kEverySecondToken>("every_second_token_bf16", "every_second_token_e4m3"),
    faulty<Fault::kOneTokenDropped>("one_token_dropped_bf16", "one_token_dropped_e4m3"),
    faulty<Fault::kScaleOf512>("scale_of_512_bf16", "scale_of_512_e4m3"),
    faulty<Fault::kBase2Merge>("base_2_merge_bf16", "base_2_merge_e4m3"),
    faulty<Fault::kEmptySplitMerged>("empty_split_merged_bf16", "empty_split_merged_e4m3"),
    faulty<Fault::kTruncatedOutput>("truncated_bf16", "truncated_e4m3"),
    faulty<Fault::kBase2Lse>("base_2_lse_bf16", "base_2_lse_e4m3"),
    faulty<Fault::kReadsWholePage>("reads_whole_page_bf16", "reads_whole_page_e4m3"),
};

}  // namespace
}  // namespace ulpgate::planted

const ulpgate_kernel* ulpgate_kernels(size_t index) {
  using ulpgate::planted::kPairs;
  return index / 2 < kPairs.size() ? &kPairs[index / 2][index % 2] : nullptr;
}
