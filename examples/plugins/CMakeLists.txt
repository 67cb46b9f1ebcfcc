# Plug-ins in C, CUDA and HIP, built outside ulpgate's tree:
#
#     cmake -S examples/plugins -B plugins -DCMAKE_PREFIX_PATH=PREFIX && cmake --build plugins
#     ulpgate gate --kernel plugins/libc_shuffle.so
#
# docs/plugins.md has the one command that builds each without CMake, and the HIP one's.
cmake_minimum_required(VERSION 3.25)
project(plugins LANGUAGES C)
find_package(ulpgate REQUIRED COMPONENTS interface)

add_library(c_shuffle MODULE c_shuffle.c)
target_link_libraries(c_shuffle PRIVATE ulpgate::interface)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES 90)
  enable_language(CUDA)
  add_library(cuda_shuffle MODULE cuda_shuffle.cu)
  target_link_libraries(cuda_shuffle PRIVATE ulpgate::interface)
endif()
