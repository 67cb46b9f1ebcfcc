ulpgate_library(ulpgate_formats layout.cpp mx.cpp runs.cpp scale.cpp)

ulpgate_test(formats_test tests/formats_test.cpp LIBRARIES ulpgate_formats rapidcheck)
