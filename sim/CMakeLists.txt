if(NOT ULPGATE_HAS_HIP)
  return()
endif()

find_program(ULPGATE_LLVM_CONFIG NAMES llvm-config-22)
find_library(ULPGATE_DW_LIBRARY dw)
find_library(ULPGATE_ELF_LIBRARY elf)
find_library(ULPGATE_ZSTD_LIBRARY zstd)
find_library(ULPGATE_Z_LIBRARY z)
if(ULPGATE_LLVM_CONFIG)
  execute_process(COMMAND ${ULPGATE_LLVM_CONFIG} --includedir OUTPUT_VARIABLE llvm_include_dir
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  execute_process(COMMAND ${ULPGATE_LLVM_CONFIG} --link-static --libfiles amdgpudisassembler amdgpudesc amdgpuinfo
                  OUTPUT_VARIABLE llvm_libraries ERROR_QUIET)
  separate_arguments(llvm_libraries UNIX_COMMAND "${llvm_libraries}")
endif()
if(NOT llvm_libraries OR NOT ULPGATE_DW_LIBRARY OR NOT ULPGATE_ZSTD_LIBRARY OR NOT ULPGATE_Z_LIBRARY)
  message(STATUS "LLVM 22's static libraries, libdw, zstd or zlib was not found: building without the simulator")
  return()
endif()

include(VendorInterface.cmake)

add_library(simulator SHARED
  isa/addressing.cpp isa/atomics.cpp isa/compare_ops.cpp isa/control_ops.cpp isa/conversion_ops.cpp
  isa/cross_lane_ops.cpp isa/division_ops.cpp isa/float_ops.cpp isa/integer_ops.cpp isa/lanes.cpp isa/lds_ops.cpp
  isa/matrix_ops.cpp isa/matrix_sums.cpp isa/memory_ops.cpp isa/packed_ops.cpp isa/scalar_ops.cpp
  machine/allocation.cpp machine/bank_conflicts.cpp machine/global_port.cpp machine/launch.cpp machine/lds.cpp
  machine/lds_dwords.cpp machine/register_checks.cpp machine/registers.cpp machine/transfer.cpp machine/visibility.cpp
  machine/workgroup.cpp
  hip/device.cpp hip/launches.cpp hip/memory.cpp hip/modules.cpp hip/runtime.cpp hip/streams.cpp
  isa/decoder.cpp isa/disassembler.cpp isa/syntax.cpp
  loader/bundle.cpp loader/code_object.cpp loader/metadata.cpp loader/module.cpp loader/source_lines.cpp
  machine/finding.cpp machine/scheduler.cpp)

# Its products are exact, so fusing them changes no bit.
set_source_files_properties(isa/matrix_sums.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

ulpgate_imitate(simulator ${ULPGATE_HIP_LIBRARY})
target_include_directories(simulator PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(simulator SYSTEM PRIVATE ${llvm_include_dir})
target_compile_options(simulator PRIVATE -fno-semantic-interposition)
target_link_options(simulator PRIVATE LINKER:--gc-sections LINKER:-Bsymbolic LINKER:-z,nodelete LINKER:-z,defs)
target_link_libraries(simulator PRIVATE ulpgate_hip_headers nlohmann_json::nlohmann_json ${llvm_libraries}
  ${ULPGATE_DW_LIBRARY} ${ULPGATE_ELF_LIBRARY} ${ULPGATE_ZSTD_LIBRARY} ${ULPGATE_Z_LIBRARY})

# The dynamic linker loads it apart from the program, where no sanitizer's runtime can follow.
add_library(simulator_redirect MODULE hip/redirect.cpp)
target_include_directories(simulator_redirect PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(simulator_redirect PRIVATE -fno-sanitize=all)
set_target_properties(simulator_redirect PROPERTIES LINK_OPTIONS LINKER:--as-needed CXX_VISIBILITY_PRESET default)

set_target_properties(simulator simulator_redirect PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ULPGATE_SUPPORT_DIR})
install(TARGETS simulator simulator_redirect LIBRARY DESTINATION ${ULPGATE_SUPPORT_DIR})

if(ULPGATE_TESTS)
  add_subdirectory(tests)
endif()
