#include "verify/worker/plugins.hpp"

#include <dlfcn.h>

namespace ulpgate {
namespace {

constexpr size_t kMostEntries = 4096;

[[noreturn]] void fail(const std::string& message) { throw WorkerError(protocol::Status::kBadInput, message); }

template <class Function>
Function* entry_point(const std::string& path, const char* name, int scope = RTLD_LOCAL) {
  void* library = dlopen(path.c_str(), RTLD_NOW | scope);
  if (library == nullptr) fail(std::string("cannot load ") + dlerror());
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) fail(path + " does not define " + name + "()");
  return reinterpret_cast<Function*>(symbol);
}

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

protocol::KernelInfo describe(const ulpgate_kernel& kernel, const std::string& path, const std::string& place) {
  if (kernel.interface_version != ULPGATE_INTERFACE_VERSION) {
    fail(place + " has interface version " + std::to_string(kernel.interface_version) + ", and this ulpgate has " +
         std::to_string(ULPGATE_INTERFACE_VERSION));
  }
  if (kernel.name == nullptr || kernel.op == nullptr || kernel.target == nullptr || kernel.run == nullptr) {
    fail(place + " must set name, op, target and run");
  }
  if (kernel.config_count > (kernel.configs != nullptr ? kMostEntries : 0)) fail(place + " has a wrong config_count");
  protocol::KernelInfo info{path,
                            kernel.name,
                            kernel.op,
                            kernel.target,
                            text_or_empty(kernel.profile),
                            text_or_empty(kernel.domain),
                            kernel.assumptions,
                            kernel.flags,
                            {}};
  for (size_t i = 0; i < kernel.config_count; ++i) {
    info.configs.push_back({text_or_empty(kernel.configs[i].name), text_or_empty(kernel.configs[i].domain)});
  }
  return info;
}

std::vector<LoadedKernel> load_script(const std::string& reference, const ScriptHost& host) {
  std::vector<LoadedKernel> kernels;
  while (const ScriptKernel* script = host.kernel_at(reference.c_str(), kernels.size())) {
    protocol::KernelInfo info = describe(script->kernel, reference, reference);
    info.script = {text_or_empty(script->remarks), text_or_empty(script->probe), script->repacks_weights != 0};
    kernels.push_back({&script->kernel, std::move(info), script});
  }
  if (const char* error = host.take_error()) fail(error);
  return kernels;
}

}  // namespace

std::unique_ptr<Backend> load_backend(const std::string& path, int device_index) {
  if (path.empty()) return make_host_backend();
  return std::unique_ptr<Backend>(
      entry_point<decltype(ulpgate_make_backend)>(path, "ulpgate_make_backend")(device_index));
}

const ulpgate_sim* load_simulator(const std::string& path) {
  return entry_point<decltype(ulpgate_sim_v1)>(path, ULPGATE_SIM_ENTRY, RTLD_GLOBAL)();
}

std::vector<LoadedKernel> load_kernels(const std::string& path, const ScriptHost* script_host) {
  if (script_host != nullptr && protocol::is_script(path)) return load_script(path, *script_host);
  const auto kernel_at = entry_point<decltype(ulpgate_kernels)>(path, "ulpgate_kernels");
  std::vector<LoadedKernel> kernels;
  while (const ulpgate_kernel* kernel = kernel_at(kernels.size())) {
    if (kernels.size() == kMostEntries) fail(path + ": ulpgate_kernels() must return null past the last kernel");
    kernels.push_back({kernel, describe(*kernel, path, path + ": kernel " + std::to_string(kernels.size()))});
  }
  if (kernels.empty()) fail(path + " lists no kernels");
  return kernels;
}

}  // namespace ulpgate
