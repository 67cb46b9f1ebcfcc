// Rows of the queries and of the cache, as the matrix units meet them: decoded, but before any per-tensor scale.
#pragma once

#include <cstdint>
#include <span>

#include "reference/profile.hpp"
#include "reference/tensor.hpp"

namespace ulpgate::mla {

inline constexpr int kNoQuantum = 4000;  // of a row of zeros

struct RowMeasure {
  double norm = 0;  // NaN or Inf where an element is
  double largest = 0;
  int quantum = kNoQuantum;  // the exponent of the lowest bit of any element
};

// `q` or `kv`, with its scale if it has one. It refers to the inputs.
class RowSource {
 public:
  RowSource(const Tensors& inputs, const std::string& name);

  double scale() const { return tensor_scale_; }
  // The first values.size() elements, which are whole MX blocks.
  void decode(int64_t row, std::span<double> values) const;
  // Subnormals count as the least normal, as matrix units align them.
  // `block_norms` gets the norm of each 32 values.
  RowMeasure measure(std::span<const double> values, bool with_quantum, std::span<double> block_norms) const;
  double least_normal() const { return least_normal_; }
  // False if a nonzero block has a scale that the profile does not cover.
  bool is_covered(int64_t row, const Profile& profile) const;

 private:
  const Tensor* items_;
  const Tensor* block_scales_ = nullptr;
  double tensor_scale_ = 1;
  double least_normal_;
};

}  // namespace ulpgate::mla
