// Dense f64 matrices and their products, for models that work tile by tile. Eigen stays behind this header.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>

namespace ulpgate {

// Row-major.
class Matrix {
 public:
  Matrix() = default;
  // Zero-filled.
  Matrix(int64_t rows, int64_t columns) {
    resize(rows, columns);
    std::ranges::fill(items(), 0.0);
  }

  // The contents are then arbitrary.
  void resize(int64_t rows, int64_t columns) {
    if (items_ == nullptr || rows * columns > capacity_) {
      items_ = std::make_unique_for_overwrite<Items>(rows * columns);
      capacity_ = rows * columns;
    }
    rows_ = rows;
    columns_ = columns;
  }

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  std::span<double> row(int64_t index) { return items().subspan(index * columns_, columns_); }
  std::span<const double> row(int64_t index) const { return items().subspan(index * columns_, columns_); }
  std::span<double> items() { return {items_.get(), static_cast<size_t>(rows_ * columns_)}; }
  std::span<const double> items() const { return {items_.get(), static_cast<size_t>(rows_ * columns_)}; }

 private:
  using Items = double[];  // a vector would clear them

  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t capacity_ = 0;
  std::unique_ptr<Items> items_;
};

// total += a * b
void add_product(Matrix& total, const Matrix& a, const Matrix& b);

// Columns [first_column, first_column + b.rows()) of total += a * b^T
void add_transposed_product(Matrix& total, int64_t first_column, const Matrix& a, const Matrix& b);

}  // namespace ulpgate
