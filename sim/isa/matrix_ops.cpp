// Matrix instructions: where A, B, C, D and the scales lie in the registers. They ignore exec.
//
// With m rows, lane l holds row l % m of A or that column of B, and the k values of group l / m.
#include "sim/isa/lanes.hpp"
#include "sim/isa/matrix_sums.hpp"
#include "sim/machine/wave.hpp"

namespace ulpgate::sim {
namespace {

// The first five are the codes of cbsz and blgp.
enum Element : uint8_t { kFp8, kBf8, kFp6, kBf6, kFp4, kHalf, kBf16, kFloat, kInt8 };

// An opcode's variant.
struct Shape {
  uint8_t rows, depth;
  Element a, b;
};

// [item][lane]
using Items = std::array<std::array<float, kLanes>, 32>;

template <int kBits, class Decode>
void unpack(const u32* registers, int count, Items& items, Decode decode) {
  for (int item = 0; item < count; ++item) {
    const int shift = item * kBits % 32;
    const u32* low = registers + item * kBits / 32 * kLanes;
    if (kBits == 6 && shift + kBits > 32) {
      for (int lane = 0; lane < kLanes; ++lane) {
        items[item][lane] = decode(low[lane] >> shift | low[kLanes + lane] << (32 - shift));
      }
    } else {
      for (int lane = 0; lane < kLanes; ++lane) items[item][lane] = decode(low[lane] >> shift);
    }
  }
}

template <const ElementFormat& kFormat>
void unpack_format(const u32* registers, int count, Items& items) {
  unpack<kFormat.bits()>(registers, count, items, [](u32 code) { return widen<kFormat>(code); });
}
void unpack_bf16(const u32* registers, int count, Items& items) {
  unpack<16>(registers, count, items, [](u32 code) { return bf16_value(code); });
}
void unpack_f32(const u32* registers, int count, Items& items) {
  unpack<32>(registers, count, items, [](u32 code) { return float_of(code); });
}
void unpack_int8(const u32* registers, int count, Items& items) {
  unpack<8>(registers, count, items, [](u32 code) -> float { return static_cast<i32>(code << 24) >> 24; });
}

struct ElementKind {
  void (*unpack)(const u32* registers, int count, Items& items);
  int bits;
  int min_exponent;
};

template <const ElementFormat& kFormat>
constexpr ElementKind kKindOf{unpack_format<kFormat>, kFormat.bits(), kFormat.min_exponent()};

constexpr std::array<ElementKind, 9> kElements{{kKindOf<formats::kE4m3fn>,
                                                kKindOf<formats::kE5m2>,
                                                kKindOf<formats::kE2m3>,
                                                kKindOf<formats::kE3m2>,
                                                kKindOf<formats::kE2m1>,
                                                kKindOf<kF16Format>,
                                                {unpack_bf16, 16, -126},
                                                {unpack_f32, 32, -126},
                                                {unpack_int8, 8, 0}}};

int items_per_lane(const Shape& shape) { return shape.depth * shape.rows / kLanes; }

Shape shape_of(const Instruction& in) {
  auto shape = std::bit_cast<Shape>(in.opcode->variant);
  if ((in.opcode->accepts & kFormats) == 0) return shape;
  return {shape.rows, shape.depth, Element{in.formats[0]}, Element{in.formats[1]}};
}

// The scale of block q is one byte of lane row + m·q.
void read_scales(Wave& wave, const Instruction& in, const Shape& shape, int side, Factor& factor) {
  if (in.source_count() < 5) {
    for (int block = 0; block * kScaleBlock < shape.depth; ++block) factor.scales[block].fill(1);
    return;
  }
  WideLanes spare;
  const u32* scales = read_lanes(wave, in, in.source(3 + side), Type::kBits32, spare);
  const int shift = 8 * ((in.op_sel >> side & 1) + 2 * (in.op_sel_hi >> side & 1));
  for (int block = 0; block * kScaleBlock < shape.depth; ++block) {
    for (int row = 0; row < shape.rows; ++row) {
      const int code = static_cast<int>(scales[block * shape.rows + row] >> shift & 0xFF);
      factor.scales[block][row] =
          code == 0xFF ? std::numeric_limits<double>::quiet_NaN() : formats::power_of_two(code - 127);
    }
  }
}

void read_factor(Wave& wave, const Instruction& in, const Shape& shape, int side, Items& items, Factor& factor) {
  const ElementKind& kind = kElements[side == 0 ? shape.a : shape.b];
  const int count = items_per_lane(shape), groups = kLanes / shape.rows;
  kind.unpack(wave.registers.vector(in.source(side).reg), count, items);
  // A lane's k values are adjacent, except that 32 bytes are two runs of 16.
  const int run = kind.bits == 8 ? std::min(count, 16) : count;
  const float** at_k = factor.at_k.data();
  for (int first = 0; first < count; first += run) {
    for (int group = 0; group < groups; ++group) {
      for (int item = first; item < first + run; ++item) *at_k++ = &items[item][group * shape.rows];
    }
  }
  factor.bits = kind.bits;
  factor.least_normal = formats::power_of_two(kind.min_exponent);
  read_scales(wave, in, shape, side, factor);
}

// Visits each row of C or D: its register, its first lane, and its first element in Sums.
template <class Visit>
void for_each_result_row(const Shape& shape, Visit visit) {
  const int groups = kLanes / shape.rows;
  for (int reg = 0; reg < shape.rows / groups; ++reg) {
    for (int group = 0; group < groups; ++group) {
      visit(reg, group * shape.rows, (reg / 4 * 4 * groups + 4 * group + reg % 4) * shape.rows);
    }
  }
}

void run_matrix(Wave& wave, const Instruction& in) {
  const Shape shape = shape_of(in);
  const bool is_integer = shape.a == kInt8;
  const int rows = shape.rows;
  alignas(32) std::array<Items, 2> items;
  Product product;
  product.rows = rows;
  product.depth = shape.depth;
  read_factor(wave, in, shape, 0, items[0], product.a);
  read_factor(wave, in, shape, 1, items[1], product.b);

  Sums sums;
  WideLanes spare;
  const Operand& c = in.source(2);
  const u32* addends = read_lanes(wave, in, c, Type::kBits32, spare);
  for_each_result_row(shape, [&](int reg, int lane, int first) {
    const u32* row = addends + (c.is_vector() ? reg * kLanes : 0) + lane;
    if (is_integer) {
      for (int j = 0; j < rows; ++j) sums[first + j] = static_cast<i32>(row[j]);
    } else {
      for (int j = 0; j < rows; ++j) sums[first + j] = float_of(row[j]);
    }
  });

  if (!wave.has_harsh_sums || shape.a >= kFloat) {
    add_exactly(product, sums);
  } else {
    product.a.bits == 16 ? add_in_steps_of_8(product, sums) : add_cut_to_13_bits(product, sums);
  }

  for_each_result_row(shape, [&](int reg, int lane, int first) {
    u32* row = wave.registers.vector(in.operands[0].reg + reg) + lane;
    if (is_integer) {
      for (int j = 0; j < rows; ++j) row[j] = static_cast<i64>(sums[first + j]);
    } else {
      for (int j = 0; j < rows; ++j) row[j] = bits_of(static_cast<float>(sums[first + j]));
    }
  });
}

bool bind_matrix(Instruction& in) {
  if (in.formats[0] > kFp4 || in.formats[1] > kFp4) return false;
  const Shape shape = shape_of(in);
  const auto holds = [&](const Operand& source, Element element) {
    return source.is_vector() && source.count * 32 >= items_per_lane(shape) * kElements[element].bits;
  };
  return holds(in.source(0), shape.a) && holds(in.source(1), shape.b);
}

// The 16x16 opcode of this depth, and the 32x32 one of half of it.
void add_pair(std::string_view stem, int depth, std::string_view suffix, Element a, Element b, uint16_t accepts = 0) {
  for (const int rows : {16, 32}) {
    const Shape shape{static_cast<uint8_t>(rows), static_cast<uint8_t>(depth * 16 / rows), a, b};
    add_opcode(join({stem, rows == 16 ? "_16x16x" : "_32x32x", std::to_string(shape.depth), suffix}),
               {.run = run_matrix,
                .unit = Unit::kMatrix,
                .accepts = accepts,
                .variant = std::bit_cast<u32>(shape),
                .bind = bind_matrix});
  }
}

}  // namespace

void add_matrix_opcodes() {
  add_pair("v_mfma_scale_f32", 128, "_f8f6f4", kFp8, kFp8, kFormats | kOpSel);
  add_pair("v_mfma_f32", 128, "_f8f6f4", kFp8, kFp8, kFormats);
  add_pair("v_mfma_f32", 32, "_fp8_fp8", kFp8, kFp8);
  add_pair("v_mfma_f32", 32, "_fp8_bf8", kFp8, kBf8);
  add_pair("v_mfma_f32", 32, "_bf8_fp8", kBf8, kFp8);
  add_pair("v_mfma_f32", 32, "_bf8_bf8", kBf8, kBf8);
  add_pair("v_mfma_f32", 4, "_f32", kFloat, kFloat);
  for (const int depth : {16, 32}) {
    add_pair("v_mfma_f32", depth, "_f16", kHalf, kHalf);
    add_pair("v_mfma_f32", depth, "_bf16", kBf16, kBf16);
    add_pair("v_mfma_i32", 2 * depth, "_i8", kInt8, kInt8);
  }
}

}  // namespace ulpgate::sim
