// Kernels that are functions of a script. The script's interpreter is then the worker: it loads this code as a library,
// and lends it these callbacks. python/ulpgate/_abi.py mirrors the structs, and comes from the same build.
#pragma once

#include <ulpgate/kernel.h>

namespace ulpgate {

struct ScriptKernel {
  ulpgate_kernel kernel;
  const char* remarks;  // which guards apply to it
  // A case line, where a function is offered in several forms: the first that passes this case is the one to check.
  const char* probe;
  int32_t repacks_weights;
  // Untimed, around each run: they make the script's tensors, and take over the outputs that it returned.
  // `roles` has a letter for each tensor: i for an input, w for a weight, o for an output.
  int (*before)(const ulpgate_call* call, const char* roles);
  int (*after)(const ulpgate_call* call);
};

struct ScriptHost {
  // `reference` is FILE.py:FUNCTION. Null past the last kernel, and after an error.
  const ScriptKernel* (*kernel_at)(const char* reference, size_t index);
  // One line, and then perhaps a traceback. Null if no callback has failed since the last call of this.
  const char* (*take_error)();
};

// Answers the judge until it hangs up. `host` is null where there is no interpreter. Returns the exit status.
extern "C" __attribute__((visibility("default"))) int ulpgate_serve(const ScriptHost* host);

}  // namespace ulpgate
