ulpgate_module(host_gemm examples host_gemm.cpp)

ulpgate_module(host_gemm_faulty examples host_gemm.cpp)
target_compile_definitions(host_gemm_faulty PRIVATE STRIDE_SCALES_BY_K)

# The example is also the host device's own kernel.
ulpgate_module(host_kernels ${ULPGATE_SUPPORT_DIR} host_gemm.cpp)
