// Missing waits, and the flow of undefined bits through registers.
//
// No opcode has a rule for undefined bits. An instruction that reads some is run again with them cleared, set and
// scrambled, and the result bits that change are undefined. So masking, selecting and packing lose nothing.
#include <algorithm>

#include "sim/machine/finding.hpp"
#include "sim/machine/wave.hpp"

namespace ulpgate::sim {
namespace {

constexpr uint64_t kEachByte = 0x0101010101010101;

template <class Visit>
void for_each_register(const Instruction& in, Visit visit) {
  for (int i = 0; i < in.span_count; ++i) {
    const Span span = in.spans[i];
    for (int reg = span.first; reg < span.first + span.count; ++reg) visit(reg, span.is_written);
  }
}

std::string register_name(int reg) {
  if (reg >= kFirstVgpr) return (reg >= kFirstAgpr ? "a" : "v") + std::to_string(reg % 256);
  if (reg < kVcc) return "s" + std::to_string(reg);
  return reg >= kExec ? "exec" : reg == kM0 ? "m0" : "vcc";
}

void check_waits(Wave& wave, const Instruction& in) {
  // Loads on one counter return in order, so one may overwrite another's destination.
  const Unit unit = in.opcode->unit;
  const uint8_t ordered = unit == Unit::kMemory ? kAwaitsMemory : unit == Unit::kLds ? kAwaitsLds : 0;
  for_each_register(in, [&](int reg, bool is_written) {
    const int awaited = wave.registers.state(reg) & ~kUndefined & ~(is_written ? ordered : 0);
    if (awaited == 0 || !wave.should_report(Fault::kMissingWait)) return;
    wave.report(Fault::kMissingWait, wave.first_active_lane(),
                register_name(reg) + (is_written ? " is overwritten" : " is read") + " before the s_waitcnt " +
                    ((awaited & kAwaitsMemory) != 0 ? "vmcnt" : "lgkmcnt") + " that covers its load");
  });
}

void check_addresses(Wave& wave, const Instruction& in) {
  const uint64_t active = in.opcode->unit == Unit::kScalar ? kAllLanes : wave.exec();
  const auto check = [&](int first, int count, uint64_t lanes, const char* role) {
    for (int reg = first; reg < first + count; ++reg) {
      const uint64_t undefined = wave.registers.undefined_lanes(reg) & lanes;
      if (undefined == 0 || !wave.should_report(Fault::kUndefinedData)) continue;
      wave.report(Fault::kUndefinedData, std::countr_zero(undefined), "undefined bits of " + register_name(reg) + role);
    }
  };
  if ((in.traits & kReadsExec) != 0) check(kExec, 2, kAllLanes, " decide which lanes access memory");
  if ((in.traits & kReadsM0) != 0) check(kM0, 1, active, " reach an address");
  for (const Slot slot : {kAddress, kBase, kScalarOffset}) {
    check(in.operands[slot].reg, in.operands[slot].count, active, " reach an address");
  }
}

// A register during the trials. Of a scalar, only element 0 counts.
struct Subject {
  int reg;
  bool is_written;
  Lanes before, undefined, first_result, changed;

  int width() const { return reg < kFirstVgpr ? 1 : kLanes; }
  uint32_t* in(Registers& registers) const { return width() == 1 ? &registers.scalar(reg) : registers.vector(reg); }
};

enum Trial : uint8_t { kCleared, kSet, kScrambled, kAsItIs };

void set_up(const Subject& subject, Trial trial, Registers& registers) {
  uint32_t* values = subject.in(registers);
  const int width = subject.width();
  const uint32_t cleared = trial <= kSet ? ~0U : 0, flipped = trial == kSet ? ~0U : 0;
  const uint32_t scrambled = trial == kScrambled ? ~0U : 0, salt = subject.reg * kLanes;
  for (int lane = 0; lane < width; ++lane) {
    // The top exponent bits differ, so that from the poison comes a finite number in every format.
    const uint32_t noise = (((salt + lane) * 0x9E3779B1U >> 3 & 0x9FFF9FFF) | 0x20002000) & scrambled;
    const uint32_t undefined = subject.undefined[lane];
    values[lane] = (subject.before[lane] & ~(undefined & cleared)) ^ (undefined & (flipped | noise));
  }
}

void note_result(Subject& subject, Trial trial, Registers& registers) {
  const uint32_t* values = subject.in(registers);
  const int width = subject.width();
  if (trial == kCleared) {
    std::copy_n(values, width, subject.first_result.begin());
    subject.changed.fill(0);
  }
  for (int lane = 0; lane < width; ++lane) subject.changed[lane] |= values[lane] ^ subject.first_result[lane];
}

void run_trials(Wave& wave, const Instruction& in) {
  Registers& registers = wave.registers;
  std::array<Subject, 8 * std::tuple_size_v<decltype(in.spans)>> storage;
  Subject* end = storage.data();
  for_each_register(in, [&](int reg, bool is_written) {
    if (!is_written && registers.undefined_lanes(reg) == 0) return;
    Subject& subject = *end++;
    subject.reg = reg;
    subject.is_written = is_written;
    subject.undefined = registers.undefined_bits(reg);
    std::copy_n(subject.in(registers), subject.width(), subject.before.begin());
  });

  const uint64_t next_pc = wave.pc;
  std::array<uint64_t, 4> paths{};
  for (const Trial trial : {kCleared, kSet, kScrambled, kAsItIs}) {
    for (Subject* subject = storage.data(); subject != end; ++subject) set_up(*subject, trial, registers);
    wave.pc = next_pc;
    wave.has_doubts = false;
    in.opcode->run(wave, in);
    paths[trial] = wave.pc * 2 + static_cast<uint64_t>(wave.skips_vectors);
    for (Subject* subject = storage.data(); subject != end; ++subject) {
      if (subject->is_written) note_result(*subject, trial, registers);
    }
  }
  for (Subject* subject = storage.data(); subject != end; ++subject) {
    if (subject->is_written) registers.set_undefined(subject->reg, subject->changed.data());
  }
  if (std::ranges::count(paths, paths[0]) != 4 && wave.should_report(Fault::kUndefinedData)) {
    wave.report(Fault::kUndefinedData, wave.first_active_lane(), "undefined data decides a branch");
  }
}

}  // namespace

void run_with_checks(Wave& wave, const Instruction& in) {
  Registers& registers = wave.registers;
  uint64_t states = 0, read_states = 0;
  for (int i = 0; i < in.span_count; ++i) {
    (in.spans[i].is_written ? states : read_states) |= registers.states(in.spans[i]);
  }
  if (((states | read_states) & ~(kEachByte * kUndefined)) != 0) check_waits(wave, in);
  const bool may_read_undefined = (read_states & kEachByte * kUndefined) != 0;

  // Loads and stores move undefined bits themselves.
  if ((in.traits & kAccessesMemory) != 0) {
    if (may_read_undefined) check_addresses(wave, in);
    in.opcode->run(wave, in);
    return;
  }

  const uint64_t lanes = (in.traits & kLaneLocal) != 0 ? wave.exec() : kAllLanes;
  bool reads_undefined = false;
  if (may_read_undefined) {
    for_each_register(in, [&](int reg, bool is_written) {
      reads_undefined |= !is_written && (registers.undefined_lanes(reg) & (reg < kFirstVgpr ? kAllLanes : lanes)) != 0;
    });
  }
  if (reads_undefined) return run_trials(wave, in);
  in.opcode->run(wave, in);
  for_each_register(in, [&](int reg, bool is_written) {
    if (is_written) registers.define(reg, reg < kFirstVgpr ? kAllLanes : lanes);
  });
}

}  // namespace ulpgate::sim
