// Which block attends to which tokens. The kernels evaluate this on the device, from the index tables, so a captured
// graph stays right when the lengths change. It is all constexpr, so the host and its tests run the same code.
//
// A sequence's (query, head) pairs are its rows, which are cut into groups. A team is one block for each group; its
// blocks read the same tokens at the same time, and so share them in L2. Each team takes a stretch of the batch: part
// of one sequence, then any number of whole ones, then part of another.
#pragma once

#include <bit>
#include <cstdint>

#include "kernels/common/mla/arguments.hpp"

namespace ulpgate::kernels::mla {

// std::min and std::max take references, which device code cannot form to a constant.
template <class T>
constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}
template <class T>
constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

// Division of numbers under 2^31 by a constant from 1 to 2^31 - 1.
struct SmallDivider {
  uint32_t divisor = 1;
  uint32_t shift = 31;
  uint32_t factor = 1U << 31;

  constexpr SmallDivider() = default;
  constexpr explicit SmallDivider(uint32_t by)
      : divisor(by),
        shift(31 + std::bit_width(by - 1)),
        factor(static_cast<uint32_t>(ceil_div<uint64_t>(uint64_t{1} << shift, by))) {}

  constexpr uint32_t quotient(uint32_t x) const { return static_cast<uint32_t>(uint64_t{x} * factor >> shift); }
  constexpr uint32_t remainder(uint32_t x) const { return x - quotient(x) * divisor; }
};

inline constexpr int32_t kTileTokens = 32;  // splits begin at multiples of this
inline constexpr int32_t kMostPersistentTeams = 4096;

struct Schedule {
  bool is_persistent = false;
  int32_t teams = 0;
  int32_t group_rows = 0;
  int32_t sequence_cost = 0;  // in tokens, for the Ruler
  SmallDivider groups;
  SmallDivider splits;  // of every sequence, unless persistent
  SmallDivider page_size;
  SmallDivider heads;

  constexpr int64_t blocks() const { return int64_t{teams} * groups.divisor; }
  constexpr bool may_split() const { return is_persistent ? teams > 1 : splits.divisor > 1; }
};

struct DecodeProblem : DecodeArguments {
  Schedule schedule;
};

// A block's place in the grid.
struct Seat {
  int32_t team;
  int32_t group;

  constexpr Seat(const Schedule& schedule, uint32_t block)
      : team(static_cast<int32_t>(schedule.groups.quotient(block))),
        group(static_cast<int32_t>(schedule.groups.remainder(block))) {}
};

// What the index tables say of one sequence.
struct Sequence {
  int32_t index;
  int32_t first_page;  // in kv_indices
  int32_t end_page;
  int32_t last_page_len;
  int32_t first_query;
  int32_t end_query;
};

// Targets that must control when their loads are issued pass their own.
struct PlainLoad {
  constexpr int32_t operator()(const int32_t* from) const { return *from; }
};

template <class Load = PlainLoad>
constexpr Sequence read_sequence(const DecodeProblem& p, int32_t index, Load load = {}) {
  return {index,
          load(p.kv_indptr + index),
          load(p.kv_indptr + index + 1),
          load(p.kv_last_page_len + index),
          load(p.qo_indptr + index),
          load(p.qo_indptr + index + 1)};
}

// One block's work on one sequence. A split may be empty, and is then merged with weight 0.
struct alignas(16) Item {
  int32_t begin;  // tokens [begin, end) of the sequence
  int32_t end;
  int32_t first_page;
  int32_t horizon;    // the tokens that the sequence's first query sees; each later query sees one more
  int32_t first_row;  // of the group, in q and out
  int32_t rows;       // 0 where the sequence has too few queries to reach this group
  int32_t split;
  int32_t splits;
  int32_t sequence;

  constexpr int32_t tiles() const { return static_cast<int32_t>(ceil_div<uint32_t>(end - begin, kTileTokens)); }
};

constexpr Item whole_item(const DecodeProblem& p, const Sequence& sequence, int32_t group) {
  const int32_t pages = sequence.end_page - sequence.first_page;
  const int32_t length = pages > 0 ? (pages - 1) * p.page_size + sequence.last_page_len : 0;
  const int32_t queries = sequence.end_query - sequence.first_query;
  const int32_t skipped_rows = group * p.schedule.group_rows;
  const int32_t rows = greater(0, lesser(queries * p.heads - skipped_rows, p.schedule.group_rows));
  return {.begin = 0,
          .end = rows > 0 ? length : 0,
          .first_page = sequence.first_page,
          .horizon = p.causal ? length - queries + 1 : length,
          .first_row = sequence.first_query * p.heads + skipped_rows,
          .rows = rows,
          .split = 0,
          .splits = 1,
          .sequence = sequence.index};
}

// Where row `row` of the group stops seeing the item's tokens. It may lie before the item's beginning.
constexpr int32_t visible_end(const Schedule& schedule, const Item& item, int32_t group, int32_t row) {
  return lesser(item.end,
                item.horizon + static_cast<int32_t>(schedule.heads.quotient(group * schedule.group_rows + row)));
}

// The row of the cache that holds a token, given the page that kv_indices names at page_position.
constexpr int32_t page_position(const Schedule& schedule, const Item& item, int32_t token) {
  return item.first_page + static_cast<int32_t>(schedule.page_size.quotient(token));
}
constexpr uint32_t cache_row(const Schedule& schedule, uint32_t page, int32_t token) {
  return page * schedule.page_size.divisor + schedule.page_size.remainder(token);
}

// Teams lie side by side on a line, each kTeamWidth wide, and a sequence covers [begin, end) of that line.
struct Span {
  static constexpr int32_t kTeamWidth = 256;

  int32_t first_team;
  int32_t begin;  // from the start of the first team
  int32_t end;

  constexpr int32_t splits() const { return greater(1, (end + kTeamWidth - 1) / kTeamWidth); }
  constexpr int32_t last_team() const { return first_team + splits() - 1; }
};

// The persistent schedule's planner. A sequence's width is its pages' tokens plus a fixed cost. kv_indptr is already
// the running sum of that, so a sequence is placed from its own two entries and the total, with no scan.
class Ruler {
 public:
  constexpr Ruler(const DecodeProblem& p, int32_t total_pages)
      : page_size_(p.page_size),
        sequence_cost_(p.schedule.sequence_cost),
        teams_(p.schedule.teams),
        ratio_(static_cast<uint64_t>(static_cast<float>(teams_ * Span::kTeamWidth) * 0x1p42F /
                                     static_cast<float>(cost_before(p.batch, total_pages)))) {}

  constexpr Span span(int32_t index, int32_t first_page, int32_t end_page) const {
    const int32_t begin = position(index, first_page);
    const int32_t team = lesser(begin / Span::kTeamWidth, teams_ - 1);
    const int32_t origin = team * Span::kTeamWidth;
    return {team, begin - origin, position(index + 1, end_page) - origin};
  }

 private:
  constexpr uint64_t cost_before(uint32_t index, uint32_t page) const {
    return uint64_t{page} * page_size_ + uint64_t{index} * sequence_cost_;
  }
  // Rounding to nearest hides the ratio's error: equal sequences meet the teams' edges exactly, as does the total.
  constexpr int32_t position(int32_t index, int32_t page) const {
    return static_cast<int32_t>((cost_before(index, page) * ratio_ + (uint64_t{1} << 41)) >> 42);
  }

  uint32_t page_size_;
  uint32_t sequence_cost_;
  int32_t teams_;
  uint64_t ratio_;
};

constexpr Span even_span(const Schedule& schedule, int32_t index) {
  const auto splits = static_cast<int32_t>(schedule.splits.divisor);
  return {index * splits, 0, splits * Span::kTeamWidth};
}

// One team's part of a whole item: tiles in proportion to its part of the span.
constexpr Item part_of(Item item, const Span& span, int32_t team) {
  if (item.rows == 0) return item;
  const int32_t length = item.end;
  const auto tiles = static_cast<uint64_t>(item.tiles());
  // Neighbours must agree on their cut to the bit, so nothing here is a sum that a compiler might fuse.
  const auto inverse = static_cast<uint32_t>(0x1p31F / static_cast<float>(greater(span.end - span.begin, 1)));
  const auto cut = [&](int32_t split) {
    const uint32_t fraction = static_cast<uint32_t>(split * Span::kTeamWidth - span.begin) * inverse;
    return static_cast<int32_t>(lesser<uint64_t>((fraction * tiles + (1U << 30)) >> 31 << 5, length));
  };
  static_assert(kTileTokens == 1 << 5);
  item.split = team - span.first_team;
  item.splits = span.splits();
  if (item.split > 0) item.begin = cut(item.split);
  if (item.split + 1 < item.splits) item.end = cut(item.split + 1);
  return item;
}

// A block's first and last items, which may be the same. The sequences between them are its own, whole.
struct Stretch {
  Item first;
  Item last;

  template <class Work>
  [[gnu::always_inline]] constexpr void for_each_item(const DecodeProblem& p, int32_t group, Work work) const {
    Item item = first;
    while (true) {
      work(item);
      if (item.sequence == last.sequence) return;
      const int32_t next = item.sequence + 1;
      item = next == last.sequence ? last : whole_item(p, read_sequence(p, next), group);
    }
  }

  // The only items that can be splits.
  template <class Work>
  [[gnu::always_inline]] constexpr void for_each_end(Work work) const {
    for (const Item* at = first.sequence == last.sequence ? &last : &first;; at = &last) {
      work(Item{*at});
      if (at == &last) return;
    }
  }
};

// A block's `threads` threads all call this, and then meet at a barrier. Each item is written by one thread, and up
// to `threads` sequences take one trip to memory.
template <class Load = PlainLoad>
constexpr void find_stretch(const DecodeProblem& p, Seat seat, int32_t thread, int32_t threads, Stretch& stretch,
                            Load load = {}) {
  if (!p.schedule.is_persistent) {
    if (thread != 0) return;
    const auto index = static_cast<int32_t>(p.schedule.splits.quotient(seat.team));
    const Item whole = whole_item(p, read_sequence(p, index, load), seat.group);
    const Item item = part_of(whole, even_span(p.schedule, index), seat.team);
    stretch.first = item;
    stretch.last = item;
    return;
  }
  for (int32_t index = thread; index < p.batch; index += threads) {
    const int32_t total_pages = load(p.kv_indptr + p.batch);
    const int32_t previous_page = load(p.kv_indptr + greater(index - 1, 0));
    const Sequence sequence = read_sequence(p, index, load);
    const Ruler ruler(p, total_pages);
    const Span span = ruler.span(index, sequence.first_page, sequence.end_page);
    if (seat.team < span.first_team || seat.team > span.last_team()) continue;
    const Item item = part_of(whole_item(p, sequence, seat.group), span, seat.team);
    const int32_t next_team = lesser(span.first_team + span.end / Span::kTeamWidth, p.schedule.teams - 1);
    if (index == 0 || ruler.span(index - 1, previous_page, sequence.first_page).last_team() < seat.team) {
      stretch.first = item;
    }
    if (index == p.batch - 1 || next_team > seat.team) stretch.last = item;
  }
}

// Each block has two places for partial results: one for a sequence that an earlier team began, and one for a
// sequence that it begins and a later team ends.
constexpr uint32_t partial_slot(const Schedule& schedule, int32_t first_team, int32_t split, int32_t group) {
  return 2 * ((first_team + split) * schedule.groups.divisor + group) + (split == 0 ? 1 : 0);
}

}  // namespace ulpgate::kernels::mla
