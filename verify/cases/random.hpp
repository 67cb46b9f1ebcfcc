// Counter-based random numbers. Only integer and correctly rounded operations are used, so a seed gives the same
// bits on every machine and compiler. Stored case lines depend on every constant here.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

namespace ulpgate {

// The finalizer of SplitMix64.
constexpr uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// A stream of numbers that depends only on its key. Draw once a statement: compilers order operands differently.
class Random {
 public:
  explicit constexpr Random(uint64_t seed) : state_(mix(seed + kGolden)) {}

  // An independent stream for one site, such as a row or a block.
  constexpr Random at(int64_t site) const { return Random(state_ ^ mix(static_cast<uint64_t>(site) + kGolden)); }

  constexpr uint64_t bits() { return mix(state_ += kGolden); }
  // Both ends are included.
  constexpr int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(bits() % static_cast<uint64_t>(most - least + 1));
  }
  constexpr bool one_in(int64_t count) { return between(1, count) == 1; }
  template <class Value>
  constexpr Value pick(std::initializer_list<Value> values) {
    return values.begin()[between(0, static_cast<int64_t>(values.size()) - 1)];
  }

  // The numbers below `count`, in any order.
  std::vector<int64_t> permutation(int64_t count);

  // N(0, 1), out to 6.3 standard deviations.
  float normal();
  // normal() for each, in order.
  void fill_normal(std::span<double> values);

 private:
  static constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
  uint64_t state_;
};

}  // namespace ulpgate
