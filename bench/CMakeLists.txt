ulpgate_library(ulpgate_bench benchmarks.cpp measure.cpp PUBLIC ulpgate_verify PRIVATE benchmark::benchmark)
