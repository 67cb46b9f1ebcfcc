ulpgate_library(ulpgate_bench benchmarks.cpp cheats.cpp counted_work.cpp measure.cpp tuner.cpp
  PUBLIC ulpgate_verify ulpgate_tuning PRIVATE benchmark::benchmark)

ulpgate_module(host_cheats ${ULPGATE_SUPPORT_DIR} cheats/host.cpp)
target_link_libraries(host_cheats PRIVATE ulpgate_protocol ${CMAKE_DL_LIBS})
if(ULPGATE_HAS_CUDA)
  ulpgate_module(sm90_cheats ${ULPGATE_SUPPORT_DIR} cheats/gpu.cu)
  target_include_directories(sm90_cheats PRIVATE ${PROJECT_SOURCE_DIR})
endif()
if(ULPGATE_HAS_HIP)
  ulpgate_module(gfx950_cheats ${ULPGATE_SUPPORT_DIR} cheats/gpu.hip)
  ulpgate_uses_hip(gfx950_cheats)
endif()
