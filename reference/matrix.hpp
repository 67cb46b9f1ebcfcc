// Dense f64 matrices and their products, for models that work tile by tile. Eigen stays behind this header.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ulpgate {

// Row-major.
class Matrix {
 public:
  Matrix() = default;
  Matrix(int64_t rows, int64_t columns) { resize(rows, columns); }  // zero-filled

  // The contents are then arbitrary.
  void resize(int64_t rows, int64_t columns) {
    rows_ = rows;
    columns_ = columns;
    items_.resize(rows * columns);
  }

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  std::span<double> row(int64_t index) { return items().subspan(index * columns_, columns_); }
  std::span<const double> row(int64_t index) const { return items().subspan(index * columns_, columns_); }
  std::span<double> items() { return items_; }
  std::span<const double> items() const { return items_; }

 private:
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  std::vector<double> items_;
};

// total += a * b
void add_product(Matrix& total, const Matrix& a, const Matrix& b);

// Columns [first_column, first_column + b.rows()) of total += a * b^T
void add_transposed_product(Matrix& total, int64_t first_column, const Matrix& a, const Matrix& b);

}  // namespace ulpgate
