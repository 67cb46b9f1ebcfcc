// Puts a family's rows into the queries and the cache, in their formats; and the values of a merge.
#include <algorithm>
#include <cmath>
#include <optional>

#include "reference/formats/wide.hpp"
#include "reference/mla/work_list.hpp"
#include "verify/cases/families.hpp"
#include "verify/cases/gaussian.hpp"
#include "verify/workloads/mla/families.hpp"
#include "verify/workloads/mla/fill.hpp"

namespace ulpgate::mla {
namespace {

using formats::kBlockSize;
using formats::kPackedBlockBytes;

constexpr int64_t kBlocks = kKeyWidth / kBlockSize;

// `q` or `kv`, with its scales.
class RowSink {
 public:
  // A stored row is worth its values times 2^exponent. In fp8 it is also times a factor that is no power of two.
  RowSink(Tensors& inputs, const std::string& name, int64_t exponent, double fp8_gain, Random random)
      : items_(inputs.at(name)), factor_(formats::power_of_two(static_cast<int>(exponent))) {
    if (items_.format() == Format::kE2m1Pair) block_scales_ = &inputs.at(name + "_scale");
    if (items_.format() != Format::kE4m3fn) return;
    inputs.at(name + "_scale").set_value(0, factor_ / fp8_gain * static_cast<double>(random.between(900, 1100)) / 1000);
    factor_ = fp8_gain;
  }

  ULPGATE_WIDE_LOOPS void store(int64_t row, const Row& values) const {
    if (block_scales_ == nullptr) {
      const double top = largest(*info(items_.format()).element);
      Row scaled;
      for (int64_t i = 0; i < kKeyWidth; ++i) scaled[i] = scaled_within(values[i], factor_, top);
      items_.set_values(row * kKeyWidth, scaled);
      return;
    }
    for (int64_t block = 0; block < kBlocks; ++block) {
      formats::BlockValues floats{};
      for (int64_t i = 0; i < kBlockSize; ++i) floats[i] = static_cast<float>(factor_ * values[block * kBlockSize + i]);
      const formats::MxBlock quantized = quantize_block(floats, formats::kE2m1, formats::ScaleRule::kEven);
      block_scales_->set_code(row * kBlocks + block, quantized.scale);
      pack_fp4(quantized, bytes(row).subspan(block * kPackedBlockBytes, kPackedBlockBytes));
    }
  }

  void store_normal(int64_t row, Random random, const std::optional<BlockPool>& pool) const {
    if (items_.format() == Format::kBf16) fill_normal_bf16(bytes(row), random);
    if (items_.format() == Format::kE4m3fn) fill_normal_e4m3(bytes(row), random);
    for (int64_t block = 0; pool && block < kBlocks; ++block) {
      block_scales_->set_code(row * kBlocks + block, pool->draw(random, &bytes(row)[block * kPackedBlockBytes]));
    }
  }

  void store_nan(int64_t row) const {
    std::ranges::fill(bytes(row), 0xFF);
    if (block_scales_ != nullptr) std::ranges::fill(block_scales_->bytes().subspan(row * kBlocks, kBlocks), 0xFF);
  }

 private:
  std::span<uint8_t> bytes(int64_t row) const {
    const int64_t count = items_.columns() * info(items_.format()).item_bytes;
    return items_.bytes().subspan(row * count, count);
  }

  Tensor& items_;
  Tensor* block_scales_ = nullptr;
  double factor_;
};

struct Owner {
  int32_t sequence = -1;
  int32_t token = 0;
};

// Of each slot. A shared page belongs to the first sequence that has it.
std::vector<Owner> slot_owners(const Batch& batch, int64_t slots) {
  std::vector<Owner> owners(slots);
  for (int64_t b = std::ssize(batch.sequences()); b-- > 0;) {
    const Sequence& sequence = batch.sequences()[b];
    for (int64_t token = 0; token < sequence.tokens; ++token) {
      owners[batch.slot(sequence, token)] = {static_cast<int32_t>(b), static_cast<int32_t>(token)};
    }
  }
  return owners;
}

// What a family's name means for the LSEs of a merge.
double draw_lse(std::string_view family, Random of_row, Random of_part, int64_t part) {
  const double noise = of_part.normal();
  if (family == "flat" || family == "census") return 5;
  if (family == "offset") return of_row.pick({-3000.0, -120.0, 120.0, 3000.0}) + noise;
  if (family == "dominant") return noise + (part == of_row.between(0, 3) ? of_row.pick({20.0, 120.0}) : 0);
  if (family == "ramp") return of_row.pick({-30.0, -1.5, 1.5, 30.0}) * static_cast<double>(part);
  return 7 + noise;
}

void draw_partial(std::string_view family, Random random, int64_t part, std::span<double, kValueWidth> values) {
  if (family == "census" || family == "ramp") {
    for (int64_t column = part % 128; column < kValueWidth; column += 128) values[column] = 1;
  } else if (family == "nonfinite") {
    for (double& value : values) {
      value = random.normal();
      if (random.one_in(1 << 14)) value = HUGE_VAL;
    }
  } else {
    random.fill_normal(values);
  }
  for (int column = 0; family == "scaled" && column < kValueWidth; ++column)
    values[column] *= formats::power_of_two(column % 200 - 100);
  if (family == "positive")
    std::ranges::transform(values, values.begin(), [](double value) { return std::abs(value); });
}

}  // namespace

void fill_cache(Tensors& inputs, const Params& params, const std::string& family_name, uint64_t seed) {
  const RowFamily& family = *std::ranges::find(row_families(), family_name, &RowFamily::name);
  const Random root(seed);
  const Batch batch(inputs);
  const double sm_scale = params.real("sm_scale");
  const bool is_fp8 = params.is("kv_dtype", "e4m3fn");
  const auto site = [&](int side, int64_t b, int64_t index) {
    return RowSite{
        root.at(0), root.at(1).at(b), root.at(side).at(b).at(index), b, batch.sequences()[b].tokens, index, sm_scale,
        is_fp8};
  };
  const int64_t exponent = family.exponent != nullptr ? family.exponent(root.at(4)) : 0;

  const RowSink queries(inputs, "q", -exponent, family.query_gain, root.at(5));
  const int64_t heads = params.integer("heads");
  parallel_for(std::ssize(batch.sequences()), 8, [&](int64_t begin, int64_t end) {
    for (int64_t b = begin; b < end; ++b) {
      const Sequence& sequence = batch.sequences()[b];
      for (int64_t index = 0; index < sequence.queries * heads; ++index) {
        Row row{};
        family.query(site(2, b, index), row);
        queries.store(sequence.first_query * heads + index, row);
      }
    }
  });

  const RowSink cache(inputs, "kv", exponent, kE4m3Gain, root.at(6));
  std::optional<BlockPool> pool;
  if (family.key == nullptr && params.is("kv_dtype", "mxfp4")) {
    pool.emplace(root.at(7), item_count({params.integer("batch"), params.integer("kv_len"), kBlocks}), 1,
                 formats::ScaleRule::kEven);
  }
  const std::vector<Owner> owners = slot_owners(batch, inputs.at("kv").rows());
  parallel_for(std::ssize(owners), 1024, [&](int64_t begin, int64_t end) {
    for (int64_t slot = begin; slot < end; ++slot) {
      const auto [b, token] = owners[slot];
      if (b < 0) {
        cache.store_nan(slot);
      } else if (family.key == nullptr) {
        cache.store_normal(slot, site(3, b, token).of_row, pool);
      } else {
        Row row{};
        family.key(site(3, b, token), row);
        cache.store(slot, row);
      }
    }
  });
}

void fill_partials(Tensors& inputs, const Params& params, const std::string& family, uint64_t seed) {
  Tensor& outs = inputs.at("partial_out");
  Tensor& lses = inputs.at("partial_lse");
  std::ranges::fill(outs.bytes(), 0xFF);
  std::ranges::fill(lses.bytes(), 0xFF);
  const int64_t heads = params.integer("heads");
  const std::vector<Merge> merges = read_merges(inputs, params.integer("q_rows"), params.integer("partial_rows"));
  for (int64_t row = 0; row < std::ssize(merges) * heads; ++row) {
    const Random of_row = Random(seed).at(row);
    const std::vector<int64_t>& parts = merges[row / heads].rows;
    const int64_t leading_empty = of_row.at(-1).pick<int64_t>({0, 0, 0, 0, 0, 1, 2, std::ssize(parts)});
    for (int64_t part = 0; part < std::ssize(parts); ++part) {
      Random random = of_row.at(part);
      const bool is_empty = random.one_in(8) || part < leading_empty;
      const int64_t at = parts[part] * heads + row % heads;
      lses.set_value(at, is_empty ? -HUGE_VAL : draw_lse(family, of_row, random.at(0), part));
      std::array<double, kValueWidth> values{};
      if (!is_empty) draw_partial(family, random, part, values);
      outs.set_values(at * kValueWidth, values);
    }
  }
}

}  // namespace ulpgate::mla
