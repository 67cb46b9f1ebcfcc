// From machine code to an Instruction: LLVM prints it, and the text is parsed once.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "sim/isa/instruction.hpp"

namespace ulpgate::sim {

struct Disassembly {
  std::string text;
  size_t size = 0;  // 0 if the bytes are no gfx950 instruction
};

Disassembly disassemble(std::span<const uint8_t> code);

// Thrown for an opcode, operand or modifier that is not implemented.
struct Unsupported {
  std::string what;
};

Instruction decode(std::span<const uint8_t> code);

// Fills in operands and modifiers from the text after the mnemonic. Returns the groups of Modifier that it met.
uint16_t parse_operands(std::string_view text, Instruction& instruction);

// Fills in `spans` from the operands and traits.
void list_registers(Instruction& instruction);

}  // namespace ulpgate::sim
