// A plug-in in CUDA: it shuffles packed fp4 weights into tiles of 16 rows by 16 bytes.
#include <ulpgate/kernel.h>

namespace {

// A thread moves 16 bytes, and a row has `chunks` of those.
__global__ void shuffle(const uint4* x, uint4* y, int64_t count, int64_t chunks) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] = x[(i / (16 * chunks) * 16 + i % 16) * chunks + i / 16 % chunks];
}

int run(const ulpgate_call* call) {
  const int64_t chunks = ulpgate_integer(call, "cols") / 16;
  const int64_t count = ulpgate_integer(call, "experts") * ulpgate_integer(call, "rows") * chunks;
  if (count == 0) return 0;
  shuffle<<<(count + 255) / 256, 256, 0, static_cast<cudaStream_t>(call->stream)>>>(
      static_cast<const uint4*>(call->tensors[0].data), static_cast<uint4*>(call->tensors[1].data), count, chunks);
  return cudaGetLastError();
}

}  // namespace

const ulpgate_kernel* ulpgate_kernels(size_t index) {
  static const ulpgate_kernel kernel{ULPGATE_INTERFACE_VERSION,
                                     "cuda_shuffle",
                                     "shuffle",
                                     "sm90",
                                     /*profile=*/nullptr,
                                     "layout == weight_16x16",
                                     /*assumptions=*/0,
                                     ULPGATE_DETERMINISTIC | ULPGATE_CAPTURABLE,
                                     /*configs=*/nullptr,
                                     0,
                                     /*plan=*/nullptr,
                                     /*prepare=*/nullptr,
                                     run};
  return index == 0 ? &kernel : nullptr;
}
