add_executable(ulpgate file_commands.cpp kernel_commands.cpp list_command.cpp main.cpp options.cpp sim_command.cpp)
set_target_properties(ulpgate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(ulpgate PRIVATE ulpgate_bench ulpgate_fuzz CLI11::CLI11)
target_compile_definitions(ulpgate PRIVATE ULPGATE_VERSION="${PROJECT_VERSION}")
target_compile_options(ulpgate PRIVATE -O1) # nothing here is hot, and CLI11 is slow to optimize

ulpgate_test(cli_test tests/cli_test.cpp LIBRARIES ulpgate_verify nlohmann_json::nlohmann_json)
