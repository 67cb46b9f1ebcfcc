// A plug-in in HIP, for `hip` and `sim`: it takes shuffled MX scales back to plain rows, and never reads their padding.
#include <hip/hip_runtime.h>
#include <ulpgate/kernel.h>

namespace {

// One workgroup for each row.
__global__ void unshuffle(const uint8_t* x, uint8_t* y, int64_t columns, int64_t padded_columns) {
  const int64_t row = blockIdx.x;
  const uint8_t* tiles = x + row / 32 * 32 * padded_columns + row % 16 * 4 + row % 32 / 16;
  for (int64_t column = threadIdx.x; column < columns; column += blockDim.x) {
    y[row * columns + column] = tiles[column / 8 * 256 + column % 4 * 64 + column % 8 / 4 * 2];
  }
}

int run(const ulpgate_call* call) {
  const ulpgate_tensor* x = ulpgate_find_tensor(call, "x");
  const ulpgate_tensor* y = ulpgate_find_tensor(call, "y");
  unshuffle<<<y->shape[0], 64, 0, static_cast<hipStream_t>(call->stream)>>>(
      static_cast<const uint8_t*>(x->data), static_cast<uint8_t*>(y->data), y->shape[1], x->shape[1]);
  return hipGetLastError();
}

const ulpgate_kernel kKernel{.interface_version = ULPGATE_INTERFACE_VERSION,
                             .name = "hip_unshuffle",
                             .op = "shuffle",
                             .target = "gfx950",
                             .domain = "inverse == 1 && rows >= 1",
                             .flags = ULPGATE_DETERMINISTIC | ULPGATE_CAPTURABLE,
                             .run = run};

}  // namespace

const ulpgate_kernel* ulpgate_kernels(size_t index) { return index == 0 ? &kKernel : nullptr; }
