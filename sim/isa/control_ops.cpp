// Branches, waits, barriers and the wave's modes.
#include <numeric>

#include "sim/isa/bits.hpp"
#include "sim/isa/floats.hpp"
#include "sim/isa/opcodes.hpp"
#include "sim/machine/workgroup.hpp"

namespace ulpgate::sim {
namespace {

constexpr uint32_t kModeRegister = 1, kXcdRegister = 20, kXcds = 8, kCyclesPerInstruction = 64;

void jump(Wave& wave, const Instruction& in) { wave.pc += 4 * int64_t{in.immediate()}; }

// The variant says whether the branch is taken on "not zero".
template <int kRegister>
void branch(Wave& wave, const Instruction& in) {
  const uint64_t value = kRegister == kScc ? wave.registers.scalar(kScc) : wave.registers.pair(kRegister);
  if ((value != 0) == (in.opcode->variant != 0)) jump(wave, in);
}

void wait(Wave& wave, const Instruction& in) {
  const uint32_t word = in.words[0], lgkm = word >> 8 & 15;
  wave.scoreboard.wait(kMemoryCounter, (word & 15) | (word >> 14 & 3) << 4, wave.registers);
  wave.scoreboard.wait(kLdsCounter, lgkm, wave.registers);
  if (lgkm == 0) Scoreboard::wait_for_scalar_loads(wave.registers);
}

void end_program(Wave& wave, const Instruction& /*in*/) {
  for (const Counter counter : {kMemoryCounter, kLdsCounter}) wave.scoreboard.wait(counter, 0, wave.registers);
  wave.status = Wave::Status::kEnded;
}

void swap_pc(Wave& wave, const Instruction& in) {
  const uint64_t target = wave.registers.read(in.source(0));
  wave.registers.write(in.operands[0], wave.pc);
  wave.pc = target;
}

// hwreg(id, offset, bits)
struct HardwareField {
  uint32_t id, offset, mask;

  explicit HardwareField(uint32_t word)
      : id(word & 63), offset(word >> 6 & 31), mask(bit_mask<uint64_t>((word >> 11 & 31) + 1, offset)) {}
};

void get_register(Wave& wave, const Instruction& in) {
  const HardwareField field(in.words[0]);
  if (field.id != kModeRegister && field.id != kXcdRegister) wave.stop_unsupported("this hardware register");
  const uint32_t value = field.id == kModeRegister ? wave.mode : wave.group->number() % kXcds;
  wave.registers.write(in.operands[0], (value & field.mask) >> field.offset);
}

void set_register(Wave& wave, const Instruction& in) {
  const HardwareField field(in.words[0]);
  if (field.id != kModeRegister) wave.stop_unsupported("this hardware register");
  wave.mode = (wave.mode & ~field.mask) | (wave.registers.read(in.source(0)) << field.offset & field.mask);
  if ((wave.mode & kModeRounding) != 0) wave.stop_unsupported("rounding other than to nearest");
}

// m0 holds the index in bits 0-7, and in bits 12-15 the operands that it applies to.
void set_index(Wave& wave, const Instruction& in) {
  uint32_t& m0 = wave.registers.scalar(kM0);
  m0 = (m0 & ~0xFFU) | (wave.registers.read(in.source(0)) & 0xFF);
}

void set_indexed_operands(Wave& wave, uint32_t operands) {
  uint32_t& m0 = wave.registers.scalar(kM0);
  m0 = (m0 & ~0xF000U) | (operands & 15) << 12;
}

// Time is the count of instructions, so that a loop that waits for the clock ends.
void read_clock(Wave& wave, const Instruction& in) {
  const auto& counts = wave.group->work.instructions;
  wave.registers.write(in.operands[0],
                       std::accumulate(counts.begin(), counts.end(), uint64_t{0}) * kCyclesPerInstruction);
  wave.issue(kScalarCounter, in.operands[0]);
}

void add(std::string_view name, uint8_t dests, uint32_t traits, Handler run, uint32_t variant = 0) {
  add_opcode(name, {.run = run, .dests = dests, .traits = traits, .variant = variant});
}

void add_branches() {
  add("s_branch", 0, kImmediateOnly, jump);
  add("s_cbranch_scc0", 0, kImmediateOnly | kReadsScc, branch<kScc>, 0);
  add("s_cbranch_scc1", 0, kImmediateOnly | kReadsScc, branch<kScc>, 1);
  add("s_cbranch_vccz", 0, kImmediateOnly | kReadsVcc, branch<kVcc>, 0);
  add("s_cbranch_vccnz", 0, kImmediateOnly | kReadsVcc, branch<kVcc>, 1);
  add("s_cbranch_execz", 0, kImmediateOnly | kReadsExec, branch<kExec>, 0);
  add("s_cbranch_execnz", 0, kImmediateOnly | kReadsExec, branch<kExec>, 1);
  add("s_getpc_b64", 1, 0, [](Wave& wave, const Instruction& in) { wave.registers.write(in.operands[0], wave.pc); });
  add("s_setpc_b64", 0, 0, [](Wave& wave, const Instruction& in) { wave.pc = wave.registers.read(in.source(0)); });
  add("s_swappc_b64", 1, 0, swap_pc);
  add("s_call_b64", 1, 0, [](Wave& wave, const Instruction& in) {
    wave.registers.write(in.operands[0], wave.pc);
    jump(wave, in);
  });
}

void add_modes() {
  add("s_memtime", 1, 0, read_clock);
  add("s_memrealtime", 1, 0, read_clock);
  add("s_getreg_b32", 1, 0, get_register);
  add("s_setreg_b32", 0, 0, set_register);
  add("s_setreg_imm32_b32", 0, 0, set_register);
  add("s_setvskip", 0, 0, [](Wave& wave, const Instruction& in) {
    wave.skips_vectors = (wave.registers.read(in.source(0)) >> wave.registers.read(in.source(1)) % 32 & 1) != 0;
  });
  add("s_set_gpr_idx_on", 0, kReadsM0 | kWritesM0, [](Wave& wave, const Instruction& in) {
    set_index(wave, in);
    set_indexed_operands(wave, in.words[0] >> 8);
    wave.indexes_vgprs = true;
  });
  add("s_set_gpr_idx_idx", 0, kReadsM0 | kWritesM0, set_index);
  add("s_set_gpr_idx_mode", 0, kImmediateOnly | kReadsM0 | kWritesM0,
      [](Wave& wave, const Instruction& in) { set_indexed_operands(wave, in.words[0]); });
  add("s_set_gpr_idx_off", 0, kImmediateOnly, [](Wave& wave, const Instruction&) { wave.indexes_vgprs = false; });
}

}  // namespace

void add_control_opcodes() {
  add_branches();
  add_modes();
  add("s_waitcnt", 0, kImmediateOnly, wait);
  add("s_endpgm", 0, kImmediateOnly, end_program);
  add("s_barrier", 0, kImmediateOnly, [](Wave& wave, const Instruction&) { wave.status = Wave::Status::kAtBarrier; });
  add("s_trap", 0, kImmediateOnly,
      [](Wave& wave, const Instruction&) { wave.stop(Fault::kTrap, wave.first_active_lane(), "the kernel aborted"); });
  // These change timing alone.
  for (const char* name : {"s_nop", "s_sleep", "s_wakeup", "s_setprio", "s_icache_inv", "v_nop"}) {
    add(name, 0, kImmediateOnly, [](Wave&, const Instruction&) {});
  }
}

}  // namespace ulpgate::sim
