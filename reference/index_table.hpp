// Checks on the i32 tensors that say where other data lies. Each throws InputError with the name and the position.
#pragma once

#include <string>

#include "reference/tensor.hpp"

namespace ulpgate {

// An input that is an i32 tensor, whatever its shape.
class IndexTable {
 public:
  IndexTable(const Tensors& inputs, std::string name);

  int64_t size() const { return tensor_->size(); }
  int64_t operator[](int64_t index) const { return tensor_->integer(index); }

  [[noreturn]] void refuse(int64_t index, const std::string& reason) const;
  // The entry, which must lie from `least` to `most`. `range` says what those stand for.
  int64_t within(int64_t index, int64_t least, int64_t most, const char* range) const;
  // It must start at 0, never fall, and stay within `most`.
  void require_offsets(int64_t most, const char* range) const;

 private:
  const Tensor* tensor_;
  std::string name_;
};

// An input with exactly this many axes.
const Tensor& required_input(const Tensors& inputs, const std::string& name, size_t rank);

}  // namespace ulpgate
