/* A plug-in in C, for the host: it pads and shuffles MX scales. */
#include <ulpgate/kernel.h>

static int run(const ulpgate_call* call) {
  const ulpgate_tensor* x = ulpgate_find_tensor(call, "x");
  const ulpgate_tensor* y = ulpgate_find_tensor(call, "y");
  for (int64_t row = 0; row < y->shape[0]; row++) {
    for (int64_t column = 0; column < y->shape[1]; column++) {
      const int64_t tile = row / 32 * 32 * y->shape[1] + column / 8 * 256;
      const int64_t within = column % 4 * 64 + row % 16 * 4 + column % 8 / 4 * 2 + row % 32 / 16;
      const int is_padding = row >= x->shape[0] || column >= x->shape[1];
      ((uint8_t*)y->data)[tile + within] = is_padding ? 0 : ((const uint8_t*)x->data)[row * x->strides[0] + column];
    }
  }
  return 0;
}

static const ulpgate_kernel kKernel = {
    .interface_version = ULPGATE_INTERFACE_VERSION,
    .name = "c_shuffle",
    .op = "shuffle",
    .target = "host",
    .domain = "layout == scale_e8m0",
    .flags = ULPGATE_DETERMINISTIC,
    .run = run,
};

const ulpgate_kernel* ulpgate_kernels(size_t index) { return index == 0 ? &kKernel : NULL; }
