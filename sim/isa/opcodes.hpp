// The table of opcodes. Each family adds its rows, named as LLVM prints them without _e32, _e64, _sdwa or _dpp.
// An integer opcode's saturating form is the row "NAME clamp".
#pragma once

#include <string>
#include <string_view>

#include "sim/isa/instruction.hpp"

namespace ulpgate::sim {

// Only while the table is built, from the functions below.
Opcode& add_opcode(std::string_view name, const Opcode& opcode);
const Opcode& opcode_named(std::string_view name);
std::string join(std::initializer_list<std::string_view> parts);

void add_scalar_opcodes();
void add_control_opcodes();
void add_integer_opcodes();
void add_float_opcodes();
void add_division_opcodes();
void add_compare_opcodes();
void add_conversion_opcodes();
void add_packed_opcodes();  // after the integer and float ones, whose loops it shares
void add_cross_lane_opcodes();
void add_matrix_opcodes();
void add_lds_opcodes();
void add_memory_opcodes();

}  // namespace ulpgate::sim
