add_executable(ulpgate faults_command.cpp file_commands.cpp kernel_commands.cpp list_command.cpp main.cpp options.cpp sim_command.cpp)
set_target_properties(ulpgate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(ulpgate PRIVATE ulpgate_bench ulpgate_fuzz CLI11::CLI11)
target_link_libraries(ulpgate PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(ulpgate PRIVATE ULPGATE_VERSION="${PROJECT_VERSION}")
target_compile_options(ulpgate PRIVATE -O0) # nothing here is hot, and CLI11 is slow to optimize

ulpgate_test(cli_test tests/campaign_test.cpp tests/cli_test.cpp ../bench/tests/trust_test.cpp
  LIBRARIES ulpgate_bench nlohmann_json::nlohmann_json)
if(ULPGATE_TESTS AND TARGET gfx950_kernels)
  target_sources(cli_test PRIVATE tests/sim_device_test.cpp tests/sim_mla_test.cpp)
  ulpgate_module(planted_gfx950 tests tests/planted_shuffles.hip)
  ulpgate_module(planted_gfx942 tests tests/planted_shuffles.hip)
  set_target_properties(planted_gfx942 PROPERTIES HIP_ARCHITECTURES gfx942)
  ulpgate_uses_hip(planted_gfx950)
  ulpgate_uses_hip(planted_gfx942)
endif()
