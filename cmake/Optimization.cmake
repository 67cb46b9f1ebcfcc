# Code that runs once for a case or less is compiled for a short build: -O1, and -O0 under the sanitizers.

set(cold_folders bench fuzz verify/io verify/report)
set(cold_files
  python/native/judge reference/condition reference/contract reference/error reference/params reference/text
  verify/cases/case verify/cases/case_file verify/comparison verify/session
  verify/device/device verify/device/kernel verify/device/selection verify/device/worker_process
  verify/judge/diagnosis verify/judge/golden verify/judge/tolerances verify/workloads/workloads)
if(ULPGATE_SANITIZE)
  list(APPEND cold_folders kernels sim/hip sim/loader)
  set(cold_level -O0)
else()
  list(APPEND cold_folders verify/worker) # it serves every call, so it is never at -O0
  set(cold_level -O1)
endif()

list(TRANSFORM cold_files REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/\\1.cpp")
list(TRANSFORM cold_folders REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/\\1/*.cpp")
file(GLOB_RECURSE found ${cold_folders})
list(FILTER found EXCLUDE REGEX "/tests/[^/]*$")
set_property(SOURCE ${cold_files} ${found}
  DIRECTORY bench fuzz kernels kernels/gfx950 kernels/sm90 python reference sim verify
  APPEND PROPERTY COMPILE_OPTIONS ${cold_level})
