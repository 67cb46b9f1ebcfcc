// Loads back-end modules and kernel libraries into the worker. Nothing is ever unloaded.
#pragma once

#include <ulpgate/kernel.h>

#include <memory>
#include <string>
#include <vector>

#include "sim/interface.h"
#include "verify/worker/backend.hpp"
#include "verify/worker/script.hpp"

namespace ulpgate {

struct LoadedKernel {
  const ulpgate_kernel* entry;
  protocol::KernelInfo info;
  const ScriptKernel* script = nullptr;
};

// All throw WorkerError with kBadInput.
std::unique_ptr<Backend> load_backend(const std::string& path, int device_index);
const ulpgate_sim* load_simulator(const std::string& path);
std::vector<LoadedKernel> load_kernels(const std::string& path, const ScriptHost* script_host);

}  // namespace ulpgate
