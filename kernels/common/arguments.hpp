// Typed arguments for our kernels, on any target. docs/operators.md has the contracts.
// Strides count items and lie between rows; every other tensor is dense.
#pragma once

#include <cstdint>

namespace ulpgate::kernels {

template <class Integer>
constexpr Integer ceil_div(Integer a, Integer b) {
  return (a + b - 1) / b;
}

inline bool is_aligned(const void* pointer, uintptr_t bytes) {
  return reinterpret_cast<uintptr_t>(pointer) % bytes == 0;
}

enum class ScaleRule : uint8_t { kEven, kFloor, kRceil, kCeil, kNearest };
enum class Ties : uint8_t { kEven, kAway, kTowardZero };
enum class CodeFormat : uint8_t { kE2m1, kE2m3, kE3m2, kE4m3fn, kE4m3fnuz, kE5m2, kE5m2fnuz };
enum class GemmVariant : uint8_t { kPreshuffled, kA16wfp4, kA4w4, kA16w4 };

struct GemmArguments {
  GemmVariant variant = GemmVariant::kPreshuffled;
  ScaleRule rule = ScaleRule::kEven;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  const void* a = nullptr;  // bf16 [m, k]; for a4w4, fp4 pairs [m, k / 2]
  int64_t a_stride = 0;
  const void* a_scale = nullptr;  // a4w4 only
  const void* b = nullptr;
  const void* b_scale = nullptr;
  void* c = nullptr;
  int64_t c_stride = 0;
  bool c_is_f32 = false;
  // sm90 only, of the sizes that its config states.
  void* workspace = nullptr;
  void* state = nullptr;  // zero before the first call; each call leaves it so
};

// The stride of a single row means nothing, so it is taken as dense.
constexpr int64_t a_stride_bytes(const GemmArguments& arguments) {
  if (arguments.variant == GemmVariant::kA4w4) return arguments.m > 1 ? arguments.a_stride : arguments.k / 2;
  return 2 * (arguments.m > 1 ? arguments.a_stride : arguments.k);
}

// True for the rules that only add a carry to the block's maximum, and never saturate an element.
constexpr bool is_carry(ScaleRule rule) { return rule != ScaleRule::kFloor && rule != ScaleRule::kNearest; }

struct QuantArguments {
  CodeFormat format = CodeFormat::kE2m1;
  int64_t m = 0;
  int64_t k = 0;
  const void* x = nullptr;
  int64_t x_stride = 0;
  void* q = nullptr;
  void* scale = nullptr;
  // MX only.
  ScaleRule rule = ScaleRule::kEven;
  Ties ties = Ties::kEven;
  bool x_is_f32 = false;
  bool shuffles_scales = false;
  // Per tensor only.
  bool divides_in_f32 = false;
  void* workspace = nullptr;
};

struct ShuffleArguments {
  bool is_weights = false;  // weight_16x16, else scale_e8m0
  bool inverse = false;
  int64_t rows = 0;  // of the plain side, over all experts
  int64_t columns = 0;
  const void* x = nullptr;
  void* y = nullptr;
};

}  // namespace ulpgate::kernels
