// What the planners need to know of the GPU.
#pragma once

namespace ulpgate::kernels::sm90 {

// Of the current device. The result is a cudaError_t.
int count_sms(int& count);

}  // namespace ulpgate::kernels::sm90
