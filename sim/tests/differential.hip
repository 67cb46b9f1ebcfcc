// The same functions, compiled by clang for the host and for gfx950, must agree bit for bit on generated inputs.
// Each set runs twice: on inputs that differ by lane (the vector ALU), and on inputs that a wave shares (the scalar
// one). Run it under `ulpgate sim`.
#include <hip/hip_runtime.h>

#include <bit>
#include <cstdio>
#include <random>
#include <vector>

#include "sim/tests/functions.hpp"

namespace {

template <class Set, class T, bool kIsUniform>
__global__ void __launch_bounds__(64) evaluate(const T* __restrict__ inputs, uint64_t* __restrict__ values) {
  const uint32_t index = kIsUniform ? blockIdx.x : blockIdx.x * 64 + threadIdx.x;
  Results results{values + index * kMostResults, nullptr};
  Set::run(inputs[3 * index], inputs[3 * index + 1], inputs[3 * index + 2], results);
}

// Edges of every width come often: runs of ones, single bits, and small numbers of both signs. As floats these are
// zeros, denormals, Inf and NaN. Half of the rest have an exponent near 0, so that sums cancel and round.
template <class T>
T draw(std::mt19937_64& random) {
  constexpr int kBits = 8 * sizeof(T);
  const uint64_t kind = random() % 8, shift = random() % kBits, other = random() % kBits;
  uint64_t bits = random();
  if (kind == 0) bits = ~uint64_t{0} >> (63 - shift) >> other << other;
  if (kind == 1) bits = (uint64_t{1} << shift) - bits % 2;
  if (kind == 2) bits = bits % 80 - 40;
  if (kind == 3) bits = bits >> (64 - kBits) >> shift;
  const int fixed = kBits == 16 ? 2 : kBits == 32 ? 4 : 6;
  if (kind >= 6)
    bits = (bits << (65 - kBits + fixed) >> (65 - kBits + fixed) >> other << other | uint64_t{1} << (kBits - 2)) -
           (shift % 2 << (kBits - 1 - fixed));
  if (kind != 2 && random() % 2 == 0) bits ^= uint64_t{1} << (kBits - 1);
  T value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

void check(hipError_t error) {
  if (error == hipSuccess) return;
  std::printf("%s\n", hipGetErrorString(error));
  std::exit(1);
}

struct Tally {
  int64_t compared = 0, wrong = 0;
};

template <class Set, class T, bool kIsUniform>
void compare(const char* name, int count, Tally& tally) {
  std::mt19937_64 random(tally.compared);
  T* inputs = nullptr;
  uint64_t* got = nullptr;
  check(hipMallocManaged(&inputs, 3 * count * sizeof(T)));
  check(hipMallocManaged(&got, count * kMostResults * sizeof(uint64_t)));
  for (int i = 0; i < 3 * count; ++i) inputs[i] = i % 3 > 0 && random() % 16 == 0 ? inputs[i - 1] : draw<T>(random);
  evaluate<Set, T, kIsUniform><<<kIsUniform ? count : count / 64, kIsUniform ? 1 : 64>>>(inputs, got);
  check(hipDeviceSynchronize());

  std::vector<uint64_t> expected(kMostResults);
  std::vector<int> lines(kMostResults), misses(kMostResults);
  for (int i = 0; i < count; ++i) {
    Results results{expected.data(), lines.data()};
    Set::run(inputs[3 * i], inputs[3 * i + 1], inputs[3 * i + 2], results);
    for (int j = 0; j < results.count; ++j, ++tally.compared) {
      if (got[i * kMostResults + j] == expected[j]) continue;
      ++tally.wrong;
      if (misses[j]++ > 0) continue;
      std::printf("%s, %s, functions.hpp:%d (result %d): of %lx %lx %lx the host gives %lx and gfx950 %lx\n", name,
                  kIsUniform ? "uniform" : "by lane", lines[j], j, bits_of(inputs[3 * i]), bits_of(inputs[3 * i + 1]),
                  bits_of(inputs[3 * i + 2]), expected[j], got[i * kMostResults + j]);
    }
  }
  check(hipFree(inputs));
  check(hipFree(got));
}

template <class Set, class T>
void compare_both(const char* name, int count, Tally& tally) {
  compare<Set, T, false>(name, count, tally);
  compare<Set, T, true>(name, count / 32, tally);
}

}  // namespace

// The argument is the count of inputs for each set, in thousands.
int main(int argc, char** argv) {
  const int count = 1024 * static_cast<int>(argc > 1 ? std::strtol(argv[1], nullptr, 10) : 8);
  Tally tally;
  compare<Integers, uint16_t, false>("16-bit integers", count, tally);
  compare_both<Integers, uint32_t>("32-bit integers", count, tally);
  compare_both<Integers, uint64_t>("64-bit integers", count, tally);
  compare_both<Fields, uint32_t>("fields", count, tally);
  compare<Floats, _Float16, false>("f16", count, tally);
  compare<Floats, float, false>("f32", count, tally);
  compare<Floats, double, false>("f64", count, tally);
  compare<Pairs, uint64_t, false>("pairs", count, tally);
  compare_both<Control, uint32_t>("control", count, tally);
  std::printf("%ld results compared, %ld wrong\n", tally.compared, tally.wrong);
  return tally.wrong == 0 ? 0 : 1;
}
