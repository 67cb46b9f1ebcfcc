ulpgate_library(ulpgate_bench benchmarks.cpp counted_work.cpp measure.cpp tuner.cpp
  PUBLIC ulpgate_verify ulpgate_tuning PRIVATE benchmark::benchmark)
