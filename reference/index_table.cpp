#include "reference/index_table.hpp"

#include "reference/contract.hpp"
#include "reference/error.hpp"
#include "reference/text.hpp"

namespace ulpgate {

IndexTable::IndexTable(const Tensors& inputs, std::string name)
    : tensor_(&required_input(inputs, name)), name_(std::move(name)) {
  if (tensor_->format() != Format::kI32) {
    throw InputError("the tensor " + quote(name_) + " is " + std::string(info(tensor_->format()).dtype) +
                     ", but it must be I32");
  }
}

void IndexTable::refuse(int64_t index, const std::string& reason) const {
  throw InputError(element_name(name_, tensor_->shape(), index) + " is " + std::to_string((*this)[index]) + ", " +
                   reason);
}

int64_t IndexTable::within(int64_t index, int64_t least, int64_t most, const char* range) const {
  const int64_t entry = (*this)[index];
  if (entry < least || entry > most) {
    const std::string limits = least > most ? "none" : std::to_string(least) + " to " + std::to_string(most);
    refuse(index, std::string("outside ") + range + " (" + limits + ")");
  }
  return entry;
}

void IndexTable::require_offsets(int64_t most, const char* range) const {
  if (size() == 0) throw InputError("the tensor " + quote(name_) + " is empty, but it must start with a 0");
  if ((*this)[0] != 0) refuse(0, "but it must be 0");
  for (int64_t i = 1; i < size(); ++i) {
    if ((*this)[i] < (*this)[i - 1]) refuse(i, "less than the " + std::to_string((*this)[i - 1]) + " before it");
    within(i, 0, most, range);
  }
}

const Tensor& required_input(const Tensors& inputs, const std::string& name, size_t rank) {
  const Tensor& tensor = required_input(inputs, name);
  if (tensor.shape().size() != rank) {
    throw InputError("the tensor " + quote(name) + " has the shape " + to_string(tensor.shape()) + ", but it needs " +
                     std::to_string(rank) + " axes");
  }
  return tensor;
}

}  // namespace ulpgate
