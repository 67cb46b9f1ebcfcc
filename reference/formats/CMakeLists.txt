ulpgate_library(ulpgate_formats layout.cpp mx.cpp scale.cpp)
