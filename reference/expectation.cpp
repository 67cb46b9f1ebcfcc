#include "reference/expectation.hpp"

namespace ulpgate {

Expectation Expectation::of_bits(Tensor bits, std::vector<uint8_t> unspecified) {
  Expectation expectation{.format = bits.format(), .shape = bits.shape(), .unspecified = std::move(unspecified)};
  expectation.bits = std::move(bits);
  return expectation;
}

Tensor Expectation::nominal() const {
  if (!sums) return bits;
  Tensor rounded(format, shape);
  for (int64_t i = 0; i < rounded.size(); ++i) rounded.set_value(i, sums->value[i]);
  return rounded;
}

}  // namespace ulpgate
