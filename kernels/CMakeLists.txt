add_library(ulpgate_kernel_interface INTERFACE)
target_include_directories(ulpgate_kernel_interface INTERFACE include)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tuning.txt)
file(READ tuning.txt ULPGATE_TUNING)
configure_file(common/tuning/built_in_tuning.hpp.in generated/built_in_tuning.hpp @ONLY)
ulpgate_library(ulpgate_tuning common/tuning/dispatch.cpp common/tuning/table.cpp PUBLIC ulpgate_kernel_interface)
target_include_directories(ulpgate_tuning PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

ulpgate_library(ulpgate_kernels_common common/catalogue.cpp common/from_call.cpp PUBLIC ulpgate_tuning)
ulpgate_library(ulpgate_mla_planner common/mla/planner.cpp gfx950/mla/planner.cpp sm90/mla/planner.cpp
  PUBLIC ulpgate_tuning)
ulpgate_test(mla_planner_test common/mla/tests/planner_test.cpp LIBRARIES ulpgate_mla_planner)

# Each target compiles these.
set(portable_kernels ../common/quant/mx.cu ../common/quant/per_tensor.cu ../common/shuffle.cu)
list(APPEND portable_kernels ../common/mla/merge.cu ../common/moe/route.cu ../common/moe/sort.cu)

ulpgate_library(ulpgate_moe_host common/moe/arguments.cpp common/moe/declare.cpp common/moe/plan.cpp
  gfx950/moe/planner.cpp sm90/moe/planner.cpp PUBLIC ulpgate_kernels_common)

ulpgate_test(moe_host_test common/moe/tests/plan_test.cpp LIBRARIES ulpgate_moe_host)

add_subdirectory(gfx950)
add_subdirectory(sm90)

ulpgate_test(tuning_test common/tuning/tests/tuning_test.cpp
  LIBRARIES ulpgate_gfx950_planner ulpgate_mla_planner ulpgate_moe_host ulpgate_sm90_planner)
