add_library(ulpgate_kernel_interface INTERFACE)
target_include_directories(ulpgate_kernel_interface INTERFACE include)

ulpgate_library(ulpgate_kernels_common common/catalogue.cpp common/from_call.cpp PUBLIC ulpgate_kernel_interface)
ulpgate_library(ulpgate_mla_planner common/mla/planner.cpp gfx950/mla/planner.cpp sm90/mla/planner.cpp)
ulpgate_test(mla_planner_test common/mla/tests/planner_test.cpp LIBRARIES ulpgate_mla_planner)

# Each target compiles these.
set(portable_kernels ../common/quant/mx.cu ../common/quant/per_tensor.cu ../common/shuffle.cu)
list(APPEND portable_kernels ../common/mla/merge.cu ../common/moe/route.cu ../common/moe/sort.cu)

ulpgate_library(ulpgate_moe_host common/moe/arguments.cpp common/moe/declare.cpp common/moe/plan.cpp
  gfx950/moe/planner.cpp sm90/moe/planner.cpp PUBLIC ulpgate_kernels_common)

ulpgate_test(moe_host_test common/moe/tests/plan_test.cpp LIBRARIES ulpgate_moe_host)

add_subdirectory(gfx950)
add_subdirectory(sm90)
