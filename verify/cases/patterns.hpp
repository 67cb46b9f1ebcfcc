// The kinds of 32-element block that value families are built from. Each aims at one edge of the arithmetic.
#pragma once

#include <array>
#include <cstdint>

#include "reference/formats/mx.hpp"
#include "verify/cases/random.hpp"

namespace ulpgate {

enum class Pattern : uint8_t {
  kNormal,
  kEighths,     // multiples of 1/8 from -2 to 2
  kCodes,       // every finite code of the target format alike
  kPositive,    // the upper half of the positive codes
  kOneHot,      // one code among zeros
  kZeros,       // of both signs
  kTies,        // midpoints between codes, and their neighbours in the stored format
  kThresholds,  // a largest magnitude on or beside the threshold of a scale rule
  kBits,        // full significands over 24 binades, all under 2
  kNonFinite,   // normal, with one NaN or Inf
};

// `stored` holds the values; `target` is what a kernel will quantize them to.
std::array<double, formats::kBlockSize> draw_block(Pattern pattern, Random random, const formats::ElementFormat& stored,
                                                   const formats::ElementFormat& target);

}  // namespace ulpgate
