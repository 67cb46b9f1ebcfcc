// What a CPU model says about one output.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "reference/tensor.hpp"

namespace ulpgate {

// How far the errors within one row of an output go together. Independent errors have {its length, 1}.
struct RowCorrelation {
  double squares;  // F, the sum of the squared eigenvalues of their correlation matrix
  double largest;  // lambda, the largest eigenvalue
};

// Results before their last rounding, element by element.
struct Sums {
  std::vector<double> value;  // y; NaN or Inf where the output must be that
  std::vector<float> error;   // d, the worst case; 0 where the sum provably does not round; Inf where no bound holds
  // b, an upper RMS of the error, for the noise and slope tests. Empty unless the inputs are random with zero mean.
  std::vector<float> noise;
  double honest_slope = 0;                    // the relative bias that the profile's truncations can leave
  std::vector<RowCorrelation> correlation{};  // one for each row; empty where all errors are independent
};

// An error as Sums stores it.
inline float rounded_up_error(double error) { return static_cast<float>(error * (1 + 0x1p-20) + 0x1p-149); }

struct Expectation;
using Expectations = std::map<std::string, Expectation, std::less<>>;

struct Expectation {
  Format format = Format::kBytes;
  Shape shape{};

  // Either the very bits,
  Tensor bits{};
  // or sums that round to the output.
  std::shared_ptr<const Sums> sums{};
  // Empty, or a flag for each item that the contract leaves open. Among sums, their error is Inf too.
  std::vector<uint8_t> unspecified{};

  // Where the contract leaves a kernel a choice: the expectations that follow from the valid choices in `got`.
  // They replace those of their names. It may refer to the model's inputs.
  std::function<Expectations(const Tensors& got)> in_light_of{};
  // What an item stands for, such as "stage 1, token 3, expert 17". It may refer to the model's inputs.
  std::function<std::string(int64_t index)> meaning{};

  static Expectation of_bits(Tensor bits, std::vector<uint8_t> unspecified = {});

  bool is_unspecified(int64_t index) const { return !unspecified.empty() && unspecified[index] != 0; }
  // The output of a kernel that rounds only once.
  Tensor nominal() const;
};

}  // namespace ulpgate
