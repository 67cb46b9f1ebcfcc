ulpgate_code_object(sim_planted planted.hip)
ulpgate_code_object(sim_instructions instructions.hip)
ulpgate_code_object(sim_bundled small.hip BUNDLED FLAGS -mllvm -amdgpu-kernarg-preload-count=2)
ulpgate_code_object(sim_compressed small.hip BUNDLED FLAGS --offload-compress)
ulpgate_code_object(sim_gfx942 small.hip BUNDLED ARCH gfx942)

add_executable(sim_differential differential.hip)
target_compile_options(sim_differential PRIVATE -O2 -ffp-contract=off)

# One program, reaching the vendor's library in each way that a program can.
add_library(sim_program_code OBJECT program.hip)
add_executable(sim_program $<TARGET_OBJECTS:sim_program_code>)
add_executable(sim_program_with_rpath $<TARGET_OBJECTS:sim_program_code>)
cmake_path(GET ULPGATE_HIP_LIBRARY PARENT_PATH vendor_folder)
target_link_options(sim_program_with_rpath PRIVATE LINKER:--disable-new-dtags,-rpath,${vendor_folder},-z,now)
add_library(sim_program_library MODULE $<TARGET_OBJECTS:sim_program_code>)
set_target_properties(sim_program_library PROPERTIES PREFIX "" OUTPUT_NAME sim_program)
add_executable(sim_opener opener.cpp)
target_link_libraries(sim_opener PRIVATE ${CMAKE_DL_LIBS})

set(programs sim_differential sim_program sim_program_with_rpath sim_program_library)
foreach(program IN LISTS programs)
  ulpgate_uses_hip(${program})
endforeach()
set_target_properties(${programs} sim_opener PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

ulpgate_test(sim_test aiter_test.cpp findings_test.cpp instruction_test.cpp runtime_test.cpp
             LIBRARIES ulpgate_verify ulpgate_hip_runtime nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(sim_test PRIVATE ULPGATE_HIP_LIBRARY="${ULPGATE_HIP_LIBRARY}")
add_dependencies(sim_test simulator simulator_redirect ${programs} sim_opener
                 sim_planted sim_instructions sim_bundled sim_compressed sim_gfx942)

# It links the vendor's library, and finds the simulator under that name.
get_target_property(soname simulator ULPGATE_SONAME)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/${ULPGATE_SUPPORT_DIR}/simulator.so ${CMAKE_CURRENT_BINARY_DIR}/${soname} SYMBOLIC)
set_target_properties(sim_test PROPERTIES BUILD_RPATH ${CMAKE_CURRENT_BINARY_DIR})
