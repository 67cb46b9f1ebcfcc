// Launching kernels, and asking about them.
#include <algorithm>
#include <numeric>

#include "sim/hip/function.hpp"

using namespace ulpgate::sim;

namespace {

struct CallConfiguration {
  dim3 grid, block;
  size_t lds_bytes;
  hipStream_t stream;
};

// Between <<<>>> and the kernel's stub.
thread_local std::vector<CallConfiguration> configurations;

void check_geometry(const Kernel& kernel, const CallConfiguration& call) {
  const auto volume = [](dim3 size) { return static_cast<double>(size.x) * size.y * size.z; };
  require(volume(call.grid) > 0 && volume(call.grid) <= UINT32_MAX && volume(call.block) > 0 &&
              volume(call.block) <= std::min(kernel.most_work_items, kMostWorkItems) &&
              uint64_t{call.grid.x} * call.block.x <= UINT32_MAX,
          hipErrorInvalidConfiguration);
  require(call.lds_bytes <= kMostLdsBytes && call.lds_bytes + kernel.descriptor.lds_bytes <= kMostLdsBytes);
  require(resident_workgroups(kernel, call.block.x * call.block.y * call.block.z, call.lds_bytes) > 0,
          hipErrorInvalidConfiguration);
}

std::vector<uint8_t> pack_arguments(const Kernel& kernel, void** values) {
  std::vector<uint8_t> bytes(kernel.argument_bytes);
  for (const Argument& argument : kernel.arguments) {
    if (argument.is_hidden()) continue;
    require(values != nullptr && *values != nullptr);
    std::copy_n(static_cast<const uint8_t*>(*values++), argument.size, bytes.begin() + argument.offset);
  }
  return bytes;
}

// The arguments as one buffer, from a list of keys and values.
std::vector<uint8_t> packed_arguments(void** extra) {
  const uint8_t* buffer = nullptr;
  const size_t* size = nullptr;
  for (; *extra != HIP_LAUNCH_PARAM_END; extra += 2) {
    require(*extra == HIP_LAUNCH_PARAM_BUFFER_POINTER || *extra == HIP_LAUNCH_PARAM_BUFFER_SIZE);
    if (*extra == HIP_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<const uint8_t*>(extra[1]);
    if (*extra == HIP_LAUNCH_PARAM_BUFFER_SIZE) size = static_cast<const size_t*>(extra[1]);
  }
  require(buffer != nullptr && size != nullptr);
  return {buffer, buffer + *size};
}

LaunchRecord record_of(const Launch& launch, const Work& work, uint32_t dynamic_lds_bytes) {
  const Kernel& kernel = launch.kernel;
  const auto count = [&](Unit unit) { return work.instructions[static_cast<int>(unit)]; };
  const uint32_t waves = launch.waves_in_workgroup();
  return {kernel.name,
          {.kernel = nullptr,
           .workgroups = launch.workgroups(),
           .waves = uint64_t{launch.workgroups()} * waves,
           .instructions = std::accumulate(work.instructions.begin(), work.instructions.end(), uint64_t{0}),
           .scalar_instructions = count(Unit::kScalar),
           .vector_instructions = count(Unit::kVector),
           .matrix_instructions = count(Unit::kMatrix),
           .lds_instructions = count(Unit::kLds),
           .memory_instructions = count(Unit::kMemory),
           .loaded_bytes = work.loaded_bytes,
           .stored_bytes = work.stored_bytes,
           .lds_conflict_cycles = work.lds_conflict_cycles,
           .vgprs = kernel.vgprs,
           .agprs = kernel.agprs,
           .sgprs = kernel.sgprs,
           .spills = kernel.spills,
           .scratch_bytes = kernel.descriptor.scratch_bytes,
           .lds_bytes = launch.lds_bytes(),
           .waves_per_simd = (resident_workgroups(kernel, launch.work_items(), dynamic_lds_bytes) * waves + 3) / 4,
           .reached = nullptr},
          runtime().is_configured ? launch.module.reached(kernel) : ""};
}

hipError_t error_of(Fault fault) {
  if (fault == Fault::kOutOfBounds) return hipErrorIllegalAddress;
  return fault == Fault::kEndlessLoop || fault == Fault::kStuckBarrier ? hipErrorLaunchTimeOut : hipErrorLaunchFailure;
}

void run(const Function& function, const Geometry& geometry, const std::vector<uint8_t>& arguments) {
  Runtime& state = runtime();
  Launch launch(state.machine, state.settings, *function.module, *function.kernel, geometry, arguments);
  LaunchResult result = launch.run();
  for (Finding& finding : result.findings) state.report(std::move(finding));
  state.record(record_of(launch, result.work, geometry.dynamic_lds_bytes));
  if (result.stopped_by && state.fault == hipSuccess) state.fault = error_of(*result.stopped_by);
}

void queue_launch(const Function& function, const CallConfiguration& call, void** values, void** extra = nullptr) {
  check_geometry(*function.kernel, call);
  const Geometry geometry{{call.grid.x, call.grid.y, call.grid.z},
                          {call.block.x, call.block.y, call.block.z},
                          static_cast<uint32_t>(call.lds_bytes)};
  const auto arguments = extra != nullptr ? packed_arguments(extra) : pack_arguments(*function.kernel, values);
  enqueue(call.stream, [=] { run(function, geometry, arguments); });
}

int occupancy(const Function& function, int work_items, size_t lds_bytes) {
  require(work_items > 0);
  if (work_items > static_cast<int>(kMostWorkItems) || lds_bytes > kMostLdsBytes) return 0;
  return static_cast<int>(resident_workgroups(*function.kernel, work_items, lds_bytes));
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t lds_bytes, hipStream_t stream) {
  configurations.push_back({grid, block, lds_bytes, stream});
  return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* lds_bytes, hipStream_t* stream) {
  if (configurations.empty()) return hipErrorInvalidValue;
  const CallConfiguration& call = configurations.back();
  std::tie(*grid, *block, *lds_bytes, *stream) = std::tie(call.grid, call.block, call.lds_bytes, call.stream);
  configurations.pop_back();
  return hipSuccess;
}
// NOLINTEND(bugprone-reserved-identifier)

hipError_t hipLaunchKernel(const void* stub, dim3 grid, dim3 block, void** values, size_t lds_bytes,
                           hipStream_t stream) {
  return entry_point([&] { queue_launch(find_stub(stub), {grid, block, lds_bytes, stream}, values); });
}

hipError_t hipLaunchCooperativeKernel(const void* stub, dim3 grid, dim3 block, void** values, unsigned lds_bytes,
                                      hipStream_t stream) {
  return entry_point([&] {
    const Function function = find_stub(stub);
    const CallConfiguration call{grid, block, lds_bytes, stream};
    check_geometry(*function.kernel, call);
    const uint32_t room = kComputeUnits * resident_workgroups(*function.kernel, block.x * block.y * block.z, lds_bytes);
    require(grid.x * grid.y * grid.z <= room, hipErrorCooperativeLaunchTooLarge);
    queue_launch(function, call, values);
  });
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned lds_bytes,
                                 hipStream_t stream, void** values, void** extra) {
  return entry_point([&] {
    queue_launch(find_function(function), {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, lds_bytes, stream},
                 values, extra);
  });
}

hipError_t hipFuncGetAttributes(hipFuncAttributes* attributes, const void* stub) {
  return entry_point([&] {
    const Kernel& kernel = *find_stub(stub).kernel;
    out(attributes) = {};
    attributes->localSizeBytes = kernel.descriptor.scratch_bytes;
    attributes->sharedSizeBytes = kernel.descriptor.lds_bytes;
    attributes->maxDynamicSharedSizeBytes = static_cast<int>(kMostLdsBytes - kernel.descriptor.lds_bytes);
    attributes->maxThreadsPerBlock = static_cast<int>(kernel.most_work_items);
    attributes->numRegs = static_cast<int>(kernel.vgprs + kernel.agprs);
  });
}

// All of the LDS is available without asking.
hipError_t hipFuncSetAttribute(const void* stub, hipFuncAttribute attribute, int value) {
  return entry_point([&] {
    const int64_t room = int64_t{kMostLdsBytes} - find_stub(stub).kernel->descriptor.lds_bytes;
    require(attribute != hipFuncAttributeMaxDynamicSharedMemorySize || (value >= 0 && value <= room));
  });
}
hipError_t hipFuncSetCacheConfig(const void* /*stub*/, hipFuncCache_t /*config*/) { return hipSuccess; }

hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int* count, const void* stub, int work_items,
                                                        size_t lds_bytes) {
  return entry_point([&] { out(count) = occupancy(find_stub(stub), work_items, lds_bytes); });
}
hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* count, hipFunction_t function, int work_items,
                                                              size_t lds_bytes) {
  return entry_point([&] { out(count) = occupancy(find_function(function), work_items, lds_bytes); });
}

hipError_t hipOccupancyMaxPotentialBlockSize(int* grid, int* block, const void* stub, size_t lds_bytes, int limit) {
  return entry_point([&] {
    const Function function = find_stub(stub);
    const int most = std::min(static_cast<int>(function.kernel->most_work_items), limit > 0 ? limit : INT32_MAX);
    out(grid) = out(block) = 0;
    for (int size = most; size > 0; size -= kLanes) {
      const int workgroups = static_cast<int>(kComputeUnits) * occupancy(function, size, lds_bytes);
      if (workgroups * size > *grid * *block) *grid = workgroups, *block = size;
    }
  });
}
