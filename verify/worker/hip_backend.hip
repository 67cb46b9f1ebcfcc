// CMake gives a file one language in a folder, so the HIP build of the GPU back end starts here.
#include "verify/worker/gpu_backend.cu"  // NOLINT(bugprone-suspicious-include)
