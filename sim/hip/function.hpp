// Kernels as HIP names them.
#pragma once

#include "sim/hip/runtime.hpp"

namespace ulpgate::sim {

struct Function {
  std::shared_ptr<Module> module;
  const Kernel* kernel;
};

Function find_function(hipFunction_t handle);
// By the host stub that the compiler registered. Loads its module on first use.
Function find_stub(const void* stub);

}  // namespace ulpgate::sim
