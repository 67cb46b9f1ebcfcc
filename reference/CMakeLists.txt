add_subdirectory(formats)

ulpgate_library(ulpgate_reference
  condition.cpp contract.cpp dot_product.cpp error.cpp expectation.cpp parallel.cpp params.cpp tensor.cpp text.cpp
  index_table.cpp matrix.cpp
  mla/attention.cpp mla/batch.cpp mla/merge.cpp mla/operands.cpp mla/weight_error.cpp mla/work_list.cpp
  moe/assignment.cpp moe/intermediate.cpp moe/layer.cpp moe/routing.cpp moe/stage_one.cpp moe/stage_two.cpp
  operators/cast.cpp operators/gemm.cpp operators/mla.cpp operators/moe.cpp operators/quant.cpp operators/route.cpp
  operators/shuffle.cpp operators/sort.cpp
  PUBLIC ulpgate_formats
  PRIVATE Eigen3::Eigen OpenMP::OpenMP_CXX)

ulpgate_test(reference_test tests/dot_product_test.cpp LIBRARIES ulpgate_reference)
