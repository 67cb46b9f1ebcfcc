# Most of a C++ file's compile time goes to its headers, so a target's files are compiled together, in a few units.
# Names in their unnamed namespaces must therefore differ. A file that no unit takes is compiled alone.

if(NOT ULPGATE_UNITS)
  return()
endif()

# The sanitizers make optimizing slow, so under them only the inner loops get it.
if(ULPGATE_SANITIZE)
  set(level_cold -O0)
  set(level_warm -O0)
  set(level_serving -O1)
else()
  set(level_cold -O1)
  set(level_serving -O1)
endif()

# unit(TARGET NAME LEVEL PATTERN) takes the target's C++ files that match, unless an earlier unit has.
# LEVEL says how often they run: `cold`, once for a case or less; `serving`, once for a call, which may be timed;
# `warm`, for each element; `hot`, for each product or lane; or `own`, for a target that sets its own level.
function(unit target name level pattern)
  if(NOT TARGET ${target})
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "^(${pattern})\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder} NORMALIZE)
    get_source_file_property(taken ${source} TARGET_DIRECTORY ${target} UNITY_GROUP)
    if(NOT taken)
      set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${name})
    endif()
  endforeach()
  get_target_property(built ${target} BINARY_DIR)
  set_source_files_properties(${built}/CMakeFiles/${target}.dir/Unity/unity_${name}_cxx.cxx TARGET_DIRECTORY ${target}
                              PROPERTIES COMPILE_OPTIONS "${level_${level}}")
endfunction()

unit(ulpgate_formats all hot ".*")
unit(ulpgate_reference products hot "dot_product|matrix")
unit(ulpgate_reference contracts cold "condition|contract|error|params|text")
unit(ulpgate_reference operators warm "operators/.*")
unit(ulpgate_reference models hot ".*")

unit(ulpgate_protocol all serving ".*")
unit(ulpgate_worker all serving ".*")
unit(ulpgate_verify reports cold "report/.*")
unit(ulpgate_verify files cold "io/.*|cases/case.*|judge/(golden|tolerances)")
unit(ulpgate_verify sessions cold "checker|comparison|session|trial|device/(device|kernel|selection|worker_process)|judge/diagnosis")
unit(ulpgate_verify values warm "cases/.*|workloads/.*")
unit(ulpgate_verify checks warm ".*")
unit(planted_host all own ".*")

unit(ulpgate_fuzz logs cold "log_.*|merge")
unit(ulpgate_fuzz all cold ".*")
unit(ulpgate_bench all cold ".*")
unit(ulpgate all own ".*")
unit(python_judge all cold ".*")

unit(simulator hip cold "hip/.*")
unit(simulator loading cold "isa/(decoder|disassembler|syntax)|loader/.*|machine/(finding|scheduler)")
unit(simulator instructions hot "isa/.*")
unit(simulator machine hot "machine/.*")

foreach(target ulpgate_tuning ulpgate_kernels_common ulpgate_mla_planner)
  unit(${target} all warm ".*")
endforeach()
unit(ulpgate_moe_host plans warm ".*/(arguments|plan|planner)") # the rest needs a GPU's code to link
foreach(target cli_test sim_test verify_test)
  unit(${target} all own ".*")
endforeach()
