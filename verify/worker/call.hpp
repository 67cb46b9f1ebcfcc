// Builds the ulpgate_call that a kernel sees.
#pragma once

#include <ulpgate/kernel.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "verify/worker/protocol.hpp"

namespace ulpgate {

// Points into `problem`, which must outlive it.
class Call {
 public:
  // `buffers` holds the tensors, the workspace, the prepared weights and the state. It is empty for plan.
  Call(const protocol::Problem& problem, const std::vector<void*>& buffers, void* stream) {
    for (const auto& [name, text] : problem.params) {
      params_.push_back(
          {name.c_str(), text.c_str(), std::strtoll(text.c_str(), nullptr, 10), std::strtod(text.c_str(), nullptr)});
    }
    const auto buffer = [&](size_t index) { return buffers.empty() ? nullptr : buffers.at(index); };
    for (const protocol::TensorInfo& info : problem.tensors) {
      ulpgate_tensor tensor{
          info.name.c_str(), buffer(tensors_.size()), info.format, static_cast<int32_t>(info.shape.size()), {}, {}};
      std::ranges::copy(info.shape, tensor.shape);
      std::ranges::copy(info.strides, tensor.strides);
      tensors_.push_back(tensor);
    }
    call_ = {params_.data(),
             params_.size(),
             tensors_.data(),
             tensors_.size(),
             problem.config,
             buffer(tensors_.size()),
             buffer(tensors_.size() + 1),
             stream,
             buffer(tensors_.size() + 2)};
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  const ulpgate_call* get() const { return &call_; }

 private:
  std::vector<ulpgate_param> params_;
  std::vector<ulpgate_tensor> tensors_;
  ulpgate_call call_{};
};

}  // namespace ulpgate
