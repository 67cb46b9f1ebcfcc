// The one comparison path, for every kernel and for `compare`. No share of elements is excused.
#pragma once

#include "reference/expectation.hpp"
#include "verify/judge/judgement.hpp"

namespace ulpgate {

// The closed range that an element must lie in. Both ends are NaN where it must be NaN.
struct Interval {
  double least;
  double most;

  bool contains(double value) const;
};

// round(y - d) to round(y + d), in the output's format. The element's error must be finite.
Interval allowed_interval(const Expectation& expected, int64_t index);

// The exact test, then the bound, then noise and slope.
Judgement judge_output(const std::string& name, const Expectation& expected, const Tensor& got,
                       NoiseUse use = NoiseUse::kTest);

// Every tensor of `got`, in the light of the choices that it shows. The first failure is kept.
Judgement judge_outputs(const Expectations& expected, const Tensors& got, NoiseUse use = NoiseUse::kTest);

}  // namespace ulpgate
