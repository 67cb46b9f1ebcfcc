ulpgate_library(ulpgate_sm90_planner gemm/planner.cpp PUBLIC ulpgate_tuning)

if(ULPGATE_HAS_CUDA)
  ulpgate_module(sm90_kernels ${ULPGATE_SUPPORT_DIR}
    gemm/variant_preshuffled.cu gemm/variant_a16wfp4.cu gemm/variant_a4w4.cu gemm/variant_a16w4.cu gemm/launch.cu
    ${portable_kernels} device.cu plugin.cpp)
  target_link_libraries(sm90_kernels PRIVATE ulpgate_kernels_common ulpgate_sm90_planner ulpgate_tuning)
  target_sources(sm90_kernels PRIVATE moe/launch.cu)
  target_link_libraries(sm90_kernels PRIVATE ulpgate_moe_host)
  target_sources(sm90_kernels PRIVATE mla/launch.cu mla/narrow.cu mla/wide.cu mla/declare.cpp)
  target_link_libraries(sm90_kernels PRIVATE ulpgate_mla_planner)
endif()

ulpgate_test(sm90_host_test tests/planner_test.cpp LIBRARIES ulpgate_sm90_planner ulpgate_formats)
