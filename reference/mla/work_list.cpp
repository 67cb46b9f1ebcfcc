#include "reference/mla/work_list.hpp"

#include <algorithm>
#include <map>

#include "reference/error.hpp"

namespace ulpgate::mla {
namespace {

enum Field : uint8_t { kSequence, kFirstPartial, kQueryBegin, kQueryEnd, kEntryBegin, kEntryEnd, kTokensLeft };

WorkItem read_item(const IndexTable& table, int64_t index, const Batch& batch, int64_t partial_rows) {
  const int64_t at = index * kWorkItemFields;
  const int64_t number = table.within(at + kSequence, 0, std::ssize(batch.sequences()) - 1, "the sequences");
  const Sequence& sequence = batch.sequences()[number];
  const auto range = [&](Field field, int64_t first, int64_t count, const char* what) {
    const int64_t begin = table.within(at + field, first, first + count, what);
    return ItemRange{begin, table.within(at + field + 1, begin, first + count, what)};
  };
  const ItemRange queries = range(kQueryBegin, sequence.first_query, sequence.queries, "its sequence's queries");
  const ItemRange entries = range(kEntryBegin, sequence.first_entry, sequence.pages, "its sequence's kv_indices");
  const auto token = [&](int64_t entry) {
    return std::min((entry - sequence.first_entry) * batch.page_size(), sequence.tokens);
  };
  if (const int64_t left = sequence.tokens - token(entries.end); table[at + kTokensLeft] != left) {
    table.refuse(at + kTokensLeft, "but " + std::to_string(left) + " tokens are left after this item");
  }
  const int64_t last_start = std::max<int64_t>(partial_rows - (queries.end - queries.begin), -1);
  return {number,
          table.within(at + kFirstPartial, -1, last_start, "the partial rows"),
          queries,
          {token(entries.begin), token(entries.end)}};
}

[[noreturn]] void refuse_cover(int64_t query, const std::string& fault) {
  throw InputError("work_info and the reduce tables do not cover row " + std::to_string(query) + " of q: " + fault);
}

void require_exact_cover(int64_t query, std::vector<ItemRange> parts, int64_t tokens) {
  std::erase_if(parts, [](const ItemRange& part) { return part.begin == part.end; });
  std::ranges::sort(parts, {}, &ItemRange::begin);
  parts.push_back({tokens, tokens});
  int64_t next = 0;
  for (const ItemRange& part : parts) {
    if (part.begin > next) refuse_cover(query, "token " + std::to_string(next) + " is left out");
    if (part.begin < next) refuse_cover(query, "token " + std::to_string(part.begin) + " is counted twice");
    next = part.end;
  }
}

// What the items write, checked against what the merges read.
class Cover {
 public:
  explicit Cover(int64_t query_rows) : direct_(query_rows) {}

  void add(const IndexTable& table, int64_t index, const WorkItem& item) {
    for (int64_t query = item.queries.begin; query < item.queries.end; ++query) {
      const int64_t row = item.first_partial + query - item.queries.begin;
      if (item.first_partial < 0) {
        direct_[query].push_back(item.tokens);
      } else if (!partials_.emplace(row, Partial{query, item.tokens}).second) {
        table.refuse(index * kWorkItemFields + kFirstPartial,
                     "so partial row " + std::to_string(row) + " has two writers");
      }
    }
  }

  void require_exact(int64_t query, const Merge& merge, int64_t tokens) const {
    std::vector<ItemRange> parts = direct_[query];
    const size_t writers = parts.size() + (merge.exists ? 1 : 0);
    if (writers != 1) refuse_cover(query, "its output is written " + std::to_string(writers) + " times");
    for (const int64_t row : merge.rows) {
      const auto partial = partials_.find(row);
      if (partial == partials_.end() || partial->second.query != query) {
        refuse_cover(query, "it merges partial row " + std::to_string(row) + ", which no item writes for it");
      }
      parts.push_back(partial->second.tokens);
    }
    require_exact_cover(query, std::move(parts), tokens);
  }

 private:
  struct Partial {
    int64_t query;
    ItemRange tokens;
  };

  std::vector<std::vector<ItemRange>> direct_;
  std::map<int64_t, Partial> partials_;
};

}  // namespace

std::vector<Merge> read_merges(const Tensors& inputs, int64_t query_rows, int64_t partial_rows) {
  const IndexTable offsets(inputs, "reduce_indptr");
  const IndexTable finals(inputs, "reduce_final_map");
  const IndexTable entries(inputs, "reduce_partial_map");
  offsets.require_offsets(entries.size(), "reduce_partial_map");
  std::vector<Merge> merges(query_rows);
  for (int64_t group = 0; group + 1 < offsets.size(); ++group) {
    const int64_t begin = finals.within(2 * group, 0, query_rows, "the rows of the output");
    const int64_t end =
        finals.within(2 * group + 1, begin, std::min(begin + kMostQueries, query_rows), "a group's rows");
    for (int64_t query = begin; query < end; ++query) {
      Merge& merge = merges[query];
      if (merge.exists) finals.refuse(2 * group, "but an earlier group holds row " + std::to_string(query));
      merge.exists = true;
      for (int64_t i = offsets[group]; i < offsets[group + 1]; ++i) {
        merge.rows.push_back(entries.within(i, 0, partial_rows - (end - begin), "the partial rows") + query - begin);
      }
    }
  }
  return merges;
}

std::vector<WorkItem> read_work_list(const Tensors& inputs, const Batch& batch, int64_t partial_rows) {
  const IndexTable table(inputs, "work_info");
  const IndexTable units(inputs, "work_indptr");
  units.require_offsets(table.size() / kWorkItemFields, "the items of work_info");
  const int64_t query_rows = inputs.at("q").shape()[0];
  std::vector<WorkItem> items(units[units.size() - 1]);  // those that no unit runs do not count
  Cover cover(query_rows);
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    items[i] = read_item(table, i, batch, partial_rows);
    cover.add(table, i, items[i]);
  }
  const std::vector<Merge> merges = read_merges(inputs, query_rows, partial_rows);
  for (const Sequence& sequence : batch.sequences()) {
    for (int64_t query = sequence.first_query; query < sequence.first_query + sequence.queries; ++query) {
      cover.require_exact(query, merges[query], sequence.tokens);
    }
  }
  return items;
}

int64_t merged_query_rows(const Tensors& inputs) {
  const IndexTable finals(inputs, "reduce_final_map");
  int64_t rows = 0;
  // Groups hold every row between them, so one wild entry cannot ask for a huge output.
  for (int64_t i = 1; i < finals.size(); i += 2)
    rows += std::clamp<int64_t>(finals[i] - finals[i - 1], 0, kMostQueries);
  return rows;
}

int64_t written_partial_rows(const Tensors& inputs) {
  const IndexTable table(inputs, "work_info");
  int64_t rows = 0;
  for (int64_t at = 0; at + kWorkItemFields <= table.size(); at += kWorkItemFields) {
    const int64_t queries = std::clamp<int64_t>(table[at + kQueryEnd] - table[at + kQueryBegin], 0, kMostQueries);
    if (table[at + kFirstPartial] >= 0) rows = std::max(rows, table[at + kFirstPartial] + queries);
  }
  return std::min(rows, kLargestSize);
}

std::vector<ItemRange> unmerged_rows(const Tensors& inputs, const Tensor& partials) {
  const int64_t rows = partials.shape()[0];
  std::vector<uint8_t> merged(rows);
  for (const Merge& merge : read_merges(inputs, merged_query_rows(inputs), rows)) {
    for (const int64_t row : merge.rows) merged[row] = 1;
  }
  return unflagged_ranges(merged, partials.size() / std::max<int64_t>(rows, 1));
}

}  // namespace ulpgate::mla
