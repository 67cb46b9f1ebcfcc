#include "reference/matrix.hpp"

#define EIGEN_DONT_PARALLELIZE  // callers deal tiles to the threads
#include <Eigen/Core>

namespace ulpgate {
namespace {

using Dense = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::Map<Dense> view(Matrix& matrix) { return {matrix.items().data(), matrix.rows(), matrix.columns()}; }
Eigen::Map<const Dense> view(const Matrix& matrix) { return {matrix.items().data(), matrix.rows(), matrix.columns()}; }

}  // namespace

void add_product(Matrix& total, const Matrix& a, const Matrix& b) { view(total).noalias() += view(a) * view(b); }

void add_transposed_product(Matrix& total, int64_t first_column, const Matrix& a, const Matrix& b) {
  view(total).middleCols(first_column, b.rows()).noalias() += view(a) * view(b).transpose();
}

}  // namespace ulpgate
