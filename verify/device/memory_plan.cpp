#include "verify/device/memory_plan.hpp"

#include <fmt/core.h>
#include <ulpgate/kernel.h>

#include <algorithm>
#include <atomic>
#include <cstring>

namespace ulpgate {
namespace {

using Role = TensorSpec::Role;

static_assert(static_cast<int>(Format::kBytes) == ULPGATE_BYTES && static_cast<int>(Format::kE8m0) == ULPGATE_E8M0);

constexpr uint64_t kGuardBytes = 4096;
constexpr uint64_t kAlignment = 256;

bool is_given(const TensorSpec& spec) { return spec.role != Role::kOtherOutput; }
bool is_strided(const TensorSpec& spec) { return spec.row_gap > 0 && spec.shape.size() == 2; }

double leading_gap_bytes(TensorSpec spec) {
  spec.shape[0] = spec.leading_gap;
  return spec.bytes();
}

// Workspace: the kernel may write it, and nobody reads it.
TensorSpec scratch(std::string name, uint64_t bytes) {
  return {std::move(name), Role::kOtherOutput, Format::kBytes, {static_cast<int64_t>(bytes)}};
}

bool is_filled_with(std::span<const uint8_t> bytes, uint8_t value) {
  return bytes.empty() || (bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

// One thread cannot move a cache of gigabytes as fast as the memory can.
constexpr int64_t kBytesForThread = 4 << 20;

void copy_in_parts(std::span<const uint8_t> from, std::span<uint8_t> to) {
  parallel_for(std::ssize(from), kBytesForThread,
               [&](int64_t begin, int64_t end) { std::memcpy(&to[begin], &from[begin], end - begin); });
}

bool are_equal(std::span<const uint8_t> one, std::span<const uint8_t> other) {
  std::atomic<bool> differs = false;
  parallel_for(std::ssize(one), kBytesForThread, [&](int64_t begin, int64_t end) {
    if (std::memcmp(&one[begin], &other[begin], end - begin) != 0) differs = true;
  });
  return !differs;
}

}  // namespace

uint8_t MemoryPlan::Buffer::poison_byte(Poison poison) const {
  if (poison != Poison::kNan) return poison == Poison::kFinite ? finite_poison : 0;
  const formats::ElementFormat* element = info(spec.format).element;
  return element != nullptr && element->specials == formats::Specials::kUnsignedZero ? 0x80 : 0xFF;
}

MemoryPlan::MemoryPlan(const TensorSpecs& specs, const Options& options)
    : options_(options), guard_bytes_(options.allocation == Allocation::kGuarded ? kGuardBytes : 0) {
  for (const TensorSpec& spec : specs) {
    if (is_given(spec)) add_buffer(spec);
  }
  add_buffer(scratch("the workspace", options.workspace_bytes));
  add_buffer(scratch("the prepared weights", options.prepared_bytes));
  add_buffer(scratch("the state", options.state_bytes));
  placement_.image_bytes = copy_bytes_ * options.copies;
  placement_.copies.resize(options.copies);
  for (size_t copy = 0; copy < options.copies; ++copy) {
    for (const Buffer& buffer : buffers_) place(buffer, copy);
  }
}

void MemoryPlan::add_buffer(const TensorSpec& spec) {
  Buffer buffer{.spec = spec, .rows = 1, .row_bytes = static_cast<uint64_t>(spec.bytes())};
  uint64_t gap = 0;
  if (is_strided(spec) && buffer.row_bytes > 0) {
    buffer.rows = spec.shape[0];
    buffer.row_bytes /= buffer.rows;
    gap = spec.row_gap * info(spec.format).item_bytes;
  }
  buffer.device_stride = buffer.row_bytes + gap;
  buffer.image_stride = buffer.row_bytes + std::min(gap, 2 * kGuardBytes);
  buffer.image_begin = copy_bytes_;
  copy_bytes_ += (buffer.rows - 1) * buffer.image_stride + buffer.row_bytes + 2 * guard_bytes_;
  if (guard_bytes_ > 0) copy_bytes_ = formats::round_up(static_cast<int64_t>(copy_bytes_), kAlignment);
  buffer.image_end = copy_bytes_;
  // Large and finite in every format; and one for each buffer, so that a copy from guard to guard shows.
  buffer.finite_poison =
      static_cast<uint8_t>(spec.format == Format::kE4m3fn ? 0x77 + buffers_.size() % 8 : 0x5A + buffers_.size() % 16);
  buffers_.push_back(buffer);
}

void MemoryPlan::place(const Buffer& buffer, size_t copy) {
  if (options_.allocation == Allocation::kExact || placement_.allocations.empty()) placement_.allocations.push_back(0);
  const size_t allocation = placement_.allocations.size() - 1;
  uint64_t& used = placement_.allocations.back();
  used = formats::round_up(static_cast<int64_t>(used), kAlignment);
  placement_.copies[copy].push_back({allocation, used + guard_bytes_});
  used += static_cast<uint64_t>(leading_gap_bytes(buffer.spec));

  // Image bytes [from, to) follow on the device from `used`.
  const auto append = [&](uint64_t from, uint64_t to) {
    std::vector<protocol::Extent>& extents = placement_.extents;
    protocol::Extent* last = extents.empty() ? nullptr : &extents.back();
    if (last != nullptr && last->copy == copy && last->address.allocation == allocation &&
        last->address.offset + last->bytes == used) {
      last->bytes += to - from;
    } else if (to > from) {
      extents.push_back({from, {allocation, used}, to - from, copy});
    }
    used += to - from;
  };
  uint64_t from = copy * copy_bytes_ + buffer.image_begin;
  for (uint64_t row = 1; row < buffer.rows && buffer.device_stride > buffer.image_stride; ++row) {
    const uint64_t cut = row_offset(buffer, copy, row) - kGuardBytes;
    append(from, cut);
    used += buffer.device_stride - buffer.image_stride;
    from = cut;
  }
  append(from, copy * copy_bytes_ + buffer.image_end);
}

uint64_t MemoryPlan::row_offset(const Buffer& buffer, size_t copy, uint64_t row) const {
  return copy * copy_bytes_ + buffer.image_begin + guard_bytes_ + row * buffer.image_stride;
}

std::vector<protocol::TensorInfo> MemoryPlan::describe(const TensorSpecs& specs) {
  std::vector<protocol::TensorInfo> tensors;
  for (const TensorSpec& spec : specs) {
    if (!is_given(spec)) continue;
    Shape strides(spec.shape.size(), 1);
    for (size_t axis = strides.size() - 1; axis-- > 0;) strides[axis] = strides[axis + 1] * spec.shape[axis + 1];
    if (is_strided(spec)) strides[0] += spec.row_gap;
    tensors.push_back({spec.name, static_cast<int32_t>(spec.format), spec.shape, strides, spec.role == Role::kWeight,
                       spec.role == Role::kOutput});
    tensors.back().shape[0] += spec.leading_gap;
  }
  return tensors;
}

double MemoryPlan::span_bytes(const TensorSpecs& specs) {
  double bytes = 0;
  for (const TensorSpec& spec : specs) {
    if (!is_given(spec)) continue;
    bytes += spec.bytes() + leading_gap_bytes(spec);
    if (is_strided(spec) && spec.bytes() > 0)
      bytes += item_count({spec.shape[0] - 1, spec.row_gap, info(spec.format).item_bytes});
  }
  return bytes;
}

const Tensor& MemoryPlan::staged_input(const Buffer& buffer, const Tensors& inputs, Poison poison,
                                       Tensor& spare) const {
  const Tensor& input = inputs.at(buffer.spec.name);
  if (!buffer.spec.padded && buffer.spec.index_shift == 0) return input;
  spare = input;
  if (buffer.spec.padded) fill_padding(*buffer.spec.padded, spare.bytes(), padding_byte(buffer, poison));
  for (int64_t i = 0; buffer.spec.index_shift != 0 && i < spare.size(); ++i)
    spare.set_integer(i, spare.integer(i) + buffer.spec.index_shift);
  return spare;
}

uint8_t MemoryPlan::padding_byte(const Buffer& buffer, Poison poison) const {
  return options_.zero_padding ? 0 : buffer.poison_byte(poison);
}

void MemoryPlan::poison_junk(const Buffer& buffer, const Tensors& inputs, Poison poison,
                             std::span<uint8_t> staged) const {
  for (const ItemRange& bytes : junk_bytes(buffer.spec, inputs)) {
    std::ranges::fill(staged.subspan(bytes.begin, bytes.end - bytes.begin), padding_byte(buffer, poison));
  }
}

Tensors MemoryPlan::as_staged(const Tensors& inputs, Poison poison) const {
  Tensors staged;
  for (const Buffer& buffer : buffers_) {
    Tensor spare;
    if (!buffer.spec.is_input()) continue;
    Tensor& input = staged[buffer.spec.name] =
        buffer.spec.padded ? staged_input(buffer, inputs, poison, spare) : inputs.at(buffer.spec.name);
    poison_junk(buffer, inputs, poison, input.bytes());
  }
  return staged;
}

void MemoryPlan::clear_state(std::span<uint8_t> image) const {
  for (size_t copy = 0; copy < options_.copies; ++copy) {
    std::ranges::fill(image.subspan(row_offset(buffers_.back(), copy, 0), options_.state_bytes), 0);
  }
}

void MemoryPlan::stage(std::span<uint8_t> image, size_t copy, const Tensors& inputs, Poison poison) const {
  for (const Buffer& buffer : buffers_) {
    const std::span<uint8_t> whole =
        image.subspan(copy * copy_bytes_ + buffer.image_begin, buffer.image_end - buffer.image_begin);
    const bool is_kept = &buffer == &buffers_.back() || (buffer.spec.is_input() && buffer.rows == 1);
    std::ranges::fill(whole.first(guard_bytes_), buffer.poison_byte(poison));
    std::ranges::fill(whole.subspan(guard_bytes_ + (is_kept ? buffer.row_bytes : 0)), buffer.poison_byte(poison));
    if (!buffer.spec.is_input()) continue;
    Tensor spare;
    const std::span<const uint8_t> bytes = staged_input(buffer, inputs, poison, spare).bytes();
    for (uint64_t row = 0; row < buffer.rows; ++row) {
      copy_in_parts(bytes.subspan(row * buffer.row_bytes, buffer.row_bytes),
                    image.subspan(row_offset(buffer, copy, row)));
    }
    poison_junk(buffer, inputs, poison, whole.subspan(guard_bytes_));
  }
}

std::optional<Failure> MemoryPlan::check_guards(const Buffer& buffer, std::span<const uint8_t> image, size_t copy,
                                                Poison poison) const {
  const uint8_t value = buffer.poison_byte(poison);
  const std::string& name = buffer.spec.name;
  // Guard number `row` lies before that row.
  for (uint64_t row = 0; row <= buffer.rows; ++row) {
    const uint64_t begin =
        row == 0 ? copy * copy_bytes_ + buffer.image_begin : row_offset(buffer, copy, row - 1) + buffer.row_bytes;
    const uint64_t end = row == buffer.rows ? copy * copy_bytes_ + buffer.image_end : row_offset(buffer, copy, row);
    const std::span<const uint8_t> guard = image.subspan(begin, end - begin);
    if (is_filled_with(guard, value)) continue;
    const auto changed = [&](uint8_t byte) { return byte != value; };
    const int64_t first = std::ranges::find_if(guard, changed) - guard.begin();
    std::string where = fmt::format("in the gap after row {} of {}", row - 1, name);
    if (row == 0) where = fmt::format("before {}, from offset -{}", name, std::ssize(guard) - first);
    if (row == buffer.rows) where = fmt::format("past the end of {}, from offset +{}", name, first);
    const int64_t count = std::ranges::count_if(guard, changed);
    return Failure{FailureKind::kGuard,
                   fmt::format("{} {} written {}", count, count == 1 ? "byte was" : "bytes were", where)};
  }
  return std::nullopt;
}

std::optional<Failure> MemoryPlan::check_input(const Buffer& buffer, std::span<const uint8_t> image, size_t copy,
                                               const Tensors& inputs, Poison poison) const {
  Tensor spare;
  const Tensor& input = staged_input(buffer, inputs, poison, spare);
  const auto changed_at = [&](int64_t byte) {
    const std::string item = element_name(buffer.spec.name, input.shape(), byte / info(input.format()).item_bytes);
    return Failure{FailureKind::kInputChanged, "an input was changed, first at " + item};
  };
  const auto row_bytes = static_cast<int64_t>(buffer.row_bytes);
  std::vector<ItemRange> junk = junk_bytes(buffer.spec, inputs);  // only a tensor without gaps has any
  junk.push_back({row_bytes, row_bytes});
  const uint8_t filler = padding_byte(buffer, poison);
  for (uint64_t row = 0; row < buffer.rows; ++row) {
    const std::span<const uint8_t> after = image.subspan(row_offset(buffer, copy, row), row_bytes);
    int64_t begin = 0;
    for (const ItemRange& range : junk) {
      const auto before = input.bytes().subspan(row * row_bytes + begin, range.begin - begin);
      if (const auto same = after.subspan(begin, before.size()); !are_equal(before, same)) {
        return changed_at(std::ranges::mismatch(before, same).in1 - input.bytes().begin());
      }
      if (const auto filled = after.subspan(range.begin, range.end - range.begin); !is_filled_with(filled, filler)) {
        return changed_at(std::ranges::find_if(filled, [&](uint8_t byte) { return byte != filler; }) - after.begin());
      }
      begin = range.end;
    }
  }
  return std::nullopt;
}

Inspection MemoryPlan::inspect(std::span<const uint8_t> image, size_t copy, const Tensors& inputs,
                               Poison poison) const {
  Inspection inspection;
  for (const Buffer& buffer : buffers_) {
    inspection.failure = check_guards(buffer, image, copy, poison);
    if (inspection.failure) break;
    const auto row_of = [&](uint64_t row) { return image.subspan(row_offset(buffer, copy, row), buffer.row_bytes); };
    if (buffer.spec.role == Role::kOutput) {
      Tensor& output = inspection.outputs[buffer.spec.name] = buffer.spec.zeros();
      for (uint64_t row = 0; row < buffer.rows; ++row) {
        std::ranges::copy(row_of(row), output.bytes().subspan(row * buffer.row_bytes).begin());
      }
    }
    if (buffer.spec.is_input()) inspection.failure = check_input(buffer, image, copy, inputs, poison);
    if (inspection.failure) break;
  }
  return inspection;
}

std::string MemoryPlan::find_unwritten(const Expectations& expected, const Tensors& outputs, Poison poison) const {
  for (const Buffer& buffer : buffers_) {
    if (buffer.spec.role != Role::kOutput) continue;
    const Tensor& output = outputs.at(buffer.spec.name);
    const Tensor nominal = expected.at(buffer.spec.name).nominal();
    const uint32_t item = 0x01010101U * buffer.poison_byte(poison) >> (32 - 8 * info(output.format()).item_bytes);
    int64_t wrong = 0;
    int64_t poisoned = 0;
    for (int64_t i = 0; i < output.size(); ++i) {
      if (output.code(i) == nominal.code(i) || expected.at(buffer.spec.name).is_unspecified(i)) continue;
      ++wrong;
      poisoned += output.code(i) == item ? 1 : 0;
    }
    // A one-byte item equals the poison now and then by chance.
    if (poisoned > (info(output.format()).item_bytes == 1 ? wrong / 2 : 0)) {
      const bool is_usual_value = output.format() == Format::kI32 && item == ~0U;
      return fmt::format("{} elements of {} still hold the poison: they were never written{}", poisoned,
                         buffer.spec.name, is_usual_value ? ", or were set to -1" : "");
    }
  }
  return {};
}

}  // namespace ulpgate
