// What a CPU model says about one output.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "reference/tensor.hpp"

namespace ulpgate {

// Results before their last rounding, element by element.
struct Sums {
  std::vector<double> value;  // y; NaN or Inf where the output must be that
  std::vector<float> error;   // d, the worst case; 0 where the sum provably does not round; Inf where no bound holds
  // b, an upper RMS of the error, for the noise and slope tests. Empty unless the inputs are random with zero mean.
  std::vector<float> noise;
  double honest_slope = 0;  // the relative bias that the profile's truncations can leave
};

struct Expectation {
  Format format = Format::kBytes;
  Shape shape{};

  // Either the very bits, of which `unspecified` (empty, or one flag an item) excuses some by contract,
  Tensor bits{};
  std::vector<uint8_t> unspecified{};
  // or sums that round to the output.
  std::shared_ptr<const Sums> sums{};

  static Expectation of_bits(Tensor bits, std::vector<uint8_t> unspecified = {});

  // The output of a kernel that rounds only once.
  Tensor nominal() const;
};

using Expectations = std::map<std::string, Expectation, std::less<>>;

}  // namespace ulpgate
