set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tolerances.toml)
file(READ ${PROJECT_SOURCE_DIR}/tolerances.toml ULPGATE_TOLERANCES)
configure_file(judge/built_in_tolerances.hpp.in generated/built_in_tolerances.hpp @ONLY)

ulpgate_library(ulpgate_protocol worker/protocol.cpp PRIVATE nlohmann_json::nlohmann_json)

# The worker links nothing of the reference: expected values cannot be computed inside it.
add_library(ulpgate_worker OBJECT
  worker/host_backend.cpp worker/plugins.cpp worker/serve.cpp worker/server.cpp worker/simulator.cpp worker/timing.cpp)
target_link_libraries(ulpgate_worker PUBLIC ulpgate_protocol ulpgate_kernel_interface ${CMAKE_DL_LIBS})
add_executable(ulpgate-worker worker/main.cpp)
set_target_properties(ulpgate-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ULPGATE_SUPPORT_DIR})
target_link_libraries(ulpgate-worker PRIVATE ulpgate_worker)

if(ULPGATE_HAS_CUDA)
  ulpgate_module(cuda_backend ${ULPGATE_SUPPORT_DIR} worker/gpu_backend.cu)
  target_include_directories(cuda_backend PRIVATE ${PROJECT_SOURCE_DIR})
endif()

if(ULPGATE_HAS_HIP)
  ulpgate_module(hip_backend ${ULPGATE_SUPPORT_DIR} worker/hip_backend.hip)
  ulpgate_uses_hip(hip_backend)
endif()

ulpgate_library(ulpgate_verify
  checker.cpp comparison.cpp session.cpp staging.cpp trial.cpp
  cases/case.cpp cases/case_file.cpp cases/families.cpp cases/gaussian.cpp cases/patterns.cpp cases/random.cpp
  device/device.cpp device/kernel.cpp device/memory_plan.cpp device/selection.cpp device/worker_process.cpp
  faults/contest.cpp
  io/files.cpp io/memory.cpp io/safetensors.cpp
  judge/diagnosis.cpp judge/golden.cpp judge/judge.cpp judge/judgement.cpp judge/mismatch.cpp judge/statistics.cpp
  judge/tolerances.cpp
  report/console.cpp report/coverage.cpp report/html_report.cpp report/json_report.cpp report/junit_report.cpp
  report/known.cpp report/ledger.cpp report/markdown_report.cpp
  workloads/cast.cpp workloads/gemm.cpp workloads/quant.cpp workloads/shuffle.cpp workloads/workloads.cpp
  workloads/mla/conventions.cpp workloads/mla/families.cpp workloads/mla/tables.cpp workloads/mla/values.cpp workloads/mla/workload.cpp
  workloads/moe/conventions.cpp workloads/moe/layer.cpp workloads/moe/route.cpp workloads/moe/routings.cpp workloads/moe/sort.cpp workloads/moe/values.cpp
  PUBLIC ulpgate_reference ulpgate_protocol ulpgate_kernel_interface fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
target_include_directories(ulpgate_verify PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_subdirectory(faults)

ulpgate_test(verify_test tests/checker_test.cpp tests/diagnosis_test.cpp tests/input_test.cpp tests/judge_test.cpp tests/mla_test.cpp tests/moe_test.cpp
  LIBRARIES ulpgate_verify)
if(ULPGATE_TESTS)
  ulpgate_module(planted_kernels tests tests/planted_kernels.cpp)
  target_include_directories(planted_kernels PRIVATE ${PROJECT_SOURCE_DIR})
endif()
