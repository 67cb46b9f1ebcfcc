// Code objects: those that a program loads, and those that the compiler embedded in it.
#include <cstdio>
#include <cstring>

#include "sim/hip/function.hpp"

using namespace ulpgate::sim;

namespace {

struct FatBinaryWrapper {
  uint32_t magic, version;
  const uint8_t* bundle;
};

struct Embedded {
  const uint8_t* bundle;
  std::shared_ptr<Module> module{};
  std::vector<std::pair<std::string, void*>> managed{};  // device pointers to set, by name
};

struct Registered {
  void** embedded;
  std::string name;
};

struct ModuleState {
  Handles<hipModule_t, std::shared_ptr<Module>> modules;
  Handles<hipFunction_t, std::pair<hipModule_t, const Kernel*>> functions;
  Handles<void**, Embedded> embedded;
  std::map<const void*, Registered> registered;  // by host stub or stand-in
};

ModuleState& module_state() {
  static ModuleState& instance = *new ModuleState;
  return instance;
}

template <class Read>
std::shared_ptr<Module> load(const std::string& origin, Read read) try {
  return std::make_shared<Module>(runtime().machine.memory, read());
} catch (const BadCodeObject& error) {
  throw BadCodeObject("cannot load " + origin + ": " + error.what());
}

std::shared_ptr<Module> load_from_memory(const std::string& origin, const void* image) {
  const auto* first = static_cast<const uint8_t*>(image);
  return load(origin, [=] { return std::span(first, stated_size(first)); });
}

std::vector<uint8_t> read_file(const char* path) {
  constexpr size_t kStepBytes = 1 << 16, kMostBytes = 1 << 30;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path, "rbe"), std::fclose);
  require(file != nullptr, hipErrorFileNotFound);
  std::vector<uint8_t> bytes;
  for (size_t size = 0; size == bytes.size(); size += kStepBytes) {
    if (size > kMostBytes) throw BadCodeObject("it is larger than 1 GiB");
    bytes.resize(size + kStepBytes);
    bytes.resize(size + std::fread(&bytes[size], 1, kStepBytes, file.get()));
    if (std::ferror(file.get()) != 0) throw BadCodeObject(std::strerror(errno));
  }
  return bytes;
}

const Kernel* find_kernel(const Module& module, const std::string& name, hipError_t if_missing) {
  for (const Kernel& kernel : module.object()->kernels) {
    if (kernel.name == name) return &kernel;
  }
  throw HipError{if_missing};
}

std::span<uint8_t> find_global(const Module& module, const std::string& name, hipError_t if_missing) {
  const CodeObject& object = *module.object();
  const auto found = object.symbols.find(name);
  require(found != object.symbols.end(), if_missing);
  const auto [address, size] = found->second;
  require(address <= object.image_bytes && size <= object.image_bytes - address, if_missing);
  return {std::bit_cast<uint8_t*>(module.address() + address), size};
}

const std::shared_ptr<Module>& module_of(const Registered& registered) {
  Embedded& embedded = module_state().embedded[registered.embedded];
  if (!embedded.module) {
    embedded.module = load_from_memory("the program's own kernels", embedded.bundle);
    for (const auto& [name, pointer] : embedded.managed) {
      const std::span<uint8_t> place = find_global(*embedded.module, name, hipErrorInvalidSymbol);
      std::memcpy(place.data(), static_cast<const void*>(&pointer), std::min(place.size(), sizeof pointer));
    }
  }
  return embedded.module;
}

const Registered& find_registered(const void* host, hipError_t if_missing) {
  const auto found = module_state().registered.find(host);
  require(found != module_state().registered.end(), if_missing);
  return found->second;
}

void add_registered(void** embedded, const void* host, const char* name) {
  const std::lock_guard lock(runtime().mutex);
  module_state().registered.try_emplace(host, Registered{embedded, name});
}

}  // namespace

Function ulpgate::sim::find_function(hipFunction_t handle) {
  const auto [module, kernel] = module_state().functions[handle];
  return {module_state().modules[module], kernel};
}

Function ulpgate::sim::find_stub(const void* stub) {
  const Registered& registered = find_registered(stub, hipErrorInvalidDeviceFunction);
  const std::shared_ptr<Module>& module = module_of(registered);
  return {module, find_kernel(*module, registered.name, hipErrorInvalidDeviceFunction)};
}

std::span<uint8_t> ulpgate::sim::find_variable(const void* symbol) {
  const Registered& registered = find_registered(symbol, hipErrorInvalidSymbol);
  return find_global(*module_of(registered), registered.name, hipErrorInvalidSymbol);
}

hipError_t hipModuleLoad(hipModule_t* module, const char* path) {
  return entry_point([&] {
    require(path != nullptr);
    out(module) = module_state().modules.add(load(path, [=] { return read_file(path); }));
  });
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  return entry_point([&] {
    require(image != nullptr);
    out(module) = module_state().modules.add(load_from_memory("the code object in memory", image));
  });
}
hipError_t hipModuleLoadDataEx(hipModule_t* module, const void* image, unsigned /*count*/, hipJitOption* /*options*/,
                               void** /*values*/) {
  return hipModuleLoadData(module, image);
}

hipError_t hipModuleUnload(hipModule_t module) {
  return entry_point([&] {
    finish_all_streams();
    module_state().modules.remove(module);
  });
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  return entry_point([&] {
    require(name != nullptr);
    out(function) =
        module_state().functions.add({module, find_kernel(*module_state().modules[module], name, hipErrorNotFound)});
  });
}

hipError_t hipModuleGetGlobal(hipDeviceptr_t* pointer, size_t* bytes, hipModule_t module, const char* name) {
  return entry_point([&] {
    require(name != nullptr);
    const std::span<uint8_t> variable = find_global(*module_state().modules[module], name, hipErrorNotFound);
    if (pointer != nullptr) *pointer = variable.data();
    if (bytes != nullptr) *bytes = variable.size();
  });
}

hipError_t hipGetSymbolAddress(void** pointer, const void* symbol) {
  return entry_point([&] { out(pointer) = find_variable(symbol).data(); });
}
hipError_t hipGetSymbolSize(size_t* bytes, const void* symbol) {
  return entry_point([&] { out(bytes) = find_variable(symbol).size(); });
}

// What clang's start-up code calls. No header declares these.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

void** __hipRegisterFatBinary(const void* wrapper) {
  const std::lock_guard lock(runtime().mutex);
  return module_state().embedded.add({static_cast<const FatBinaryWrapper*>(wrapper)->bundle});
}

void __hipUnregisterFatBinary(void** embedded) {
  const std::lock_guard lock(runtime().mutex);
  std::erase_if(module_state().registered, [&](const auto& entry) { return entry.second.embedded == embedded; });
  module_state().embedded[embedded] = {};
}

void __hipRegisterFunction(void** embedded, const void* stub, char* /*function*/, const char* name) {
  add_registered(embedded, stub, name);
}

void __hipRegisterVar(void** embedded, void* stand_in, char* /*host_name*/, char* name) {
  add_registered(embedded, stand_in, name);
}

void __hipRegisterManagedVar(void** embedded, void** pointer, void* initial, const char* name, size_t bytes) {
  const std::lock_guard lock(runtime().mutex);
  *pointer = std::memcpy(runtime().machine.memory.allocate(bytes, true).data(), initial, bytes);
  module_state().embedded[embedded].managed.emplace_back(name, *pointer);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
