#include "verify/device/selection.hpp"

#include <algorithm>

#include "reference/error.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

namespace fs = std::filesystem;

struct KernelArgument {
  std::string library;  // empty for our own
  std::string name;     // empty for all of the library's
};

// dlopen searches the system's folders for a bare name, so paths are made absolute.
KernelArgument parse_kernel_argument(const std::string& text) {
  // FILE.py:FUNCTION[FORM] names one of the forms that a function is offered in.
  if (const std::string script = text.ends_with(".py") ? text + ":" : text; protocol::is_script(script)) {
    const size_t colon = script.rfind(':');
    const std::string name = script.substr(colon + 1);
    return {fs::absolute(script.substr(0, colon)).lexically_normal().string() + ":" + name.substr(0, name.find('[')),
            name.ends_with(']') ? name : ""};
  }
  std::error_code ignored;
  const size_t split_at = fs::is_regular_file(text, ignored) ? std::string::npos : text.find(".so:");
  const bool is_path = text.ends_with(".so") || text.find('/') != std::string::npos;
  if (split_at == std::string::npos && !is_path) return {"", text};
  const std::string path = split_at == std::string::npos ? text : text.substr(0, split_at + 3);
  return {fs::absolute(path).lexically_normal().string(),
          split_at == std::string::npos ? "" : text.substr(split_at + 4)};
}

// In order of preference. Descriptors can be read on any device, so the host tells which target a plug-in is for.
std::vector<std::string> devices_for(const std::vector<std::string>& libraries) {
  if (libraries.empty()) return names_of(device_kinds());
  const std::string target = Device("host", libraries).kernels().back().target;
  std::vector<std::string> names;
  for (const DeviceKind& kind : device_kinds()) {
    if (kind.target == target) names.push_back(kind.name);
  }
  return names.empty() ? std::vector<std::string>{"host"} : names;
}

void open_compiled(const std::string& name, const std::vector<std::string>& libraries, Selection& selection) {
  const std::vector<std::string> candidates = name.empty() ? devices_for(libraries) : std::vector{name};
  std::vector<std::string> refusals;
  for (const std::string& candidate : candidates) {
    try {
      selection.device = std::make_unique<Device>(candidate, libraries);
      break;
    } catch (const InputError& error) {
      if (&candidate == &candidates.back()) throw;
      refusals.emplace_back(error.what());
    }
  }
  const bool is_gpu = !selection.device->kind().backend.empty() && !selection.device->is_simulated();
  if (!is_gpu) selection.fallback_note = join(refusals, "; ");
}

// The device is found without the scripts, so that an error in one is reported once, and as its own.
void open_device(const SelectionRequest& request, const std::vector<std::string>& libraries, Selection& selection) {
  std::vector<std::string> compiled = libraries;
  const bool has_scripts = std::erase_if(compiled, protocol::is_script) > 0;
  if (!has_scripts && !request.domain.empty()) throw InputError("--domain is for --kernel FILE.py:FUNCTION");
  if (!has_scripts || request.device.empty()) open_compiled(request.device, compiled, selection);
  if (!has_scripts) return;
  const std::string name = selection.device ? selection.device->name() : request.device;
  selection.device.reset();
  selection.device = std::make_unique<Device>(
      name, libraries, ScriptDefaults{request.ops.size() == 1 ? request.ops[0] : "", request.domain});
}

std::vector<const Kernel*> kernels_of(const Device& device, const KernelArgument& argument) {
  std::vector<const Kernel*> found;
  std::vector<std::string> names;
  for (const Kernel& kernel : device.kernels()) {
    if (argument.library.empty() ? !device.is_built_in(kernel) : kernel.library != argument.library) continue;
    if (std::ranges::count(names, kernel.name) > 0) {
      throw InputError(printable(kernel.library) + " has two kernels named " + quote(kernel.name));
    }
    names.push_back(kernel.name);
    if (argument.name.empty() || argument.name == kernel.name) found.push_back(&kernel);
  }
  if (found.empty()) throw InputError("device " + device.name() + ": " + unknown_name("kernel", argument.name, names));
  return found;
}

}  // namespace

Selection select_kernels(const SelectionRequest& request) {
  std::vector<const Workload*> wanted;
  wanted.reserve(request.ops.size());
  for (const std::string& op : request.ops) wanted.push_back(&workload_named(op));
  std::vector<KernelArgument> arguments;
  std::vector<std::string> libraries;
  for (const std::string& text : request.kernels) {
    const std::string& library = arguments.emplace_back(parse_kernel_argument(text)).library;
    if (!library.empty() && std::ranges::count(libraries, library) == 0) libraries.push_back(library);
  }
  if (arguments.empty()) arguments.emplace_back();

  Selection selection;
  open_device(request, libraries, selection);
  const Device& device = *selection.device;
  for (const KernelArgument& argument : arguments) {
    for (const Kernel* kernel : kernels_of(device, argument)) {
      if (!wanted.empty() && std::ranges::count(wanted, kernel->workload) == 0) continue;
      if (kernel->target != device.kind().target) {
        throw InputError("the kernel " + quote(kernel->name) + " is for the target " + quote(kernel->target) +
                         ", but device " + device.name() + " runs " + quote(device.kind().target));
      }
      if (std::ranges::count(selection.kernels, kernel) == 0) selection.kernels.push_back(kernel);
    }
  }
  return selection;
}

std::string kernel_argument(const Device& device, const Kernel& kernel) {
  if (device.is_built_in(kernel)) return kernel.name;
  std::error_code ignored;
  const fs::path nearby = fs::path(kernel.library).lexically_proximate(fs::current_path(ignored));
  const std::string path = nearby.string().starts_with("..") ? kernel.library : nearby.string();
  if (kernel.is_script()) return path.substr(0, path.rfind(':') + 1) + kernel.name;
  const bool is_alone = std::ranges::count(device.kernels(), kernel.library, &Kernel::library) == 1;
  return is_alone ? path : path + ":" + kernel.name;
}

}  // namespace ulpgate
