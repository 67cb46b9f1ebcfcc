// The back end for NVIDIA Hopper GPUs.
#include <cuda_runtime.h>

#include <string>

#include "verify/worker/backend.hpp"

namespace ulpgate {
namespace {

using protocol::Status;

// cuBLAS on fp8 at 8192^3, in a burst, on an H100 SXM: the fastest arithmetic that the chip offers.
constexpr double kPeakFlopsPerSecond = 1533e12;

void check(cudaError_t error, Status status = Status::kDeviceFault) {
  if (error == cudaSuccess) return;
  throw WorkerError(status, std::string(cudaGetErrorName(error)) + ": " + cudaGetErrorString(error));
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

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int index) {
    int count = 0;
    if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
      throw WorkerError(Status::kBadInput,
                        std::string("found no NVIDIA GPU with a driver for this CUDA: ") + cudaGetErrorName(error));
    }
    if (index >= count) throw WorkerError(Status::kBadInput, "there are only " + std::to_string(count) + " GPUs");
    check(cudaGetDeviceProperties(&properties_, index), Status::kBadInput);
    if (properties_.major != 9) {
      throw WorkerError(Status::kBadInput, std::string(properties_.name) + " is not a Hopper GPU (sm_90)");
    }
    check(cudaSetDevice(index), Status::kBadInput);
    check(cudaStreamCreate(&stream_), Status::kBadInput);
    check(cudaEventCreate(&start_));
    check(cudaEventCreate(&stop_));
    sink_ = allocate(sizeof(uint32_t));
  }

  protocol::DeviceInfo info() const override {
    return {properties_.name, properties_.totalGlobalMem, kPeakFlopsPerSecond, /*has_graphs=*/true};
  }
  void* stream() const override { return stream_; }

  DeviceMemory allocate(uint64_t bytes) override {
    uint8_t* memory = nullptr;
    const cudaError_t error = cudaMalloc(&memory, bytes);
    check(error, error == cudaErrorMemoryAllocation ? Status::kOutOfMemory : Status::kDeviceFault);
    return {memory, cudaFree};
  }
  void upload(void* device, const void* host, uint64_t bytes) override {
    check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream_));
  }
  void download(void* host, const void* device, uint64_t bytes) override {
    check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream_));
  }
  void synchronize() override { check(cudaDeviceSynchronize()); }

  Launch capture(const Launch& work) override {
    // In the global mode, a kernel that allocates or synchronizes fails here.
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    work();
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(stream_, &graph), Status::kLaunchError);
    cudaGraphExec_t instance = nullptr;
    const cudaError_t error = cudaGraphInstantiate(&instance, graph);
    cudaGraphDestroy(graph);
    check(error, Status::kLaunchError);
    const std::shared_ptr<CUgraphExec_st> owned(instance, cudaGraphExecDestroy);
    return [this, owned] { check(cudaGraphLaunch(owned.get(), stream_)); };
  }

  double time_us(const Launch& lead_in, const Launch& work) override {
    lead_in();
    check(cudaEventRecord(start_, stream_));
    work();
    check(cudaEventRecord(stop_, stream_));
    synchronize();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_, stop_));
    return milliseconds * 1000.0;
  }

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
      check(cudaGetLastError());
    };
  }

  cudaDeviceProp properties_{};
  cudaStream_t stream_ = nullptr;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t stop_ = nullptr;
  DeviceMemory sink_;
};

}  // namespace

Backend* ulpgate_make_backend(int device_index) { return new CudaBackend(device_index); }

}  // namespace ulpgate
