// CMake gives a file one language in a folder, so the HIP build of the GPU cheats starts here.
#include "bench/cheats/gpu.cu"  // NOLINT(bugprone-suspicious-include)
