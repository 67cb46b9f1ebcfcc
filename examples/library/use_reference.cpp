// Runs the CPU model of a GEMM on inputs of its own: 32 products of 1.5 and 2.
#include <algorithm>
#include <cstdio>
#include <exception>

#include "reference/operators/operators.hpp"

int main() try {
  using namespace ulpgate;
  const Contract& gemm = gemm_contract();
  const Params params = gemm.complete({{"variant", "a16w4"}, {"m", "1"}, {"n", "1"}, {"k", "32"}});
  Tensors inputs;
  for (const TensorSpec& spec : gemm.tensors(params)) {
    if (spec.is_input()) inputs[spec.name] = spec.zeros();
  }
  for (int64_t k = 0; k < 32; ++k) inputs.at("a").set_value(k, 1.5);
  std::ranges::fill(inputs.at("b_q").bytes(), 0x44);
  inputs.at("b_scale").set_code(0, 127);
  const Expectation c = gemm.model({params, inputs}).at("c");
  std::printf("c = %g, within %g\n", c.sums->value[0], c.sums->error[0]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
