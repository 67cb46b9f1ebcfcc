# The plug-ins link nothing of the reference, so that they cannot share a mistake with it.
ulpgate_library(ulpgate_fault_catalogue catalogue.cpp)
target_compile_options(ulpgate_fault_catalogue PRIVATE -O0) # only tables

ulpgate_module(planted_host ${ULPGATE_SUPPORT_DIR}
  host/attention.cpp host/codes.cpp host/experts.cpp host/plugin.cpp host/products.cpp host/routing.cpp)
target_link_libraries(planted_host PRIVATE ulpgate_fault_catalogue)
# They go wrong on purpose, and the verdict must see that as it would in a user's kernel.
target_compile_options(planted_host PRIVATE -O3 -fno-sanitize=all)

if(ULPGATE_HAS_HIP)
  ulpgate_module(planted_gpu ${ULPGATE_SUPPORT_DIR} gpu/plugin.hip)
  ulpgate_uses_hip(planted_gpu)
  target_link_libraries(planted_gpu PRIVATE ulpgate_fault_catalogue)
endif()
