add_library(ulpgate_kernel_interface INTERFACE)
target_include_directories(ulpgate_kernel_interface INTERFACE include)

ulpgate_library(ulpgate_kernels_common common/catalogue.cpp common/from_call.cpp PUBLIC ulpgate_kernel_interface)

# Each target compiles these.
set(portable_kernels ../common/quant/mx.cu ../common/quant/per_tensor.cu ../common/shuffle.cu)

add_subdirectory(gfx950)
add_subdirectory(sm90)
