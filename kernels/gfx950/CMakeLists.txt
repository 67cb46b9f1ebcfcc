ulpgate_library(ulpgate_gfx950_planner gemm/planner.cpp PUBLIC ulpgate_tuning)
ulpgate_test(gfx950_host_test tests/planner_test.cpp LIBRARIES ulpgate_gfx950_planner)

# The sanitizers see only host code, so their build leaves the kernels to the release build's tests.
if(ULPGATE_HAS_HIP AND NOT ULPGATE_SANITIZE)
  set_source_files_properties(${portable_kernels} PROPERTIES LANGUAGE HIP)
  ulpgate_module(gfx950_kernels ${ULPGATE_SUPPORT_DIR} ${portable_kernels} gemm/launch.hip plugin.cpp)
  ulpgate_uses_hip(gfx950_kernels)
  target_link_libraries(gfx950_kernels PRIVATE ulpgate_kernels_common ulpgate_gfx950_planner ulpgate_tuning)
  target_sources(gfx950_kernels PRIVATE mla/launch.hip mla/declare.cpp moe/launch.hip)
  target_link_libraries(gfx950_kernels PRIVATE ulpgate_mla_planner ulpgate_moe_host)
  # One form of v_pk_fma_f32 that the vectorizer makes is reported to lose a product now and then on this chip.
  target_compile_options(gfx950_kernels PRIVATE $<$<COMPILE_LANGUAGE:HIP>:-fno-slp-vectorize>)
endif()
