// Where a case's buffers lie, with guards around each; and what goes into that memory before a call and is read
// from it after. Everything that is not an input's own data holds poison.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "reference/contract.hpp"
#include "verify/judge/judgement.hpp"
#include "verify/worker/protocol.hpp"

namespace ulpgate {

// NaN shows stray reads; the other pattern shows what NaN hides, such as a max that ignores it. No check
// uses kNone, which leaves zeros, as a plain test's fresh memory has them.
enum class Poison : uint8_t { kNan, kFinite, kNone };

enum class Allocation : uint8_t {
  kGuarded,  // one arena, with guards between the buffers
  kExact,    // one allocation for each buffer and no guards, so that a sanitizer sees the edges
};

struct Inspection {
  std::optional<Failure> failure;  // a guard or an input was written
  Tensors outputs;
};

class MemoryPlan {
 public:
  struct Options {
    uint64_t workspace_bytes = 0;
    uint64_t prepared_bytes = 0;
    uint64_t state_bytes = 0;
    bool zero_padding = false;
    Allocation allocation = Allocation::kGuarded;
    size_t copies = 1;
  };

  MemoryPlan(const TensorSpecs& specs, const Options& options);

  // The tensors that a kernel is given, in order.
  static std::vector<protocol::TensorInfo> describe(const TensorSpecs& specs);
  // Device bytes from the first row to the last. A double, so that it can be checked before it overflows.
  static double span_bytes(const TensorSpecs& specs);

  const protocol::Placement& placement() const { return placement_; }
  uint64_t state_bytes() const { return options_.state_bytes; }

  // Once, before the first call. stage() leaves the state as the last call did.
  void clear_state(std::span<uint8_t> image) const;
  void stage(std::span<uint8_t> image, size_t copy, const Tensors& inputs, Poison poison) const;
  Inspection inspect(std::span<const uint8_t> image, size_t copy, const Tensors& inputs, Poison poison) const;
  // For outputs that failed: a sentence if their wrong elements still hold the poison, else nothing.
  std::string find_unwritten(const Expectations& expected, const Tensors& outputs, Poison poison) const;
  // The inputs with poison in their padding, as the kernel saw them.
  Tensors as_staged(const Tensors& inputs, Poison poison) const;

 private:
  // `rows` runs of `row_bytes`. A wide gap between rows is cut down to two guards in the image.
  struct Buffer {
    TensorSpec spec;
    uint64_t rows = 0;
    uint64_t row_bytes = 0;
    uint64_t device_stride = 0;
    uint64_t image_stride = 0;
    uint64_t image_begin = 0;  // of its leading guard, within one copy
    uint64_t image_end = 0;
    uint8_t finite_poison = 0;

    uint8_t poison_byte(Poison poison) const;
  };

  void add_buffer(const TensorSpec& spec);
  void place(const Buffer& buffer, size_t copy);
  uint64_t row_offset(const Buffer& buffer, size_t copy, uint64_t row) const;
  // `spare` holds the result where that is a changed copy.
  const Tensor& staged_input(const Buffer& buffer, const Tensors& inputs, Poison poison, Tensor& spare) const;
  // Overwrites the items of a staged input that belong to nothing, such as the unused slots of a cache.
  void poison_junk(const Buffer& buffer, const Tensors& inputs, Poison poison, std::span<uint8_t> staged) const;
  std::optional<Failure> check_input(const Buffer& buffer, std::span<const uint8_t> image, size_t copy,
                                     const Tensors& inputs, Poison poison) const;
  uint8_t padding_byte(const Buffer& buffer, Poison poison) const;
  std::optional<Failure> check_guards(const Buffer& buffer, std::span<const uint8_t> image, size_t copy,
                                      Poison poison) const;

  Options options_;
  uint64_t guard_bytes_;
  uint64_t copy_bytes_ = 0;  // in the image
  std::vector<Buffer> buffers_;
  protocol::Placement placement_;
};

}  // namespace ulpgate
