// The noise and slope tests: they find errors that fit inside a worst-case bound. docs/verdict.md derives the limits.
#pragma once

#include "reference/expectation.hpp"
#include "verify/judge/judgement.hpp"

namespace ulpgate {

// For an output that passed the bound. Does nothing unless the model gave a noise for some elements.
void test_noise_and_slope(const std::string& name, const Expectation& expected, const Tensor& got,
                          Judgement& judgement);

}  // namespace ulpgate
