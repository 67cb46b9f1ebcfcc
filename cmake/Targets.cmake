# The three kinds of target. The build folder and an install tree both keep the worker and its modules in lib/ulpgate.

set(ULPGATE_SUPPORT_DIR lib/ulpgate)

# ulpgate_library(NAME SOURCES... [PUBLIC libraries...] [PRIVATE libraries...])
function(ulpgate_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PUBLIC;PRIVATE")
  add_library(${name} STATIC ${arg_UNPARSED_ARGUMENTS})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# ulpgate_module(NAME FOLDER SOURCES...) makes FOLDER/NAME.so, for the worker to load.
function(ulpgate_module name folder)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  target_link_libraries(${name} PRIVATE ulpgate_kernel_interface)
  if(folder STREQUAL ULPGATE_SUPPORT_DIR)
    install(TARGETS ${name} LIBRARY DESTINATION ${folder})
  endif()
endfunction()

# ulpgate_test(NAME SOURCES... [LIBRARIES libraries...]). It lands in tests/, from where lib/ulpgate is found.
function(ulpgate_test name)
  if(NOT ULPGATE_TESTS)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES")
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O0) # the work is in the libraries, and test macros are slow to optimize
  target_compile_definitions(${name} PRIVATE ULPGATE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                             ULPGATE_BINARY_DIR="${PROJECT_BINARY_DIR}")
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 600)
endfunction()
