// The value families of mla: what each puts in a row of the queries and in a row of the cache.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "reference/mla/batch.hpp"
#include "verify/cases/random.hpp"

namespace ulpgate::mla {

using Row = std::array<double, kKeyWidth>;

struct RowSite {
  Random of_case;
  Random of_sequence;
  Random of_row;
  int64_t sequence;
  int64_t tokens;  // in the sequence
  int64_t index;   // the token; or the head, counted on through the sequence's queries
  double sm_scale;
  bool is_fp8;  // the cache is, and so has one scale and a narrow range
};

// Rows arrive zeroed. In fp8, keys saturate at 7 and queries at 448 / query_gain.
struct RowFamily {
  std::string name;
  void (*query)(RowSite site, Row& row);
  void (*key)(RowSite site, Row& row);  // null for N(0, 1), which is drawn from tables
  double query_gain = 1;
  // The whole cache is multiplied by 2^this, and the queries divided.
  int64_t (*exponent)(Random of_case) = nullptr;
};

const std::vector<RowFamily>& row_families();

}  // namespace ulpgate::mla
