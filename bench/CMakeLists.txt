ulpgate_library(ulpgate_bench benchmarks.cpp counted_work.cpp measure.cpp PUBLIC ulpgate_verify PRIVATE benchmark::benchmark)
