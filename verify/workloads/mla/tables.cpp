// Lengths, page tables and work lists.
#include <algorithm>
#include <bit>

#include "reference/mla/work_list.hpp"
#include "verify/cases/random.hpp"
#include "verify/workloads/mla/fill.hpp"

namespace ulpgate::mla {
namespace {

using formats::ceil_div;

// One sequence always has the full length.
std::vector<int64_t> draw_lengths(const Params& params, Random random) {
  const int64_t most = params.integer("kv_len");
  std::vector<int64_t> lengths(params.integer("batch"), most);
  if (params.is("lengths", "equal") || lengths.empty() || most == 0) return lengths;
  const bool is_skewed = params.is("lengths", "skewed");
  for (int64_t& length : lengths) {
    const int64_t halvings = is_skewed ? random.between(0, std::bit_width(static_cast<uint64_t>(most))) : 0;
    length = is_skewed && random.one_in(6) ? 0 : random.between(1, std::max<int64_t>(most >> halvings, 1));
  }
  lengths[random.between(0, std::ssize(lengths) - 1)] = most;
  return lengths;
}

void fill_query_offsets(Tensor& offsets, const Params& params, Random random) {
  const int64_t batch = params.integer("batch");
  std::vector<int64_t> counts(batch, params.integer("q_len"));
  for (int64_t excess = batch * params.integer("q_len") - params.integer("q_rows"); excess > 0;) {
    int64_t& count = counts[random.between(0, batch - 1)];
    excess -= count > 0 ? 1 : 0;
    count = std::max<int64_t>(count - 1, 0);
  }
  for (int64_t b = 0; b < batch; ++b) offsets.set_integer(b + 1, offsets.integer(b) + counts[b]);
}

void fill_pages(Tensors& inputs, const Params& params, Random random) {
  const int64_t page_size = params.integer("page_size");
  const std::vector<int64_t> lengths = draw_lengths(params, random.at(0));
  const std::vector<int64_t> pages =
      params.is("order", "linear") ? std::vector<int64_t>{} : random.at(1).permutation(inputs.at("kv").shape()[0]);
  Tensor& offsets = inputs.at("kv_indptr");
  Tensor& indices = inputs.at("kv_indices");
  std::ranges::fill(indices.bytes(), 0xFF);
  for (int64_t b = 0; b < std::ssize(lengths); ++b) {
    const int64_t first = offsets.integer(b);
    const int64_t count = ceil_div(lengths[b], page_size);
    offsets.set_integer(b + 1, first + count);
    inputs.at("kv_last_page_len")
        .set_integer(b, count > 0 ? lengths[b] - (count - 1) * page_size : random.between(0, page_size));
    // A common prefix: some whole pages of the sequence before.
    const bool shares = b > 0 && params.is("order", "shared");
    const int64_t shared = shares ? random.between(0, std::min(lengths[b - 1], lengths[b]) / page_size) : 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t own = pages.empty() ? first + i : pages[first + i];
      indices.set_integer(first + i, i < shared ? indices.integer(offsets.integer(b - 1) + i) : own);
    }
  }
}

// Each sequence is cut at random pages, so some items are empty.
void fill_work_list(Tensors& inputs, const Params& params, Random random) {
  const Batch batch(inputs);
  const int64_t splits = params.integer("splits");
  for (int64_t b = 0; b < std::ssize(batch.sequences()); ++b) {
    const Sequence& sequence = batch.sequences()[b];
    std::vector<int64_t> cuts{0, sequence.pages};
    while (std::ssize(cuts) <= splits) cuts.push_back(random.between(0, sequence.pages));
    std::ranges::sort(cuts);
    const int64_t query_end = sequence.first_query + sequence.queries;
    for (int64_t split = 0; split < splits; ++split) {
      const int64_t first_partial = sequence.first_query * splits + split * sequence.queries;
      const int64_t left = std::max<int64_t>(sequence.tokens - cuts[split + 1] * batch.page_size(), 0);
      int64_t at = (b * splits + split) * kWorkItemFields;
      for (const int64_t field : {b, first_partial, sequence.first_query, query_end, sequence.first_entry + cuts[split],
                                  sequence.first_entry + cuts[split + 1], left}) {
        inputs.at("work_info").set_integer(at++, field);
      }
      inputs.at("reduce_partial_map").set_integer(b * splits + split, first_partial);
    }
    inputs.at("reduce_indptr").set_integer(b + 1, (b + 1) * splits);
    inputs.at("reduce_final_map").set_integer(2 * b, sequence.first_query);
    inputs.at("reduce_final_map").set_integer(2 * b + 1, query_end);
  }
  const int64_t units = params.integer("units");
  for (int64_t unit = 1; unit <= units; ++unit) {
    inputs.at("work_indptr").set_integer(unit, params.integer("work_items") * unit / units);
  }
}

// Groups and partial rows come in any order. The first group has every split, and others down to none.
void fill_merges(Tensors& inputs, const Params& params, Random random) {
  const int64_t q_len = params.integer("q_len");
  const int64_t splits = params.integer("splits");
  const std::vector<int64_t> groups = random.at(0).permutation(params.integer("groups"));
  const std::vector<int64_t> partials = random.at(1).permutation(params.integer("merged"));
  for (int64_t i = 0; i < std::ssize(partials); ++i)
    inputs.at("reduce_partial_map").set_integer(i, partials[i] * q_len);
  Tensor& offsets = inputs.at("reduce_indptr");
  for (int64_t group = 0; group < std::ssize(groups); ++group) {
    offsets.set_integer(group + 1, offsets.integer(group) + (group == 0 ? splits : random.between(0, splits)));
    inputs.at("reduce_final_map").set_integer(2 * group, groups[group] * q_len);
    inputs.at("reduce_final_map").set_integer(2 * group + 1, (groups[group] + 1) * q_len);
  }
}

}  // namespace

void fill_tables(Tensors& inputs, const Params& params, uint64_t seed) {
  const Random random = Random(seed).at(-1);
  if (params.is("mode", "merge")) {
    fill_merges(inputs, params, random);
    return;
  }
  fill_query_offsets(inputs.at("qo_indptr"), params, random.at(0));
  fill_pages(inputs, params, random.at(1));
  if (params.is("mode", "split")) fill_work_list(inputs, params, random.at(2));
}

}  // namespace ulpgate::mla
