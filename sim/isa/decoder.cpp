#include "sim/isa/decoder.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "sim/isa/floats.hpp"
#include "sim/isa/opcodes.hpp"

namespace ulpgate::sim {
namespace {

using Kind = Operand::Kind;
using Table = std::map<std::string, Opcode, std::less<>>;

// Never destroyed: a program may launch from its own destructors.
Table& rows() {
  static Table& table = *new Table;
  return table;
}

const Opcode* find_opcode(std::string_view name) {
  static const Table& table = []() -> const Table& {
    for (const auto add : {add_scalar_opcodes, add_control_opcodes, add_integer_opcodes, add_float_opcodes,
                           add_division_opcodes, add_compare_opcodes, add_conversion_opcodes, add_packed_opcodes,
                           add_cross_lane_opcodes, add_matrix_opcodes, add_lds_opcodes, add_memory_opcodes}) {
      add();
    }
    return rows();
  }();
  const auto found = table.find(name);
  return found == table.end() ? nullptr : &found->second;
}

std::string_view without_encoding(std::string_view name) {
  for (const std::string_view suffix : {"_e32", "_e64", "_sdwa", "_dpp"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  return name;
}

uint64_t constant_bits(const Operand& operand, Type type) {
  if (operand.kind == Kind::kLiteral && operand.value >> 32 == 0) {
    if (type == Type::kF64) return operand.value << 32;
    if (type == Type::kI64) return static_cast<int32_t>(operand.value);
  }
  if (operand.kind != Kind::kFloat || type >= Type::kBits64) return operand.value;
  const auto value = static_cast<float>(std::bit_cast<double>(operand.value));
  if (type == Type::kF16 || type == Type::kF16Pair) return f16_bits(value);
  return type == Type::kBf16Pair ? bits_of(value) >> 16 : bits_of(value);
}

// On a 16-bit opcode, op_sel picks the half of each source, and then of the destination.
void select_halves(Instruction& in) {
  for (int i = 0; i < in.source_count(); ++i) {
    if ((in.op_sel >> i & 1) == 0) continue;
    in.operands[in.opcode->dests + i].shift = 16;
    in.operands[in.opcode->dests + i].bits = 16;
  }
  if ((in.traits & kKeepsHalf) == 0) return;
  in.operands[0].shift = (in.op_sel >> in.source_count() & 1) * 16;
  in.operands[0].bits = 16;
  in.operands[0].keeps_rest = true;
}

void resolve_operands(Instruction& in, uint16_t modifiers) {
  const Opcode& opcode = *in.opcode;
  if ((in.traits & kAccumulates) != 0) in.operands.at(in.operand_count++) = in.operands[0];
  if (opcode.loop != nullptr && (in.traits & kPacked) == 0) select_halves(in);
  if (in.operands[0].keeps_rest && in.operands[0].bits < 32) in.traits |= kReadsDest;
  if ((modifiers & kDpp) != 0) {
    in.operands[opcode.dests].from_other_lane = true;
    in.traits = (in.traits & ~kLaneLocal) | kReadsDest;
  }
  for (int i = 0; i < in.source_count(); ++i) {
    Operand& operand = in.operands[opcode.dests + i];
    if (!operand.exists() || operand.is_register()) continue;
    operand.value = (in.traits & kSignedImmediate) != 0 ? in.immediate() : constant_bits(operand, opcode.sources.at(i));
  }
}

}  // namespace

Opcode& add_opcode(std::string_view name, const Opcode& opcode) { return rows()[std::string(name)] = opcode; }
const Opcode& opcode_named(std::string_view name) { return rows().at(std::string(name)); }

std::string join(std::initializer_list<std::string_view> parts) {
  std::string text;
  for (const std::string_view part : parts) text += part;
  return text;
}

void list_registers(Instruction& in) {
  in.span_count = 0;
  const auto add = [&](int first, int count, bool is_written) {
    for (; count > 0; first += 8, count -= 8) {
      in.spans.at(in.span_count++) = {static_cast<uint16_t>(first), static_cast<uint8_t>(std::min(count, 8)),
                                      is_written};
    }
  };
  for (int i = 0; i < in.operand_count; ++i) {
    const Operand& operand = in.operands[i];
    const bool is_dest = i < in.opcode->dests;
    add(operand.reg, operand.count, is_dest);
    if (is_dest && (in.traits & kReadsDest) != 0) add(operand.reg, operand.count, false);
  }
  if ((in.traits & kReadsScc) != 0) add(kScc, 1, false);
  if ((in.traits & kWritesScc) != 0) add(kScc, 1, true);
  if ((in.traits & kReadsExec) != 0) add(kExec, 2, false);
  if ((in.traits & kWritesExec) != 0) add(kExec, 2, true);
  if ((in.traits & kReadsVcc) != 0) add(kVcc, 2, false);
  if ((in.traits & kReadsM0) != 0) add(kM0, 1, false);
  if ((in.traits & kWritesM0) != 0) add(kM0, 1, true);
}

Instruction decode(std::span<const uint8_t> code) {
  const Disassembly printed = disassemble(code);
  if (printed.size == 0) throw Unsupported{"an encoding that gfx950 does not have"};
  const std::string_view text = printed.text;
  const std::string_view mnemonic = text.substr(0, text.find(' '));
  const std::string name(without_encoding(mnemonic));

  Instruction in;
  in.opcode = text.find(" clamp") == std::string_view::npos ? nullptr : find_opcode(name + " clamp");
  if (in.opcode == nullptr) in.opcode = find_opcode(name);
  if (in.opcode == nullptr) throw Unsupported{"the opcode " + name};
  in.traits = in.opcode->traits;
  in.size = printed.size;
  std::memcpy(in.words.data(), code.data(), std::min(printed.size, sizeof in.words));
  if ((in.traits & kPacked) != 0) in.op_sel_hi = 7;

  const uint16_t modifiers = (in.traits & kImmediateOnly) != 0 ? 0 : parse_operands(text.substr(mnemonic.size()), in);
  if ((modifiers & ~in.opcode->accepts) != 0) throw Unsupported{"a modifier of " + name};
  if (in.opcode->bind != nullptr && !in.opcode->bind(in)) throw Unsupported{"this form of " + name};
  resolve_operands(in, modifiers);
  list_registers(in);
  return in;
}

}  // namespace ulpgate::sim
