// Launches the shuffle kernel of whichever target it is linked with. Without an MI355X: ulpgate sim -- ./use_gfx950
#include <cstdint>
#include <cstdio>

#include "kernels/common/launch.hpp"

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#define GPU(name) cuda##name
#else
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
#endif

int main() {
  constexpr int64_t kRows = 16;
  constexpr int64_t kColumns = 32;
  void* memory = nullptr;
  if (GPU(MallocManaged)(&memory, 2 * kRows * kColumns, GPU(MemAttachGlobal)) != 0) return 1;
  auto* x = static_cast<uint8_t*>(memory);
  uint8_t* y = x + kRows * kColumns;
  for (int64_t i = 0; i < kRows * kColumns; ++i) x[i] = static_cast<uint8_t>(i / kColumns);
  const int status = ulpgate::kernels::launch_shuffle(
      {.is_weights = true, .rows = kRows, .columns = kColumns, .x = x, .y = y}, /*stream=*/nullptr);
  if (status != 0 || GPU(DeviceSynchronize)() != 0) return 1;
  std::printf("byte 48 is from row %d\n", y[48]);
}
