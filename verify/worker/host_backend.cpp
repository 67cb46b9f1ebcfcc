// The back end for plug-ins that work on host memory.
#include <sys/mman.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "verify/worker/backend.hpp"

namespace ulpgate {
namespace {

using protocol::Status;

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (const size_t colon = line.find(": "); line.starts_with("model name") && colon != std::string::npos) {
      return line.substr(colon + 2);
    }
  }
  return "CPU";
}

// Only touched pages take memory, so rows may lie gigabytes apart. A stray access just outside crashes.
DeviceMemory map_fenced(uint64_t bytes) {
  constexpr uint64_t kFence = 64 << 20;
  const uint64_t total = bytes + 2 * kFence;
  void* region = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (region == MAP_FAILED) return nullptr;
  DeviceMemory memory(static_cast<uint8_t*>(region) + kFence, [region, total](uint8_t*) { munmap(region, total); });
  return mprotect(memory.get(), bytes, PROT_READ | PROT_WRITE) == 0 ? memory : nullptr;
}

// From the heap, whose edges Valgrind and AddressSanitizer know.
DeviceMemory allocate_on_heap(uint64_t bytes) {
  void* block = nullptr;
  if (posix_memalign(&block, 256, bytes) != 0) return nullptr;
  return {static_cast<uint8_t*>(block), std::free};
}

class HostBackend final : public Backend {
 public:
  protocol::DeviceInfo info() const override { return {.description = processor_name()}; }
  void* stream() const override { return nullptr; }

  DeviceMemory allocate(uint64_t bytes) override {
    DeviceMemory memory = bytes < 16 << 20 ? allocate_on_heap(bytes) : map_fenced(bytes);
    if (!memory) throw WorkerError(Status::kOutOfMemory, "cannot map " + std::to_string(bytes) + " bytes");
    return memory;
  }
  void upload(void* device, const void* host, uint64_t bytes) override { std::memcpy(device, host, bytes); }
  void download(void* host, const void* device, uint64_t bytes) override { std::memcpy(host, device, bytes); }
  void synchronize() override {}
  void wait_for_stream() override {}
  void side_by_side(const Launch& first, const Launch& second) override {
    second();
    first();
  }

  Launch capture(const Launch& work) override { return work; }
  double time_us(const Launch& /*lead_in*/, const Launch& work) override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  double time_all_streams_us(const Launch& lead_in, const Launch& work) override { return time_us(lead_in, work); }
  void unpin_cache() override {}
  std::vector<Launch> readers(const void* /*data*/, uint64_t /*bytes*/) override { return {}; }
};

}  // namespace

std::unique_ptr<Backend> make_host_backend() { return std::make_unique<HostBackend>(); }

}  // namespace ulpgate
