// Opcodes on two values at once, which run another opcode's loop twice, and the mixed-precision multiply-add.
#include "sim/isa/lanes.hpp"
#include "sim/machine/wave.hpp"

namespace ulpgate::sim {
namespace {

// The low or high value of a source: a half of its dword, or for 32-bit types a register of its pair.
Operand part_of(Operand source, Type type, bool is_high) {
  if (type == Type::kF16 || type == Type::kBits16) {
    source.shift = is_high ? 16 : 0;
    source.bits = 16;
  } else if (source.is_register()) {
    source.reg += is_high && source.count > 1 ? 1 : 0;
    source.count = 1;
  }
  return source;
}

void run_packed(Wave& wave, const Instruction& in) {
  const Opcode& opcode = *in.opcode;
  WideLanes results;
  for (int half = 0; half < 2; ++half) {
    std::array<WideLanes, 3> spare;
    std::array<const u32*, 4> sources{};
    for (int i = 0; i < in.source_count(); ++i) {
      Operand part = part_of(in.source(i), opcode.sources[i], ((half == 0 ? in.op_sel : in.op_sel_hi) >> i & 1) != 0);
      part.negated = ((half == 0 ? in.neg_lo : in.neg_hi) >> i & 1) != 0;
      sources[i] = read_lanes(wave, in, part, opcode.sources[i], spare[i]);
    }
    opcode.loop(&results[half * kLanes], sources.data(), {wave.mode, 0, 0});
    finish_lanes(wave, in, opcode.result, &results[half * kLanes]);
  }
  if (opcode.result == Type::kF32) return write_result(wave, in, Type::kBits64, results.data());
  for (int lane = 0; lane < kLanes; ++lane) results[lane] |= results[kLanes + lane] << 16;
  write_result(wave, in, Type::kBits32, results.data());
}

// Source i gives result i, and op_sel alone picks its register.
void run_packed_move(Wave& wave, const Instruction& in) {
  WideLanes results, spare;
  for (int i = 0; i < 2; ++i) {
    const Operand part = part_of(in.source(i), Type::kBits32, (in.op_sel >> i & 1) != 0);
    std::memcpy(&results[i * kLanes], read_lanes(wave, in, part, Type::kBits32, spare), sizeof(Lanes));
  }
  write_result(wave, in, Type::kBits64, results.data());
}

// op_sel_hi says which sources are f16, and op_sel which half they are. The variant is the destination's half.
void run_mixed(Wave& wave, const Instruction& in) {
  std::array<WideLanes, 3> spare;
  std::array<const u32*, 3> sources{};
  for (int i = 0; i < 3; ++i) {
    const bool is_half = (in.op_sel_hi >> i & 1) != 0;
    const Operand source = is_half ? part_of(in.source(i), Type::kF16, (in.op_sel >> i & 1) != 0) : in.source(i);
    sources[i] = read_lanes(wave, in, source, is_half ? Type::kF16 : Type::kF32, spare[i]);
  }
  WideLanes results;
  for (u32 lane = 0; lane < kLanes; ++lane) {
    const auto value = [&](int i) { return load_lane<float>(sources[i], lane); };
    store_lane(results.data(), lane, __builtin_fmaf(value(0), value(1), value(2)));
  }
  finish_lanes(wave, in, in.opcode->result, results.data());
  write_result(wave, in, in.opcode->result, results.data());
}

bool bind_mixed(Instruction& in) {
  for (int i = 0; i < 3; ++i) {
    Operand& source = in.operands[1 + i];
    if (source.kind != Operand::Kind::kFloat) continue;
    const auto value = static_cast<float>(std::bit_cast<double>(source.value));
    source.value = (in.op_sel_hi >> i & 1) != 0 ? f16_bits(value) : bits_of(value);
    source.kind = Operand::Kind::kInteger;
  }
  if (in.opcode->result == Type::kF16) {
    in.operands[0].shift = 16 * in.opcode->variant;
    in.operands[0].bits = 16;
    in.operands[0].keeps_rest = true;
  }
  return true;
}

void add_packed(std::string_view stem) {
  Opcode& row = alias(join({"v_pk_", stem}), join({"v_", stem}), kPacked);
  row.run = run_packed;
  row.traits &= ~kKeepsHalf;
  row.accepts = (row.accepts & kClamp) | kOpSel | kPackedSigns;
}

}  // namespace

void add_packed_opcodes() {
  for (const char* stem :
       {"mad_i16",      "mad_u16",       "mul_lo_u16",    "add_i16",       "add_u16",       "sub_i16",
        "sub_u16",      "add_i16 clamp", "add_u16 clamp", "sub_i16 clamp", "sub_u16 clamp", "lshlrev_b16",
        "lshrrev_b16",  "ashrrev_i16",   "max_i16",       "min_i16",       "max_u16",       "min_u16",
        "fma_f16",      "fmac_f16",      "add_f16",       "mul_f16",       "min_f16",       "max_f16",
        "minimum3_f16", "maximum3_f16",  "fma_f32",       "mul_f32",       "add_f32"}) {
    add_packed(stem);
  }
  Opcode row{.run = run_packed_move, .unit = Unit::kVector, .traits = kReadsExec | kLaneLocal, .accepts = kOpSel};
  add_opcode("v_pk_mov_b32", row);

  row.run = run_mixed;
  row.bind = bind_mixed;
  row.accepts = kOpSel | kSigns | kClamp;
  add_opcode("v_fma_mix_f32", row).result = Type::kF32;
  row.result = Type::kF16;
  add_opcode("v_fma_mixlo_f16", row);
  add_opcode("v_fma_mixhi_f16", row).variant = 1;
}

}  // namespace ulpgate::sim
