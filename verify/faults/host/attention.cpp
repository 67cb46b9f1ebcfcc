// mla: split flash decoding in f32, and the merge of its splits.
#include "verify/faults/host/kernels.hpp"

namespace ulpgate::faults {
namespace {

constexpr int64_t kKey = 576;
constexpr int64_t kValue = 512;

struct Part {
  std::array<float, kValue> out{};
  float lse = -kInfinity;
};

Part merge_at_once(const Job& job, std::span<const Part> parts) {
  float top = -kInfinity;
  for (const Part& part : parts) top = std::max(top, part.lse);
  Part merged;
  const bool is_guarded = !job.has(Fault::kMergesEmptyIntoNan) || parts.size() <= 1;
  if (top == -kInfinity && is_guarded) return merged;
  float total = 0;
  for (const Part& part : parts) {
    const float weight =
        coarse_exp2((part.lse - top) * (job.has(Fault::kBase2Merge) ? 1 : kLog2E), job.method.exp_ulps);
    total += weight;
    for (int64_t i = 0; i < kValue; ++i) merged.out[i] += weight * part.out[i];
  }
  for (float& value : merged.out) value /= total;
  merged.lse = top + std::log(total);
  return merged;
}

Part merge(const Job& job, std::span<const Part> parts) {
  if (job.has(Fault::kLastSplitLost) && parts.size() > 2) parts = parts.first(parts.size() - 1);
  if (!job.method.merges_in_pairs || parts.size() <= 2) return merge_at_once(job, parts);
  const size_t half = parts.size() / 2;
  return merge_at_once(job, std::array{merge(job, parts.first(half)), merge(job, parts.subspan(half))});
}

void store(const Job& job, int64_t row, const Part& part) {
  std::ranges::transform(part.out, job.data<uint16_t>("out") + row * kValue,
                         [&](float value) { return output_code(job, value); });
  auto* lse = job.data<float>("lse");
  if (lse == nullptr) return;
  lse[row] = part.lse * (job.has(Fault::kBase2Lse) ? kLog2E : 1);
  if (job.has(Fault::kEmptyLseSign) && part.lse == -kInfinity) lse[row] = kInfinity;
}

void merge_groups(const Job& job) {
  const int64_t heads = job.size("heads");
  const int32_t* offsets = job.data<int32_t>("reduce_indptr");
  const int32_t* partial_rows = job.data<int32_t>("reduce_partial_map");
  const float* lses = job.data<float>("partial_lse");
  const float* outs = job.data<float>("partial_out");
  for (int64_t group = 0; group < job.size("groups"); ++group) {
    const int32_t* rows = job.data<int32_t>("reduce_final_map") + 2 * group;
    std::vector<Part> parts(offsets[group + 1] - offsets[group]);
    for (int64_t within = 0; within < (rows[1] - rows[0]) * heads; ++within) {
      for (int64_t i = 0; i < std::ssize(parts); ++i) {
        const int64_t at = partial_rows[offsets[group] + i] * heads + within;
        parts[i].lse = lses[at];
        std::copy_n(outs + at * kValue, kValue, parts[i].out.begin());
      }
      store(job, rows[0] * heads + within, merge(job, parts));
    }
  }
}

class Decoder {
 public:
  explicit Decoder(const Job& job) : job_(job), heads_(job.size("heads")), page_size_(job.size("page_size")) {
    for (uint32_t code = 0; code < fp8_.size(); ++code)
      fp8_[code] = (job.has(Fault::kOtherFp8Flavour) ? kE4m3fnuz : kE4m3fn).value(code);
    if (job.is("kv_dtype", "e4m3fn")) value_scale_ = *job.data<float>("kv_scale");
    score_scale_ = (job.has(Fault::kScaleOf512) ? 1 / std::sqrt(512.0F) : job.real("sm_scale")) * kLog2E * value_scale_;
    if (job.is("q_dtype", "e4m3fn")) score_scale_ *= *job.data<float>("q_scale");
    if (job.has(Fault::kValueScaleLeftOut)) value_scale_ = 1;
  }

  void decode_sequence(int64_t b) {
    const int32_t* queries = job_.data<int32_t>("qo_indptr") + b;
    if (queries[0] == queries[1]) return;
    read_cache(b);
    for (int64_t row = queries[0] * heads_; row < queries[1] * heads_; ++row) {
      int64_t visible = job_.is("causal", "1") ? tokens_ - (queries[1] - 1 - row / heads_) : tokens_;
      if (job_.has(Fault::kMaskFromStart) && queries[1] - queries[0] > 1)
        visible = std::min(row / heads_ - queries[0] + 1, tokens_);
      score(row);
      store(job_, row, merge(job_, attend_in_splits(row, visible)));
    }
  }

 private:
  void widen_row(const ulpgate_tensor& tensor, int64_t row, float* values) const {
    const int64_t first = job_.has(Fault::kSignedSlotOffset) ? static_cast<int32_t>(row * kKey) : row * kKey;
    const auto* bytes = static_cast<const uint8_t*>(tensor.data);
    if (tensor.format == ULPGATE_BF16) {
      const uint16_t* codes = static_cast<const uint16_t*>(tensor.data) + first;
      std::transform(codes, codes + kKey, values, bf16_value);
    } else if (tensor.format == ULPGATE_E4M3FN) {
      std::transform(bytes + first, bytes + first + kKey, values, [&](uint8_t code) { return fp8_[code]; });
    } else {
      const uint8_t* scales = job_.data<uint8_t>("kv_scale") + first / kBlock;
      for (int64_t i = 0; i < kKey; i += kBlock)
        widen_block(job_, bytes + (first + i) / 2, scales[i / kBlock], values + i);
    }
  }

  void read_cache(int64_t b) {
    const ulpgate_tensor& cache = job_.tensor("kv");
    const int32_t* entries = job_.data<int32_t>("kv_indptr") + b;
    const int32_t* pages = job_.data<int32_t>("kv_indices") + entries[0];
    const int64_t page_count = entries[1] - entries[0];
    tokens_ = page_count > 0 ? (page_count - 1) * page_size_ + job_.data<int32_t>("kv_last_page_len")[b] : 0;
    int64_t read = job_.has(Fault::kReadsWholePage) ? page_count * page_size_ : tokens_;
    if (job_.has(Fault::kEmptySequenceLoads)) read = std::max<int64_t>(read, 1);
    const int64_t page_stride = job_.has(Fault::kPageSizeIgnored) ? 1 : page_size_;
    keys_.resize(padded(read, kPanel) * kKey);
    for (int64_t j = 0; j < read; ++j)
      widen_row(cache, pages[j / page_size_] * page_stride + j % page_size_, &keys_[j * kKey]);
    std::fill(keys_.begin() + read * kKey, keys_.end(), 0);
    if (job_.has(Fault::kTailReadsSlotZero) && tokens_ % kPanel != 0) widen_row(cache, 0, &keys_[tokens_ * kKey]);
    panels_.resize(keys_.size());
    for (size_t first = 0; first < keys_.size(); first += kPanel * kKey) {
      for (size_t i = 0; i < kKey; ++i) {
        for (size_t j = 0; j < kPanel; ++j) panels_[first + i * kPanel + j] = keys_[first + j * kKey + i];
      }
    }
    scores_.resize(padded(read, kPanel));
  }

  void score(int64_t row) {
    std::array<float, kKey> query{};
    widen_row(job_.tensor("q"), row, query.data());
    for (size_t first = 0; first < scores_.size(); first += kPanel) {
      PanelSums sums{};
      accumulate(sums, query, &panels_[first * kKey], kPanel, job_.method.unit);
      for (size_t j = 0; j < kPanel; ++j) scores_[first + j] = sums[j] * score_scale_;
    }
    if (job_.has(Fault::kTokenLost) && tokens_ > 4096) scores_[tokens_ * 2 / 3] = -kInfinity;
  }

  std::vector<Part> attend_in_splits(int64_t row, int64_t visible) const {
    const int64_t splits = job_.method.splits;
    const int64_t share = padded(tiles_of(tokens_, splits), job_.method.tile);
    std::vector<Part> parts;
    for (int64_t first = 0; first < visible; first += share)
      parts.push_back(attend(first, std::min(first + share, visible)));
    for (int64_t split = std::ssize(parts); job_.has(Fault::kEmptySplitMerged) && split < splits; ++split)
      parts.push_back(static_cast<const Part*>(job_.call->workspace)[row * splits + split]);
    return parts;
  }

  Part attend(int64_t begin, int64_t end) const {
    const Method& method = job_.method;
    Part part;
    float top = job_.has(Fault::kMaximumFromZero) ? 0 : -kInfinity;
    float total = 0;
    for (int64_t j = tokens_; job_.has(Fault::kReadsWholePage) && j < padded(tokens_, page_size_); ++j)
      top = std::fmax(top, scores_[j]);
    std::vector<float> weights;
    for (int64_t first = begin; first < end; first += method.tile) {
      weights.assign(scores_.begin() + first, scores_.begin() + std::min(first + method.tile, end));
      // One position past the end stands for all.
      if (first + std::ssize(weights) == tokens_ && tokens_ % kPanel != 0) {
        if (job_.has(Fault::kTailReadsSlotZero)) weights.push_back(-kInfinity);
        if (job_.has(Fault::kFiniteMask)) weights.push_back(-1e4F * kLog2E);
      }
      if (const float highest = std::ranges::max(weights); highest > top + method.lag) {
        const float factor = coarse_exp2(top - highest, method.exp_ulps);
        for (float& value : part.out) value *= factor;
        total *= factor;
        top = highest;
      }
      for (float& weight : weights) {
        const float unrounded = coarse_exp2(weight - top, method.exp_ulps);
        weight = method.has_fp8_weights ? kE4m3fn.value(kE4m3fn.code(unrounded)) : in_bf16(unrounded);
        total += method.sums_rounded_weights ? weight : unrounded;
      }
      for (size_t i = 0; i < kValue; i += kPanel) {
        accumulate(std::span(part.out).subspan(i).first<kPanel>(), weights, &keys_[first * kKey + i], kKey,
                   method.unit);
      }
    }
    if (job_.has(Fault::kShortTailNan) && end - begin < 4) total = kNan;
    for (float& value : part.out) value *= value_scale_ / total;
    part.lse = (top + std::log2(total)) * kLn2;
    return part;
  }

  Job job_;
  int64_t heads_;
  int64_t page_size_;
  std::array<float, 256> fp8_{};
  float score_scale_;  // to base 2
  float value_scale_ = 1;
  int64_t tokens_ = 0;
  std::vector<float> scores_;
  std::vector<float> keys_;    // [tokens, 576], with zero rows up to a whole panel
  std::vector<float> panels_;  // [panels, 576, 32]
};

}  // namespace

int plan_mla(const Job& job, ulpgate_plan& plan) {
  if (job.has(Fault::kEmptySplitMerged))
    plan.workspace_bytes = job.size("q_rows") * job.size("heads") * job.method.splits * sizeof(Part);
  return 0;
}

int run_mla(const Job& job) {
  if (job.is("mode", "merge")) {
    merge_groups(job);
    return 0;
  }
  Decoder decoder(job);
  const int64_t batch = job.has(Fault::kBatchCapped) ? std::min<int64_t>(job.size("batch"), 1024) : job.size("batch");
  for (int64_t b = 0; b < batch; ++b) decoder.decode_sequence(b);
  return 0;
}

}  // namespace ulpgate::faults
