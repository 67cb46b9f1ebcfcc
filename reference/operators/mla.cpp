// mla: attention of a few queries over a paged cache whose rows serve as both keys and values.
#include <algorithm>
#include <memory>

#include "reference/error.hpp"
#include "reference/mla/attention.hpp"
#include "reference/mla/merge.hpp"
#include "reference/mla/work_list.hpp"
#include "reference/operators/operators.hpp"

namespace ulpgate {
namespace {

using formats::ceil_div;
using mla::kKeyWidth;
using mla::kValueWidth;
using Role = TensorSpec::Role;

constexpr int64_t kSlotsPast32Bits = (int64_t{1} << 32) / kKeyWidth + 1;
constexpr int64_t kUnits = 4;  // among which a generated work list is dealt

// Saturates, so that check_params can name the excess.
int64_t product(int64_t a, int64_t b) { return std::min(a * b, kLargestSize + 1); }

// Ragged queries leave out a third of the rows, so that the shape of q does not depend on the seed.
int64_t query_rows(const Params& params) {
  const int64_t full = product(params.integer("batch"), params.integer("q_len"));
  return params.is("queries", "ragged") ? full - full / 3 : full;
}

int64_t index_entries(const Params& params) {
  return product(params.integer("batch"),
                 ceil_div(params.integer("kv_len"), std::max<int64_t>(params.integer("page_size"), 1)));
}

int64_t gap_pages(const Params& params) {
  return ceil_div(params.integer("kv_gap"), std::max<int64_t>(params.integer("page_size"), 1));
}

// As a kernel sees them. A shuffled cache always has a page that nobody owns.
int64_t cache_pages(const Params& params) {
  return gap_pages(params) + index_entries(params) + (params.is("order", "linear") ? 0 : 1);
}

int64_t split_count(const Params& params) { return product(params.integer("batch"), params.integer("splits")); }
int64_t partial_rows(const Params& params) { return product(query_rows(params), params.integer("splits")); }

TensorSpec table(std::string name, Shape shape) {
  return {std::move(name), Role::kInput, Format::kI32, std::move(shape)};
}

void add_cache_inputs(const Params& params, TensorSpecs& specs) {
  const int64_t batch = params.integer("batch");
  const auto cache = [&](const char* name, Format format, int64_t columns) {
    return TensorSpec{.name = name,
                      .role = Role::kInput,
                      .format = format,
                      .shape = {params.integer("pages") - gap_pages(params), params.integer("page_size"), columns},
                      .unread = {mla::unused_slots, /*hold_junk=*/true},
                      .leading_gap = gap_pages(params)};
  };
  specs.push_back({"q",
                   Role::kInput,
                   format_named(params.text("q_dtype")),
                   {params.integer("q_rows"), params.integer("heads"), kKeyWidth}});
  if (params.is("q_dtype", "e4m3fn")) specs.push_back({"q_scale", Role::kInput, Format::kF32, {1}});
  if (params.is("kv_dtype", "mxfp4")) {
    specs.push_back(cache("kv", Format::kE2m1Pair, kKeyWidth / 2));
    specs.push_back(cache("kv_scale", Format::kE8m0, kKeyWidth / formats::kBlockSize));
  } else {
    specs.push_back(cache("kv", format_named(params.text("kv_dtype")), kKeyWidth));
  }
  if (params.is("kv_dtype", "e4m3fn")) specs.push_back({"kv_scale", Role::kInput, Format::kF32, {1}});
  specs.insert(specs.end(), {table("qo_indptr", {batch + 1}), table("kv_indptr", {batch + 1}),
                             table("kv_last_page_len", {batch}), table("kv_indices", {params.integer("indices")})});
  specs.back().unread = {mla::unused_entries, /*hold_junk=*/true};
  specs.back().index_shift = gap_pages(params);
}

TensorSpecs mla_tensors(const Params& params) {
  const int64_t heads = params.integer("heads");
  TensorSpecs specs;
  if (!params.is("mode", "merge")) add_cache_inputs(params, specs);
  if (params.is("mode", "split")) {
    specs.push_back(table("work_info", {params.integer("work_items"), mla::kWorkItemFields}));
    specs.push_back(table("work_indptr", {params.integer("units") + 1}));
  }
  if (!params.is("mode", "decode")) {
    const int64_t groups = params.integer("groups");
    const int64_t rows = params.integer("partial_rows");
    const bool is_merge = params.is("mode", "merge");
    specs.insert(specs.end(), {table("reduce_indptr", {groups + 1}), table("reduce_final_map", {groups, 2}),
                               table("reduce_partial_map", {params.integer("merged")})});
    for (const auto& [name, shape] :
         {std::pair{"partial_out", Shape{rows, heads, kValueWidth}}, {"partial_lse", {rows, heads}}}) {
      specs.push_back({name, is_merge ? Role::kInput : Role::kOutput, Format::kF32, shape});
      if (is_merge) specs.back().unread = {mla::unmerged_rows, /*hold_junk=*/true};
    }
  }
  const int64_t rows = params.integer("q_rows");
  specs.push_back({"out", Role::kOutput, Format::kBf16, {rows, heads, kValueWidth}});
  specs.push_back({"out_f32", Role::kOtherOutput, Format::kF32, {rows, heads, kValueWidth}, 0, {}, "out"});
  specs.push_back({"lse", params.is("lse", "1") ? Role::kOutput : Role::kOtherOutput, Format::kF32, {rows, heads}});
  return specs;
}

void infer_cache(const Params& choices, const Tensors& inputs, Params& shown) {
  const mla::Batch batch(inputs);
  const Tensor& q = inputs.at("q");
  const Tensor& kv = inputs.at("kv");
  int64_t q_len = 1;
  int64_t kv_len = 0;
  for (const mla::Sequence& sequence : batch.sequences()) {
    q_len = std::max(q_len, sequence.queries);
    kv_len = std::max(kv_len, sequence.tokens);
  }
  const auto count = std::ssize(batch.sequences());
  const char* byte_dtype = kv.columns() == kKeyWidth ? "e4m3fn" : "mxfp4";
  shown = {
      {"q_dtype", q.format() == Format::kBf16 ? "bf16" : "e4m3fn"},
      {"kv_dtype", kv.format() == Format::kBf16 ? "bf16" : byte_dtype},
      {"queries", q.shape()[0] == count * q_len ? "equal" : "ragged"},
      {"lengths", std::ranges::count(batch.sequences(), kv_len, &mla::Sequence::tokens) == count ? "equal" : "ragged"}};
  for (const auto& [name, value] : {std::pair<const char*, int64_t>{"batch", count},
                                    {"heads", q.shape()[1]},
                                    {"q_len", q_len},
                                    {"kv_len", kv_len},
                                    {"page_size", batch.page_size()},
                                    {"q_rows", q.shape()[0]},
                                    {"pages", kv.shape()[0] + ceil_div(choices.integer("kv_gap"), batch.page_size())},
                                    {"indices", inputs.at("kv_indices").size()}}) {
    shown.set(name, value);
  }
}

Params infer_mla(const Params& choices, const Tensors& inputs) {
  Params shown;
  if (!choices.is("mode", "merge")) infer_cache(choices, inputs, shown);
  if (choices.is("mode", "decode")) return shown;
  shown.set("groups", required_input(inputs, "reduce_final_map").size() / 2);
  shown.set("merged", required_input(inputs, "reduce_partial_map").size());
  if (choices.is("mode", "split")) {
    shown.set("work_items", required_input(inputs, "work_info").size() / mla::kWorkItemFields);
    shown.set("units", std::max<int64_t>(required_input(inputs, "work_indptr").size() - 1, 0));
    shown.set("partial_rows", mla::written_partial_rows(inputs));
    return shown;
  }
  const Shape& partials = required_input(inputs, "partial_lse", 2).shape();
  const int64_t groups = shown.integer("groups");
  const int64_t rows = mla::merged_query_rows(inputs);
  shown.set("partial_rows", partials[0]);
  shown.set("heads", partials[1]);
  shown.set("batch", groups);
  shown.set("q_rows", rows);
  shown.set("q_len", std::max<int64_t>(ceil_div(rows, std::max<int64_t>(groups, 1)), 1));
  shown.set("splits", std::max<int64_t>(ceil_div(shown.integer("merged"), std::max<int64_t>(groups, 1)), 1));
  return shown;
}

void check_mla_params(const Params& params) {
  for (const char* extent : {"q_rows", "pages", "indices", "partial_rows", "merged"}) {
    if (params.has(extent) && params.integer(extent) > kLargestSize) {
      throw InputError(std::string("these sizes make ") + extent + " pass 2^31 - 1, which an I32 index cannot hold");
    }
  }
  if (params.has("pages") && params.integer("pages") < gap_pages(params))
    throw InputError("pages=" + params.text("pages") + " must count the pages of kv_gap too");
}

// Kernels choose their schedule by the parameters, so the tables must keep within them.
void check_mla_inputs(const Params& params, const Tensors& inputs) {
  if (params.is("mode", "merge")) {
    mla::read_merges(inputs, params.integer("q_rows"), params.integer("partial_rows"));
    if (const int64_t rows = mla::merged_query_rows(inputs); rows != params.integer("q_rows")) {
      throw InputError("reduce_final_map holds " + std::to_string(rows) + " rows, but q_rows is " +
                       params.text("q_rows"));
    }
    return;
  }
  const mla::Batch batch(inputs);
  const int64_t q_len = params.integer("q_len");
  for (int64_t b = 0; b < std::ssize(batch.sequences()); ++b) {
    const mla::Sequence& sequence = batch.sequences()[b];
    if (sequence.queries > q_len || (sequence.queries < q_len && params.is("queries", "equal"))) {
      IndexTable(inputs, "qo_indptr")
          .refuse(b + 1, "which breaks q_len=" + params.text("q_len") + " queries=" + params.text("queries"));
    }
    if (sequence.tokens > params.integer("kv_len")) {
      IndexTable(inputs, "kv_indptr")
          .refuse(b + 1, "which makes a sequence longer than kv_len=" + params.text("kv_len"));
    }
  }
  if (params.is("mode", "split")) mla::read_work_list(inputs, batch, params.integer("partial_rows"));
}

mla::Results decode(const ModelRequest& request) {
  const mla::Batch batch(request.inputs);
  std::vector<mla::Job> jobs;
  jobs.reserve(batch.sequences().size());
  for (const mla::Sequence& sequence : batch.sequences()) {
    const int64_t first = sequence.first_query;
    jobs.push_back({&sequence, {first, first + sequence.queries}, {0, sequence.tokens}, first});
  }
  mla::Results results(request.params.integer("q_rows") * request.params.integer("heads"), request.zero_mean_inputs);
  attend(request, batch, jobs, results);
  return results;
}

// `written` gets a flag for each partial row.
mla::Results decode_splits(const ModelRequest& request, std::vector<uint8_t>& written) {
  const mla::Batch batch(request.inputs);
  written.assign(request.params.integer("partial_rows"), 0);
  std::vector<mla::Job> jobs;
  for (const mla::WorkItem& item : mla::read_work_list(request.inputs, batch, std::ssize(written))) {
    if (item.first_partial < 0) continue;
    jobs.push_back({&batch.sequences()[item.sequence], item.queries, item.tokens, item.first_partial});
    std::fill_n(written.begin() + item.first_partial, item.queries.end - item.queries.begin, 1);
  }
  const int64_t heads = request.params.integer("heads");
  mla::Results results(std::ssize(written) * heads, request.zero_mean_inputs);
  attend(request, batch, jobs, results);
  for (const ItemRange& rows : unflagged_ranges(written, heads)) {
    for (int64_t row = rows.begin; row < rows.end; ++row) results.leave_unchecked(row);
  }
  return results;
}

std::string sequence_of(const Tensors& inputs, int64_t query) {
  const IndexTable offsets(inputs, "qo_indptr");
  int64_t sequence = 0;
  while (offsets[sequence + 1] <= query) ++sequence;
  return "sequence " + std::to_string(sequence) + ", which has " +
         std::to_string(mla::Batch(inputs).sequences()[sequence].tokens) + " tokens";
}

Expectations model_mla(const ModelRequest& request) {
  std::map<std::string, std::shared_ptr<const Sums>> sums;
  const auto keep = [&](mla::Results results, const std::string& prefix) {
    sums[prefix + "out"] = std::make_shared<const Sums>(std::move(results.out));
    sums[prefix + "lse"] = std::make_shared<const Sums>(std::move(results.lse));
  };
  const bool is_merge = request.params.is("mode", "merge");
  keep(is_merge ? mla::merge_splits(request) : decode(request), "");
  std::vector<uint8_t> written;
  if (request.params.is("mode", "split")) keep(decode_splits(request, written), "partial_");

  Expectations outputs;
  for (const TensorSpec& spec : mla_tensors(request.params)) {
    if (!request.wants(spec)) continue;
    Expectation& output = outputs[spec.name];
    output = {.format = spec.format,
              .shape = spec.shape,
              .sums = sums.at(spec.stands_for.empty() ? spec.name : spec.stands_for)};
    const int64_t row_items = spec.shape[1] * (spec.shape.size() == 3 ? kValueWidth : 1);
    if (spec.name.starts_with("partial_")) {
      for (const uint8_t flag : written) output.unspecified.insert(output.unspecified.end(), row_items, 1 - flag);
    } else if (!is_merge) {
      output.meaning = [&inputs = request.inputs, row_items](int64_t index) {
        return sequence_of(inputs, index / row_items);
      };
    }
  }
  return outputs;
}

double flops_of(const Params& params, double query_token_pairs) {
  return 2 * (kKeyWidth + kValueWidth) * static_cast<double>(params.integer("heads")) * query_token_pairs;
}

double mla_flops(const Params& params) {
  return params.is("mode", "merge")
             ? 0
             : flops_of(params, item_count({params.integer("q_rows"), params.integer("kv_len")}));
}

double needed_mla_flops(const Params& params, const Tensors& inputs) {
  if (params.is("mode", "merge")) return 0;
  const mla::Batch batch(inputs);
  double pairs = 0;
  for (const mla::Sequence& sequence : batch.sequences()) pairs += item_count({sequence.queries, sequence.tokens});
  return flops_of(params, pairs);
}

double mla_model_bytes(const Params& params) {
  constexpr double kSumBytes = sizeof(double) + 2 * sizeof(float);
  constexpr double kTaskBytesPerToken =
      32 * sizeof(double) + 24;  // 16 rows of scores with their S, and the key's measures
  const int64_t rows = params.integer("q_rows") + (params.is("mode", "split") ? params.integer("partial_rows") : 0);
  const int64_t tokens = params.has("kv_len") && rows > 0 ? params.integer("kv_len") : 0;
  return kSumBytes * item_count({rows, params.integer("heads"), kValueWidth}) +
         kTaskBytesPerToken * item_count({tokens, thread_count()});
}

}  // namespace

const Contract& mla_contract() {
  constexpr const char* kWithCache = "mode in decode,split";
  constexpr const char* kWithSplits = "mode in split,merge";
  static const Contract contract{
      .name = "mla",
      .summary = "latent attention over a paged cache, and the merge of its splits",
      .params = {ParamSpec::choice("mode", {"decode", "split", "merge"}),
                 ParamSpec::choice("q_dtype", {"bf16", "e4m3fn"}, kWithCache),
                 ParamSpec::choice("kv_dtype", {"bf16", "e4m3fn", "mxfp4"}, kWithCache),
                 ParamSpec::choice("q_quant", {"none", "bf16", "f32"}, kWithCache),
                 ParamSpec::choice("p_dtype", {"f32", "e4m3fn"}, kWithCache),
                 ParamSpec::choice("v_dim", {"512"}, kWithCache),
                 ParamSpec::choice("causal", {"1", "0"}, kWithCache),
                 ParamSpec::real("sm_scale", {"0.041666666666666664", "0.1352337788608801", "0.015625"}, kWithCache),
                 ParamSpec::choice("lse", {"0", "1"}),
                 ParamSpec::choice("queries", {"equal", "ragged"}, kWithCache),
                 ParamSpec::trait("lengths", {"equal", "ragged", "skewed"}, kWithCache),
                 ParamSpec::trait("order", {"linear", "shuffled", "shared"}, kWithCache),
                 ParamSpec::size("batch", 4, 300).often_default(),
                 ParamSpec::size("heads", 16, 130).often_default(),
                 ParamSpec::size("q_len", 1, 8).often_default(),
                 ParamSpec::size("kv_len", 1024, 4200, kWithCache),
                 ParamSpec::size("page_size", 1, 130, kWithCache).often_default(),
                 ParamSpec::size("splits", 4, 140, kWithSplits),
                 ParamSpec::gap("kv_gap", kWithCache, kSlotsPast32Bits),
                 ParamSpec::extent("q_rows", query_rows),
                 ParamSpec::extent("indices", index_entries, kWithCache),
                 ParamSpec::extent("pages", cache_pages, kWithCache),
                 ParamSpec::extent("work_items", split_count, "mode == split"),
                 ParamSpec::extent(
                     "units", [](const Params&) { return kUnits; }, "mode == split"),
                 ParamSpec::extent(
                     "groups", [](const Params& params) { return params.integer("batch"); }, kWithSplits),
                 ParamSpec::extent("merged", split_count, kWithSplits),
                 ParamSpec::extent("partial_rows", partial_rows, kWithSplits)},
      .rules = {{"q_dtype == e4m3fn", "kv_dtype == e4m3fn", "fp8 queries go with an fp8 cache"},
                {"q_quant != none", "q_dtype == bf16 && kv_dtype == e4m3fn",
                 "it makes fp8 queries of bf16 ones, for an fp8 cache"},
                {"", "heads >= 1 && page_size >= 1 && splits >= 1", "there must be at least one"},
                {"", "q_len >= 1 && q_len <= 8", "decoding takes 1 to 8 queries a sequence"}},
      .tensors = mla_tensors,
      .infer = infer_mla,
      .model = model_mla,
      .flops = mla_flops,
      .model_bytes = mla_model_bytes,
      .needed_flops = needed_mla_flops,
      .check_params = check_mla_params,
      .check_inputs = check_mla_inputs,
  };
  return contract;
}

}  // namespace ulpgate
