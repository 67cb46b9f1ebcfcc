// Makes a failing case as small and plain as it can be while it still fails.
#pragma once

#include <functional>

#include "verify/device/kernel.hpp"

namespace ulpgate {

struct ShrinkBudget {
  int attempts = 1000;
  double seconds = 60;
};

// Every case that is tried is legal and inside the kernel's domain, and is tried once. `failing` must not be from a
// file. Gives the last case for which `still_fails` held.
Case shrink_case(const Kernel& kernel, const Case& failing, const std::function<bool(const Case&)>& still_fails,
                 const ShrinkBudget& budget = {});

}  // namespace ulpgate
