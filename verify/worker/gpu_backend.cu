// The back end for NVIDIA Hopper GPUs as CUDA, and for AMD gfx950 GPUs and their simulator as HIP.
#include <string>
#include <type_traits>
#include <utility>

#include "verify/worker/backend.hpp"
#include "verify/worker/gpu_runtime.cuh"

namespace ulpgate {
namespace {

using protocol::Status;

void check(GPU(Error_t) error, Status status = Status::kDeviceFault) {
  if (error == GPU(Success)) return;
  throw WorkerError(status, std::string(GPU(GetErrorName)(error)) + ": " + GPU(GetErrorString)(error));
}

// The floor: it loads each 16 bytes once, and does no arithmetic, reduction or store to speak of.
template <int kLoads>
__global__ void read_only(const uint4* data, uint64_t count, uint32_t* sink) {
  uint4 loaded[kLoads];
#pragma unroll
  for (int i = 0; i < kLoads; ++i) {
    loaded[i] = __ldg(data + min((uint64_t{blockIdx.x} * kLoads + i) * blockDim.x + threadIdx.x, count - 1));
  }
  uint32_t mixed = 0;
#pragma unroll
  for (const uint4& word : loaded) mixed ^= word.x ^ word.y ^ word.z ^ word.w;
  if (mixed == 0x12345679) *sink = mixed;
}

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(int index) {
    if (const GPU(Error_t) error = GPU(GetDeviceCount)(&count_); error != GPU(Success)) {
      throw WorkerError(Status::kBadInput, std::string(gpu::kNoGpu) + ": " + GPU(GetErrorName)(error));
    }
    if (index >= count_) throw WorkerError(Status::kBadInput, "there are only " + std::to_string(count_) + " GPUs");
    check(GPU(GetDeviceProperties)(&properties_, index), Status::kBadInput);
    if (!gpu::is_wanted(properties_)) {
      throw WorkerError(Status::kBadInput, std::string(properties_.name) + " is not " + gpu::kWanted);
    }
    check(GPU(SetDevice)(index), Status::kBadInput);
    check(GPU(StreamCreate)(&stream_), Status::kBadInput);
    check(GPU(StreamCreate)(&other_stream_), Status::kBadInput);
    check(GPU(EventCreateWithFlags)(&mark_, GPU(EventDisableTiming)));
    check(GPU(EventCreate)(&start_));
    check(GPU(EventCreate)(&stop_));
    sink_ = allocate(sizeof(uint32_t));
    check(gpu::get_pinnable_bytes(&pinnable_bytes_));
  }

  protocol::DeviceInfo info() const override {
    return {
        properties_.name, properties_.totalGlobalMem, gpu::kPeakFlopsPerSecond, /*has_graphs=*/true, gpu::kColdBytes,
        count_,           gpu::kPeakBytesPerSecond};
  }
  void* stream() const override { return stream_; }

  DeviceMemory allocate(uint64_t bytes) override {
    uint8_t* memory = nullptr;
    const GPU(Error_t) error = GPU(Malloc)(&memory, bytes);
    check(error, error == GPU(ErrorMemoryAllocation) ? Status::kOutOfMemory : Status::kDeviceFault);
    return {memory, [](uint8_t* block) { static_cast<void>(GPU(Free)(block)); }};
  }
  DeviceMemory lock_pages(uint8_t* host, uint64_t bytes) override {
    if (gpu::kLocksPages && GPU(HostRegister)(host, bytes, 0) == GPU(Success)) {
      return {host, [](uint8_t* pages) { static_cast<void>(GPU(HostUnregister)(pages)); }};
    }
    static_cast<void>(GPU(GetLastError)());  // or a kernel would report it as its own
    return nullptr;
  }
  void upload(void* device, const void* host, uint64_t bytes) override {
    check(GPU(MemcpyAsync)(device, host, bytes, GPU(MemcpyHostToDevice), stream_));
  }
  void download(void* host, const void* device, uint64_t bytes) override {
    check(GPU(MemcpyAsync)(host, device, bytes, GPU(MemcpyDeviceToHost), stream_));
  }
  void synchronize() override { check(GPU(DeviceSynchronize)()); }
  void wait_for_stream() override { check(GPU(StreamSynchronize)(stream_)); }

  void side_by_side(const Launch& first, const Launch& second) override {
    const auto make_wait = [this](GPU(Stream_t) waiting, GPU(Stream_t) awaited) {
      check(GPU(EventRecord)(mark_, awaited));
      check(GPU(StreamWaitEvent)(waiting, mark_, 0));
    };
    check(gpu::hold_up(stream_));
    make_wait(other_stream_, stream_);
    std::swap(stream_, other_stream_);
    second();
    std::swap(stream_, other_stream_);
    first();
    make_wait(stream_, other_stream_);
  }

  Launch capture(const Launch& work) override {
    // In the global mode, a kernel that allocates or synchronizes fails here.
    check(GPU(StreamBeginCapture)(stream_, GPU(StreamCaptureModeGlobal)));
    work();
    GPU(Graph_t) graph = nullptr;
    check(GPU(StreamEndCapture)(stream_, &graph), Status::kLaunchError);
    GPU(GraphExec_t) instance = nullptr;
    const GPU(Error_t) error = GPU(GraphInstantiate)(&instance, graph, nullptr, nullptr, 0);
    check(GPU(GraphDestroy)(graph));
    check(error, Status::kLaunchError);
    const std::shared_ptr<std::remove_pointer_t<GPU(GraphExec_t)>> owned(instance, GPU(GraphExecDestroy));
    return [this, owned] { check(GPU(GraphLaunch)(owned.get(), stream_)); };
  }

  double time_us(const Launch& lead_in, const Launch& work) override {
    lead_in();
    check(GPU(EventRecord)(start_, stream_));
    work();
    check(GPU(EventRecord)(stop_, stream_));
    synchronize();
    float milliseconds = 0;
    check(GPU(EventElapsedTime)(&milliseconds, start_, stop_));
    return milliseconds * 1000.0;
  }

  double time_all_streams_us(const Launch& lead_in, const Launch& work) override {
    return time_us(lead_in, [&] {
      check(gpu::make_all_streams_wait(start_));
      work();
      check(gpu::wait_for_all_streams(stream_, mark_));
    });
  }

  void unpin_cache() override { check(gpu::unpin_cache(stream_, pinnable_bytes_)); }

  std::vector<Launch> readers(const void* data, uint64_t bytes) override {
    return {reader<1>(256, data, bytes), reader<2>(256, data, bytes), reader<4>(512, data, bytes)};
  }

 private:
  template <int kLoads>
  Launch reader(uint64_t threads, const void* data, uint64_t bytes) {
    const uint64_t count = bytes < sizeof(uint4) ? 1 : bytes / sizeof(uint4);
    const uint64_t blocks = (count + kLoads * threads - 1) / (kLoads * threads);
    return [=, this] {
      read_only<kLoads><<<blocks, threads, 0, stream_>>>(static_cast<const uint4*>(data), count,
                                                         reinterpret_cast<uint32_t*>(sink_.get()));
      check(GPU(GetLastError)());
    };
  }

  int count_ = 0;
  gpu::Properties properties_{};
  GPU(Stream_t) stream_ = nullptr;
  GPU(Stream_t) other_stream_ = nullptr;
  GPU(Event_t) mark_ = nullptr;
  GPU(Event_t) start_ = nullptr;
  GPU(Event_t) stop_ = nullptr;
  DeviceMemory sink_;
  size_t pinnable_bytes_ = 0;  // of the cache, as the driver has it at first
};

}  // namespace

Backend* ulpgate_make_backend(int device_index) { return new GpuBackend(device_index); }

}  // namespace ulpgate
