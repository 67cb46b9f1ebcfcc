# HIP for gfx950, with ROCm 7 if it is installed, else with clang 22 and Debian's HIP runtime. Sets ULPGATE_HAS_HIP.
# The target ulpgate_hip_headers lets plain C++ include <hip/hip_runtime_api.h>; ulpgate_hip_runtime also links it.

if(NOT ULPGATE_HIP)
  return()
endif()

find_path(ULPGATE_ROCM include/hip/hip_version.h HINTS ENV ROCM_PATH PATHS /opt/rocm
          NO_SYSTEM_ENVIRONMENT_PATH NO_CMAKE_SYSTEM_PATH DOC "The root of ROCm 7 or later")
if(ULPGATE_ROCM)
  file(STRINGS ${ULPGATE_ROCM}/include/hip/hip_version.h hip_major REGEX "define HIP_VERSION_MAJOR")
endif()
if(ULPGATE_ROCM AND hip_major MATCHES "([0-9]+)$" AND CMAKE_MATCH_1 GREATER_EQUAL 7)
  set(hip_root ${ULPGATE_ROCM})
  find_program(ULPGATE_HIP_CLANG clang++ PATHS ${hip_root} PATH_SUFFIXES lib/llvm/bin llvm/bin bin NO_DEFAULT_PATH)
  set(ULPGATE_HIP_FLAGS --rocm-path=${hip_root})
else()
  # Debian's HIP is older than gfx950, and has no device libraries for it.
  set(hip_root /usr)
  find_program(ULPGATE_HIP_CLANG clang++-22)
  set(ULPGATE_HIP_FLAGS --rocm-path=${hip_root} -nogpulib -D__AMDGCN_WAVEFRONT_SIZE=64
                        -include${PROJECT_SOURCE_DIR}/kernels/include/ulpgate/hip_device_library.h)
endif()
find_path(ULPGATE_HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS ${hip_root}/include)
find_library(ULPGATE_HIP_LIBRARY amdhip64 HINTS ${hip_root}/lib)
if(NOT ULPGATE_HIP_CLANG OR NOT ULPGATE_HIP_INCLUDE_DIR OR NOT ULPGATE_HIP_LIBRARY)
  message(STATUS "Neither ROCm 7 nor clang 22 with a HIP runtime was found: building without the hip and sim devices")
  return()
endif()

set(ULPGATE_HAS_HIP ON)
set(CMAKE_HIP_COMPILER ${ULPGATE_HIP_CLANG})
set(CMAKE_HIP_COMPILER_ROCM_ROOT ${PROJECT_SOURCE_DIR}/cmake/debian-hip)
set(CMAKE_HIP_ARCHITECTURES gfx950)
set(CMAKE_HIP_STANDARD 20)
set(CMAKE_HIP_EXTENSIONS OFF)
set(CMAKE_HIP_VISIBILITY_PRESET hidden)
list(JOIN ULPGATE_HIP_FLAGS " " CMAKE_HIP_FLAGS)
enable_language(HIP)
# Line tables leave the machine code as it is, and let the simulator name a finding's source line.
add_compile_options("$<$<COMPILE_LANGUAGE:HIP>:-Wall;-Wextra;-Wshadow;-gline-tables-only>")

add_library(ulpgate_hip_headers INTERFACE)
target_include_directories(ulpgate_hip_headers SYSTEM INTERFACE ${ULPGATE_HIP_INCLUDE_DIR})
target_compile_definitions(ulpgate_hip_headers INTERFACE __HIP_PLATFORM_AMD__)
add_library(ulpgate_hip_runtime INTERFACE)
target_link_libraries(ulpgate_hip_runtime INTERFACE ulpgate_hip_headers ${ULPGATE_HIP_LIBRARY})

# ulpgate_uses_hip(TARGET), for a program or module with .hip sources. The C++ compiler links it, with its own sanitizers.
function(ulpgate_uses_hip target)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX INSTALL_RPATH_USE_LINK_PATH ON)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE ulpgate_hip_runtime)
endfunction()

# ulpgate_code_object(NAME SOURCE [ARCH gfx942] [BUNDLED] [FLAGS flags...]) makes the target NAME, and tests/NAME.co:
# a bare ELF code object, or with BUNDLED an offload bundle of one.
function(ulpgate_code_object name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "BUNDLED" "ARCH" "FLAGS")
  if(NOT arg_ARCH)
    set(arg_ARCH gfx950)
  endif()
  if(NOT arg_BUNDLED)
    list(APPEND arg_FLAGS --no-gpu-bundle-output)
  endif()
  set(output ${PROJECT_BINARY_DIR}/tests/${name}.co)
  set(depfile ${CMAKE_CURRENT_BINARY_DIR}/${name}.d)
  cmake_path(ABSOLUTE_PATH source)
  add_custom_command(
    OUTPUT ${output} DEPENDS ${source} DEPFILE ${depfile} VERBATIM
    COMMAND ${CMAKE_HIP_COMPILER} -std=c++20 -O3 -gline-tables-only -x hip --offload-arch=${arg_ARCH}
            --offload-device-only ${ULPGATE_HIP_FLAGS} -I${PROJECT_SOURCE_DIR} ${arg_FLAGS}
            -Xclang -dependency-file -Xclang ${depfile} -Xclang -MT -Xclang ${output} -c ${source} -o ${output})
  add_custom_target(${name} ALL DEPENDS ${output})
endfunction()
