ulpgate_library(ulpgate_fuzz campaign.cpp generator.cpp hunt.cpp log_file.cpp log_format.cpp merge.cpp pipeline.cpp
  proof.cpp shrinker.cpp triage.cpp workers.cpp
  PUBLIC ulpgate_verify ulpgate_fault_catalogue PRIVATE rapidcheck nlohmann_json::nlohmann_json)
target_include_directories(ulpgate_fuzz SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

ulpgate_test(fuzz_test tests/fuzz_test.cpp tests/workers_test.cpp LIBRARIES ulpgate_fuzz)
