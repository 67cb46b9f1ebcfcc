// Operands and modifiers as LLVM prints them.
#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>

#include "sim/isa/decoder.hpp"

namespace ulpgate::sim {
namespace {

using Kind = Operand::Kind;
using std::string_view;

bool unwrap(string_view& text, string_view before, string_view after = "") {
  if (text.size() < before.size() + after.size() || !text.starts_with(before) || !text.ends_with(after)) return false;
  text = text.substr(before.size(), text.size() - before.size() - after.size());
  return true;
}

std::optional<int64_t> parse_integer(string_view text) {
  const bool is_negative = unwrap(text, "-");
  const int base = unwrap(text, "0x") ? 16 : 10;
  uint64_t value = 0;
  const char *first = text.data(), *end = first + text.size();
  if (text.empty() || std::from_chars(first, end, value, base).ptr != end) return std::nullopt;
  return static_cast<int64_t>(is_negative ? 0 - value : value);
}

std::optional<Operand> parse_constant(string_view text) {
  const bool is_literal = unwrap(text, "lit(", ")") || text.starts_with("0x");
  if (const auto integer = parse_integer(text)) {
    return Operand{.value = static_cast<uint64_t>(*integer), .kind = is_literal ? Kind::kLiteral : Kind::kInteger};
  }
  double value = 0;
  const char *first = text.data(), *end = first + text.size();
  if (text.find('.') == string_view::npos || std::from_chars(first, end, value).ptr != end) return std::nullopt;
  return Operand{.value = std::bit_cast<uint64_t>(value), .kind = Kind::kFloat};
}

constexpr Operand registers(int first, int count) {
  return {.reg = static_cast<uint16_t>(first), .count = static_cast<uint8_t>(count), .kind = Kind::kRegister};
}

constexpr std::array<std::pair<string_view, Operand>, 12> kNamedOperands{{
    {"vcc", registers(kVcc, 2)},
    {"vcc_lo", registers(kVcc, 1)},
    {"vcc_hi", registers(kVcc + 1, 1)},
    {"exec", registers(kExec, 2)},
    {"exec_lo", registers(kExec, 1)},
    {"exec_hi", registers(kExec + 1, 1)},
    {"m0", registers(kM0, 1)},
    {"src_scc", registers(kScc, 1)},
    {"scc", registers(kScc, 1)},
    {"off", {}},
    {"src_shared_base", {.value = kLdsAperture << 32, .kind = Kind::kInteger}},
    {"src_private_base", {.value = kScratchAperture << 32, .kind = Kind::kInteger}},
}};

std::optional<Operand> parse_register(string_view text) {
  for (const auto& [name, operand] : kNamedOperands) {
    if (text == name) return operand;
  }
  const size_t file = string_view("sva").find(text.substr(0, 1));
  if (text.empty() || file == string_view::npos) return std::nullopt;
  text.remove_prefix(1);
  const size_t colon = unwrap(text, "[", "]") ? text.find(':') : string_view::npos;
  const auto first = parse_integer(text.substr(0, colon));
  const auto last = colon == string_view::npos ? first : parse_integer(text.substr(colon + 1));
  if (!first || !last || *last >= (file == 0 ? kVcc : 256)) return std::nullopt;
  return registers(static_cast<int>(file * 256 + *first), static_cast<int>(*last - *first + 1));
}

std::optional<Operand> parse_operand(string_view text) {
  if (const auto constant = parse_constant(text)) return constant;
  const bool negated = unwrap(text, "-") || unwrap(text, "neg(", ")");
  const bool absolute = unwrap(text, "|", "|");
  const bool extends_sign = unwrap(text, "sext(", ")");
  std::optional<Operand> operand = parse_constant(text);
  if (!operand) operand = parse_register(text);
  if (!operand) return std::nullopt;
  operand->negated = negated;
  operand->absolute = absolute;
  operand->extends_sign = extends_sign;
  return operand;
}

// "[0,1,1]" is 6.
uint8_t parse_flags(string_view list) {
  uint8_t flags = 0;
  for (size_t i = 0; 2 * i + 1 < list.size(); ++i) flags |= (list[2 * i + 1] == '1' ? 1 : 0) << i;
  return flags;
}

void select_field(Operand& operand, string_view field) {
  if (field == "DWORD") return;
  operand.bits = field.starts_with("BYTE") ? 8 : 16;
  operand.shift = operand.bits * (field.back() - '0');
}

uint16_t parse_sdwa(string_view name, string_view value, Instruction& in) {
  if (name == "dst_sel") {
    select_field(in.operands[0], value);
  } else if (name == "dst_unused") {
    in.operands[0].keeps_rest = value == "UNUSED_PRESERVE";
    in.operands[0].extends_sign = value == "UNUSED_SEXT";
  } else if (name == "src0_sel" || name == "src1_sel") {
    select_field(in.operands[in.opcode->dests + name[3] - '0'], value);
  } else {
    return 0;
  }
  return kSdwa;
}

uint16_t parse_addressing(string_view name, int64_t number, Instruction& in) {
  if (name == "offset" || name == "offset0" || name == "offset1") {
    in.offsets[name == "offset1" ? 1 : 0] = static_cast<int32_t>(number);
    return kAddressing;
  }
  using Flag = std::pair<string_view, bool*>;
  for (const auto& [known, flag] :
       {Flag{"sc0", &in.sc0}, Flag{"sc1", &in.sc1}, Flag{"glc", &in.sc1}, Flag{"offen", &in.has_offset_register},
        Flag{"idxen", &in.has_index_register}, Flag{"lds", &in.to_lds}}) {
    if (name == known) return *flag = true, kAddressing;
  }
  return name == "nt" ? kAddressing : 0;
}

// Returns the modifier's group, or 0 if it is unknown.
uint16_t parse_modifier(string_view text, Instruction& in) {
  const string_view name = text.substr(0, text.find(':'));
  const string_view value = text.substr(std::min(name.size() + 1, text.size()));
  const int64_t number = parse_integer(value).value_or(0);
  if (name == "clamp") return in.clamps = true, kClamp;
  if (name == "mul") return in.output_scale = static_cast<float>(number), kOutputScale;
  if (name == "div") return in.output_scale = 1 / static_cast<float>(number), kOutputScale;
  if (name == "op_sel") return in.op_sel = parse_flags(value), kOpSel;
  if (name == "op_sel_hi") return in.op_sel_hi = parse_flags(value), kOpSel;
  if (name == "neg_lo") return in.neg_lo = parse_flags(value), kPackedSigns;
  if (name == "neg_hi") return in.neg_hi = parse_flags(value), kPackedSigns;
  if (name == "bitop3") return in.truth_table = number, kTruthTable;
  if (name == "cbsz" || name == "blgp") return in.formats[name == "cbsz" ? 0 : 1] = number, kFormats;
  // DPP's controls are read from the encoding.
  if (name.starts_with("row_") || name.starts_with("wave_") || name == "quad_perm" || name == "bank_mask" ||
      name == "bound_ctrl") {
    return kDpp;
  }
  return parse_sdwa(name, value, in) | parse_addressing(name, number, in);
}

// Words end at a comma or a space outside brackets.
string_view take_word(string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(", "), text.size()));
  size_t end = 0;
  for (int depth = 0; end < text.size() && (depth > 0 || (text[end] != ',' && text[end] != ' ')); ++end) {
    depth += static_cast<int>(text[end] == '(' || text[end] == '[') - (text[end] == ')' || text[end] == ']');
  }
  const string_view word = text.substr(0, end);
  text.remove_prefix(end);
  return word;
}

}  // namespace

uint16_t parse_operands(string_view text, Instruction& in) {
  uint16_t groups = 0;
  for (string_view word = take_word(text); !word.empty(); word = take_word(text)) {
    if (word.starts_with("hwreg(") || word.starts_with("gpr_idx(")) continue;  // read from the encoding
    const std::optional<Operand> operand = parse_operand(word);
    if (operand && in.operand_count < in.operands.size()) {
      in.operands[in.operand_count++] = *operand;
      if (operand->negated || operand->absolute) groups |= kSigns;
      continue;
    }
    const uint16_t group = parse_modifier(word, in);
    if (group == 0) throw Unsupported{"the operand or modifier " + std::string(word)};
    groups |= group;
  }
  return groups;
}

}  // namespace ulpgate::sim
