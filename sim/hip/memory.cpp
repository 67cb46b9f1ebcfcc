// Allocation, copies and fills.
#include <algorithm>

#include "sim/hip/runtime.hpp"

using namespace ulpgate::sim;

namespace {

#if HIP_VERSION_MAJOR >= 7
using HostSource = const void*;
#else
using HostSource = void*;
#endif

constexpr size_t kPitchBytes = 256;

Memory& memory() { return runtime().machine.memory; }

// Bytes in an allocation, or in memory that the runtime does not know.
struct Range {
  Allocation* allocation;
  uint64_t offset = 0;

  Range(const void* pointer, size_t bytes, bool must_be_known)
      : allocation(memory().find(reinterpret_cast<uint64_t>(pointer))) {
    const auto address = reinterpret_cast<uint64_t>(pointer);
    require(allocation != nullptr ? allocation->holds(address, bytes) : pointer != nullptr && !must_be_known);
    if (allocation != nullptr) offset = address - allocation->address();
  }
};

// `rows` runs of `width` bytes.
struct Copy {
  void* to;
  const void* from;
  size_t width;
  hipMemcpyKind kind;
  size_t rows = 1, to_pitch = width, from_pitch = width;

  Range target() const {
    return {to, (rows - 1) * to_pitch + width, kind == hipMemcpyHostToDevice || kind == hipMemcpyDeviceToDevice};
  }
  Range source() const {
    return {from, (rows - 1) * from_pitch + width, kind == hipMemcpyDeviceToHost || kind == hipMemcpyDeviceToDevice};
  }

  void operator()() const {
    const Range into = target(), out_of = source();
    const bool reaches_host = into.allocation == nullptr || into.allocation->is_host_visible();
    std::optional<Finding> finding;
    for (size_t row = 0; row < rows; ++row) {
      const uint64_t to_offset = into.offset + row * to_pitch, from_offset = out_of.offset + row * from_pitch;
      std::memmove(static_cast<uint8_t*>(to) + row * to_pitch, static_cast<const uint8_t*>(from) + row * from_pitch,
                   width);
      if (out_of.allocation == nullptr) {
        if (into.allocation != nullptr) into.allocation->set_defined(to_offset, width, true);
      } else if (!reaches_host) {
        into.allocation->copy_state(to_offset, *out_of.allocation, from_offset, width);
      } else if (!finding) {
        finding = out_of.allocation->find_taint(from_offset, width);
      }
    }
    if (finding) runtime().report(std::move(*finding));
  }
};

void queue_copy(const Copy& copy, hipStream_t stream) {
  if (copy.width == 0 || copy.rows == 0) return;
  require(copy.width <= std::min(copy.to_pitch, copy.from_pitch));
  const bool writes_pageable = copy.target().allocation == nullptr;
  const bool reads_pageable = copy.source().allocation == nullptr;
  enqueue(stream, copy);
  // The runtime is done with pageable memory when the call returns.
  if (writes_pageable || reads_pageable) finish_stream(stream);
}

void copy_now(const Copy& copy) {
  forbid_in_capture();
  queue_copy(copy, nullptr);
  runtime().synchronize();
}

template <class T>
void queue_fill(void* to, T value, size_t count, hipStream_t stream) {
  if (count == 0) return;
  require(count <= SIZE_MAX / sizeof value && reinterpret_cast<uintptr_t>(to) % sizeof value == 0);
  const auto target = [=] { return Range(to, count * sizeof value, true); };
  target();
  enqueue(stream, [=] {
    const Range range = target();
    std::fill_n(static_cast<T*>(to), count, value);
    range.allocation->set_defined(range.offset, count * sizeof value, true);
  });
}

template <class T>
hipError_t fill(void* to, T value, size_t count, hipStream_t stream = nullptr) {
  return entry_point([&] { queue_fill(to, value, count, stream); });
}

hipError_t allocate(void** pointer, size_t bytes, bool is_host_visible) {
  return entry_point([&] {
    out(pointer) = nullptr;
    forbid_in_capture();
    if (bytes > 0) *pointer = memory().allocate(bytes, is_host_visible).data();
  });
}

uint8_t* in_variable(const void* symbol, size_t offset, size_t bytes) {
  const std::span<uint8_t> variable = find_variable(symbol);
  require(offset <= variable.size() && bytes <= variable.size() - offset);
  return variable.data() + offset;
}

}  // namespace

hipError_t hipMalloc(void** pointer, size_t bytes) { return allocate(pointer, bytes, false); }
hipError_t hipExtMallocWithFlags(void** pointer, size_t bytes, unsigned /*flags*/) { return hipMalloc(pointer, bytes); }
hipError_t hipHostMalloc(void** pointer, size_t bytes, unsigned /*flags*/) { return allocate(pointer, bytes, true); }
hipError_t hipHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) { return allocate(pointer, bytes, true); }
hipError_t hipMallocHost(void** pointer, size_t bytes) { return allocate(pointer, bytes, true); }
hipError_t hipMallocManaged(void** pointer, size_t bytes, unsigned /*flags*/) { return allocate(pointer, bytes, true); }
hipError_t hipMallocAsync(void** pointer, size_t bytes, hipStream_t /*stream*/) { return hipMalloc(pointer, bytes); }

hipError_t hipMallocPitch(void** pointer, size_t* pitch, size_t width, size_t rows) {
  size_t bytes = 0;
  const hipError_t error = entry_point([&] {
    out(pitch) = (width + kPitchBytes - 1) / kPitchBytes * kPitchBytes;
    require(*pitch >= width && !__builtin_mul_overflow(*pitch, rows, &bytes), hipErrorOutOfMemory);
  });
  return error != hipSuccess ? error : hipMalloc(pointer, bytes);
}

hipError_t hipFree(void* pointer) {
  return entry_point([&] {
    forbid_in_capture();
    finish_all_streams();
    require(pointer == nullptr || memory().free(reinterpret_cast<uint64_t>(pointer)));
  });
}
hipError_t hipFreeAsync(void* pointer, hipStream_t /*stream*/) { return hipFree(pointer); }
hipError_t hipHostFree(void* pointer) { return hipFree(pointer); }
hipError_t hipFreeHost(void* pointer) { return hipFree(pointer); }
hipError_t hipHostUnregister(void* pointer) { return hipFree(pointer); }

hipError_t hipHostRegister(void* pointer, size_t bytes, unsigned /*flags*/) {
  return entry_point([&] {
    require(bytes > 0);
    require(Range(pointer, 1, false).allocation == nullptr, hipErrorHostMemoryAlreadyRegistered);
    memory().adopt(pointer, bytes);
  });
}

hipError_t hipHostGetDevicePointer(void** device, void* host, unsigned /*flags*/) {
  return entry_point([&] {
    require(Range(host, 1, true).allocation->is_host_visible());
    out(device) = host;
  });
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t* base, size_t* bytes, hipDeviceptr_t pointer) {
  return entry_point([&] {
    const Allocation& allocation = *Range(pointer, 1, true).allocation;
    if (base != nullptr) *base = allocation.data();
    if (bytes != nullptr) *bytes = allocation.size();
  });
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
  return entry_point([&] {
    const bool is_on_host = Range(pointer, 1, true).allocation->is_host_visible();
    auto* bytes = const_cast<void*>(pointer);
    out(attributes) = {
        is_on_host ? hipMemoryTypeHost : hipMemoryTypeDevice, 0, bytes, is_on_host ? bytes : nullptr, 0, 0};
  });
}

hipError_t hipMemPrefetchAsync(const void* pointer, size_t bytes, int /*device*/, hipStream_t /*stream*/) {
  return entry_point([&] { require(Range(pointer, bytes, true).allocation->is_host_visible()); });
}

hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  return entry_point([&] { copy_now({to, from, bytes, kind}); });
}
hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  return entry_point([&] { queue_copy({to, from, bytes, kind}, stream); });
}
hipError_t hipMemcpyWithStream(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t /*stream*/) {
  return hipMemcpy(to, from, bytes, kind);
}
hipError_t hipMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t rows,
                       hipMemcpyKind kind) {
  return entry_point([&] { copy_now({to, from, width, kind, rows, to_pitch, from_pitch}); });
}
hipError_t hipMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t rows,
                            hipMemcpyKind kind, hipStream_t stream) {
  return entry_point([&] { queue_copy({to, from, width, kind, rows, to_pitch, from_pitch}, stream); });
}

hipError_t hipMemcpyHtoD(hipDeviceptr_t to, HostSource from, size_t bytes) {
  return hipMemcpy(to, from, bytes, hipMemcpyHostToDevice);
}
hipError_t hipMemcpyDtoH(void* to, hipDeviceptr_t from, size_t bytes) {
  return hipMemcpy(to, from, bytes, hipMemcpyDeviceToHost);
}
hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes) {
  return hipMemcpy(to, from, bytes, hipMemcpyDeviceToDevice);
}
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, HostSource from, size_t bytes, hipStream_t stream) {
  return hipMemcpyAsync(to, from, bytes, hipMemcpyHostToDevice, stream);
}
hipError_t hipMemcpyDtoHAsync(void* to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
  return hipMemcpyAsync(to, from, bytes, hipMemcpyDeviceToHost, stream);
}
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
  return hipMemcpyAsync(to, from, bytes, hipMemcpyDeviceToDevice, stream);
}

hipError_t hipMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset, hipMemcpyKind kind) {
  return entry_point([&] { copy_now({in_variable(symbol, offset, bytes), from, bytes, kind}); });
}
hipError_t hipMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset, hipMemcpyKind kind) {
  return entry_point([&] { copy_now({to, in_variable(symbol, offset, bytes), bytes, kind}); });
}
hipError_t hipMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset, hipMemcpyKind kind,
                                  hipStream_t stream) {
  return entry_point([&] { queue_copy({in_variable(symbol, offset, bytes), from, bytes, kind}, stream); });
}
hipError_t hipMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset, hipMemcpyKind kind,
                                    hipStream_t stream) {
  return entry_point([&] { queue_copy({to, in_variable(symbol, offset, bytes), bytes, kind}, stream); });
}

hipError_t hipMemset(void* to, int value, size_t bytes) { return fill<uint8_t>(to, value, bytes); }
hipError_t hipMemsetD8(hipDeviceptr_t to, unsigned char value, size_t count) { return fill(to, value, count); }
hipError_t hipMemsetD16(hipDeviceptr_t to, unsigned short value, size_t count) { return fill(to, value, count); }
hipError_t hipMemsetD32(hipDeviceptr_t to, int value, size_t count) { return fill(to, value, count); }
hipError_t hipMemsetAsync(void* to, int value, size_t bytes, hipStream_t stream) {
  return fill<uint8_t>(to, value, bytes, stream);
}
hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t count, hipStream_t stream) {
  return fill(to, value, count, stream);
}
hipError_t hipMemsetD16Async(hipDeviceptr_t to, unsigned short value, size_t count, hipStream_t stream) {
  return fill(to, value, count, stream);
}
hipError_t hipMemsetD32Async(hipDeviceptr_t to, int value, size_t count, hipStream_t stream) {
  return fill(to, value, count, stream);
}
hipError_t hipMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t rows, hipStream_t stream) {
  return entry_point([&] {
    require(width <= pitch);
    for (size_t row = 0; row < rows; ++row)
      queue_fill<uint8_t>(static_cast<uint8_t*>(to) + row * pitch, value, width, stream);
  });
}
hipError_t hipMemset2D(void* to, size_t pitch, int value, size_t width, size_t rows) {
  return hipMemset2DAsync(to, pitch, value, width, rows, nullptr);
}
