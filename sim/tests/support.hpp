// Drives the simulator through HIP's own calls, as a program does.
#pragma once

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <hip/hip_runtime_api.h>

#include <cstring>
#include <string>
#include <vector>

#include "sim/interface.h"

namespace ulpgate::sim {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

inline const std::string kTestFolder = ULPGATE_BINARY_DIR "/tests/";

inline void ok(hipError_t error) { ASSERT_STREQ(hipGetErrorName(error), "hipSuccess"); }

class Simulator : public testing::Test {
 protected:
  void SetUp() override { configure({}); }
  void TearDown() override {
    for (void* pointer : allocations_) ok(hipFree(pointer));
  }

  static const ulpgate_sim& api() {
    return *reinterpret_cast<ulpgate_sim_entry>(dlsym(RTLD_DEFAULT, ULPGATE_SIM_ENTRY))();
  }
  static void configure(ulpgate_sim_settings settings) { api().configure(&settings); }

  // The texts since the last call. A warning's starts with "warning: ".
  static std::vector<std::string> findings() {
    std::vector<std::string> texts;
    api().take_findings(
        [](const ulpgate_sim_finding* finding, void* list) {
          static_cast<std::vector<std::string>*>(list)->push_back(
              std::string(finding->is_warning != 0 ? "warning: " : "") + finding->text);
        },
        &texts);
    return texts;
  }

  static ulpgate_sim_launch last_launch() {
    ulpgate_sim_launch last{};
    api().take_launches(
        [](const ulpgate_sim_launch* launch, void* to) { *static_cast<ulpgate_sim_launch*>(to) = *launch; }, &last);
    return last;
  }

  template <class T = uint32_t>
  T* allocate(size_t count) {
    ok(hipMalloc(&allocations_.emplace_back(), count * sizeof(T)));
    return static_cast<T*>(allocations_.back());
  }

  template <class Items, class T = typename Items::value_type>
  T* upload(const Items& items) {
    T* device = allocate<T>(items.size());
    ok(hipMemcpy(device, items.data(), items.size() * sizeof(T), hipMemcpyHostToDevice));
    return device;
  }

  uint32_t* zeros(size_t count) { return upload(std::vector<uint32_t>(count)); }

  template <class T>
  static std::vector<T> download(const T* device, size_t count) {
    std::vector<T> items(count);
    ok(hipMemcpy(items.data(), device, count * sizeof(T), hipMemcpyDeviceToHost));
    return items;
  }

  static hipFunction_t load(const std::string& path, const std::string& name) {
    hipModule_t module = nullptr;
    hipFunction_t function = nullptr;
    ok(hipModuleLoad(&module, path.c_str()));
    ok(hipModuleGetFunction(&function, module, name.c_str()));
    return function;
  }

  template <class... Arguments>
  static hipError_t queue(hipFunction_t function, uint32_t grid, uint32_t block, hipStream_t stream,
                          Arguments... arguments) {
    std::array<void*, sizeof...(Arguments) + 1> pointers{static_cast<void*>(&arguments)...};
    return hipModuleLaunchKernel(function, grid, 1, 1, block, 1, 1, 0, stream, pointers.data(), nullptr);
  }

  // Returns what the synchronize after it does.
  template <class... Arguments>
  static hipError_t run(hipFunction_t function, uint32_t grid, uint32_t block, Arguments... arguments) {
    ok(queue(function, grid, block, nullptr, arguments...));
    return hipDeviceSynchronize();
  }

 private:
  std::vector<void*> allocations_;
};

}  // namespace ulpgate::sim
