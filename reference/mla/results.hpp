// The two results of attention or of a merge, each with its bounds. A row is one head of one query.
#pragma once

#include <algorithm>
#include <limits>

#include "reference/expectation.hpp"
#include "reference/mla/batch.hpp"

namespace ulpgate::mla {

struct Results {
  // Each row starts as that of a query that sees no token: exactly 0, and an LSE of -Inf.
  Results(int64_t rows, bool with_noise) {
    out.value.resize(rows * kValueWidth);
    out.error.resize(rows * kValueWidth);
    out.noise.resize(with_noise ? rows * kValueWidth : 0);
    out.correlation.resize(with_noise ? rows : 0, {kValueWidth, 1});
    lse.value.resize(rows, -std::numeric_limits<double>::infinity());
    lse.error.resize(rows);
  }

  void leave_unchecked(int64_t row) {
    lse.error[row] = std::numeric_limits<float>::infinity();
    std::fill_n(&out.error[row * kValueWidth], kValueWidth, lse.error[row]);
  }

  Sums out;  // [rows, 512]
  Sums lse;  // [rows]
};

}  // namespace ulpgate::mla
