# Programs that use ulpgate as a library. Configure with -DCMAKE_PREFIX_PATH=PREFIX, where it is installed.
cmake_minimum_required(VERSION 3.25)
project(library_users LANGUAGES CXX)
find_package(ulpgate 0.1 REQUIRED COMPONENTS formats reference)

add_executable(use_formats use_formats.cpp)
target_link_libraries(use_formats PRIVATE ulpgate::formats)

add_executable(use_reference use_reference.cpp)
target_link_libraries(use_reference PRIVATE ulpgate::reference)

foreach(target IN ITEMS sm90 gfx950)
  if(TARGET ulpgate::kernels_${target})
    add_executable(use_${target} use_kernels.cpp)
    target_link_libraries(use_${target} PRIVATE ulpgate::kernels_${target})
    target_compile_definitions(use_${target} PRIVATE $<IF:$<STREQUAL:${target},sm90>,WITH_CUDA,__HIP_PLATFORM_AMD__>)
  endif()
endforeach()
