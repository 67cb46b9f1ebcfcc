// The one device: an MI355X.
#include <cstdio>

#include "sim/hip/runtime.hpp"

using namespace ulpgate::sim;

namespace {

hipDeviceProp_t properties_of(int device) {
  require(device == 0, hipErrorInvalidDevice);
  hipDeviceProp_t p{};
  std::snprintf(p.name, sizeof p.name, "simulated gfx950");
  std::snprintf(p.gcnArchName, sizeof p.gcnArchName, "gfx950");
  p.major = 9;
  p.minor = 5;
  p.totalGlobalMem = kDeviceBytes;
  p.totalConstMem = p.memPitch = INT32_MAX;
  p.sharedMemPerBlock = p.maxSharedMemoryPerMultiProcessor = kMostLdsBytes;
  p.regsPerBlock = 4 * 512 * kLanes;
  p.warpSize = kLanes;
  p.maxThreadsPerBlock = kMostWorkItems;
  p.maxThreadsPerMultiProcessor = 32 * kLanes;
  for (int axis = 0; axis < 3; ++axis) {
    p.maxThreadsDim[axis] = kMostWorkItems;
    p.maxGridSize[axis] = axis == 0 ? INT32_MAX : 65536;
  }
  p.multiProcessorCount = kComputeUnits;
  p.clockRate = 2400000;
  p.memoryClockRate = 2000000;
  p.memoryBusWidth = 8192;
  p.l2CacheSize = 4 << 20;
  p.canMapHostMemory = p.managedMemory = p.cooperativeLaunch = 1;
  return p;
}

size_t attribute_of(const hipDeviceProp_t& p, hipDeviceAttribute_t attribute) {
  const std::initializer_list<std::pair<hipDeviceAttribute_t, size_t>> values{
      {hipDeviceAttributeCanMapHostMemory, p.canMapHostMemory},
      {hipDeviceAttributeClockRate, p.clockRate},
      {hipDeviceAttributeComputeCapabilityMajor, p.major},
      {hipDeviceAttributeComputeCapabilityMinor, p.minor},
      {hipDeviceAttributeComputeMode, p.computeMode},
      {hipDeviceAttributeConcurrentKernels, p.concurrentKernels},
      {hipDeviceAttributeCooperativeLaunch, p.cooperativeLaunch},
      {hipDeviceAttributeIntegrated, p.integrated},
      {hipDeviceAttributeL2CacheSize, p.l2CacheSize},
      {hipDeviceAttributeManagedMemory, p.managedMemory},
      {hipDeviceAttributeMaxBlockDimX, p.maxThreadsDim[0]},
      {hipDeviceAttributeMaxBlockDimY, p.maxThreadsDim[1]},
      {hipDeviceAttributeMaxBlockDimZ, p.maxThreadsDim[2]},
      {hipDeviceAttributeMaxGridDimX, p.maxGridSize[0]},
      {hipDeviceAttributeMaxGridDimY, p.maxGridSize[1]},
      {hipDeviceAttributeMaxGridDimZ, p.maxGridSize[2]},
      {hipDeviceAttributeMaxRegistersPerBlock, p.regsPerBlock},
      {hipDeviceAttributeMaxSharedMemoryPerBlock, p.sharedMemPerBlock},
      {hipDeviceAttributeMaxSharedMemoryPerMultiprocessor, p.maxSharedMemoryPerMultiProcessor},
      {hipDeviceAttributeMaxThreadsPerBlock, p.maxThreadsPerBlock},
      {hipDeviceAttributeMaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor},
      {hipDeviceAttributeMemoryBusWidth, p.memoryBusWidth},
      {hipDeviceAttributeMemoryClockRate, p.memoryClockRate},
      {hipDeviceAttributeMultiprocessorCount, p.multiProcessorCount},
      {hipDeviceAttributeTotalConstantMemory, p.totalConstMem},
      {hipDeviceAttributeWarpSize, p.warpSize}};
  for (const auto& [known, value] : values) {
    if (known == attribute) return value;
  }
  throw HipError{hipErrorInvalidValue};
}

template <class T>
hipError_t answer(T* place, std::type_identity_t<T> value) {
  return entry_point([&] { out(place) = value; });
}

}  // namespace

hipError_t hipInit(unsigned /*flags*/) { return hipSuccess; }
hipError_t hipDriverGetVersion(int* version) { return answer(version, HIP_VERSION); }
hipError_t hipRuntimeGetVersion(int* version) { return answer(version, HIP_VERSION); }
hipError_t hipGetDeviceCount(int* count) { return answer(count, 1); }
hipError_t hipGetDevice(int* device) { return answer(device, 0); }
hipError_t hipSetDeviceFlags(unsigned /*flags*/) { return hipSuccess; }
hipError_t hipDeviceSetCacheConfig(hipFuncCache_t /*config*/) { return hipSuccess; }

hipError_t hipSetDevice(int device) {
  return entry_point([&] { properties_of(device); });
}

hipError_t hipDeviceGet(hipDevice_t* device, int ordinal) {
  return entry_point([&] {
    properties_of(ordinal);
    out(device) = ordinal;
  });
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  return entry_point([&] { out(properties) = properties_of(device); });
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  return entry_point([&] { out(value) = static_cast<int>(attribute_of(properties_of(device), attribute)); });
}

hipError_t hipDeviceGetName(char* name, int length, hipDevice_t device) {
  return entry_point([&] {
    require(length > 0);
    std::snprintf(&out(name), length, "%s", properties_of(device).name);
  });
}

hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t device) {
  return entry_point([&] { out(bytes) = properties_of(device).totalGlobalMem; });
}

hipError_t hipMemGetInfo(size_t* free, size_t* total) {
  return entry_point([&] {
    out(total) = properties_of(0).totalGlobalMem;
    out(free) = *total - std::min(*total, runtime().machine.memory.allocated_bytes());
  });
}

hipError_t hipDeviceSynchronize() {
  return entry_point([] {
    forbid_in_capture();
    finish_all_streams();
    runtime().synchronize();
  });
}

hipError_t hipDeviceReset() {
  return entry_point([] { runtime().fault = hipSuccess; });
}
