// The decode's workspace, from which a second launch merges the splits. Like mode=split, it holds each split's
// normalized output and its log-sum-exp, in f32.
#pragma once

#include <cstddef>

#include "kernels/common/mla/schedule.hpp"

namespace ulpgate::kernels::mla {

class Partials {
 public:
  constexpr explicit Partials(const DecodeProblem& p)
      : last_items_(static_cast<Item*>(p.workspace)),
        out_(static_cast<float*>(p.workspace) + item_words(p.schedule)),
        rows_(row_count(p.schedule)),
        group_rows_(p.schedule.group_rows) {}

  static constexpr size_t bytes(const Schedule& schedule) {
    return schedule.may_split() ? (item_words(schedule) + row_count(schedule) * (kValueDims + 1)) * sizeof(float) : 0;
  }

  // `slot` is from partial_slot.
  constexpr uint32_t row(uint32_t slot, int32_t row_in_group) const { return slot * group_rows_ + row_in_group; }
  constexpr float* out() const { return out_; }
  constexpr float* lse() const { return out_ + rows_ * kValueDims; }
  // Every block leaves its last item here. One that is the first of several splits asks for their merge.
  constexpr Item* last_items() const { return last_items_; }

 private:
  static constexpr size_t item_words(const Schedule& schedule) {
    return ceil_div<size_t>(schedule.blocks() * sizeof(Item), 256) * 64;
  }
  static constexpr size_t row_count(const Schedule& schedule) { return 2 * schedule.blocks() * schedule.group_rows; }

  Item* last_items_;
  float* out_;
  size_t rows_;
  int32_t group_rows_;
};

// Where an item's row goes: to the outputs, or among the partials.
struct Destination {
  uint16_t* out;       // null for a split
  float* partial_out;  // null otherwise
  float* lse;          // may be null

  static constexpr Destination of(const DecodeProblem& p, Seat seat, const Item& item, int32_t row) {
    if (item.splits == 1) {
      const size_t at = item.first_row + row;
      return {p.out + at * kValueDims, nullptr, p.lse != nullptr ? p.lse + at : nullptr};
    }
    const Partials partials(p);
    const size_t at = partials.row(partial_slot(p.schedule, seat.team - item.split, item.split, seat.group), row);
    return {nullptr, partials.out() + at * kValueDims, partials.lse() + at};
  }
};

}  // namespace ulpgate::kernels::mla
