// Missing waits, and the flow of undefined bits through registers.
//
// No opcode has a rule for undefined bits. An instruction that reads some is run again with other values in their
// place, and the result bits that change are undefined. So masking, selecting and packing lose nothing.
#include <algorithm>
#include <span>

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

// What the undefined bits are replaced with. The last leaves them, and gives the instruction's real result.
enum Trial : uint8_t { kCleared, kSet, kLarge, kLargeNegative, kNoise, kInverseNoise, kMatched, kAsItIs };

uint32_t noise(uint32_t x) {
  x *= 0x9E3779B1;
  return (x ^ x >> 15) * 0x85EBCA6B >> 16 ^ x;
}

// In kInverseNoise every other subject is inverted, so that two undefined bits always differ in some trial.
void set_up(const Subject& subject, Trial trial, bool is_odd, Registers& registers) {
  // 0x7B is large and finite at the top of every format.
  constexpr std::array<uint32_t, 8> kPatterns{0, ~0U, 0x7B7B7B7B, 0xFBFBFBFB};
  const uint32_t pattern = trial == kInverseNoise && is_odd ? ~0U : kPatterns[trial];
  const uint32_t noisy = trial == kNoise || trial == kInverseNoise ? ~0U : 0, replaced = trial < kMatched ? ~0U : 0;
  uint32_t* values = subject.in(registers);
  const int width = subject.width(), first = subject.reg * kLanes;
  for (int lane = 0; lane < width; ++lane) {
    const uint32_t before = subject.before[lane], bits = pattern ^ (noise(first + lane) & noisy);
    values[lane] = before ^ ((before ^ bits) & subject.undefined[lane] & replaced);
  }
}

// No pattern makes a compare come out equal, so each side's undefined bits take the other side's values.
void match_sides(const Instruction& in, Registers& registers) {
  for (const int side : {0, 1}) {
    const Operand &own = in.source(side), &other = in.source(1 - side);
    for (int dword = 0; dword < own.count; ++dword) {
      const Lanes undefined = registers.undefined_bits(own.reg + dword);
      for_each_lane(registers.undefined_lanes(own.reg + dword), [&](int lane) {
        const uint32_t wanted =
            other.is_vector() ? registers.vector(other.reg + dword)[lane] : registers.read(other) >> 32 * dword;
        uint32_t& value = own.is_vector() ? registers.vector(own.reg + dword)[lane] : registers.scalar(own.reg + dword);
        value ^= (value ^ wanted >> other.shift << own.shift) & undefined[lane];
      });
    }
  }
}

bool is_needed(Trial trial, const Instruction& in) {
  if (trial == kMatched) return (in.traits & kCompares) != 0;
  // A sum of products is slow, and zeros against NaN or -6 show all that it depends on.
  return in.opcode->unit != Unit::kMatrix || trial <= kSet || trial == kAsItIs;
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

using Subjects = std::array<Subject, 8 * std::tuple_size_v<decltype(Instruction::spans)>>;

// The registers that the instruction writes, or that hold undefined bits, each once.
std::span<Subject> list_subjects(const Instruction& in, Registers& registers, Subjects& storage) {
  Subject* end = storage.data();
  for_each_register(in, [&](int reg, bool is_written) {
    if (!is_written && registers.undefined_lanes(reg) == 0) return;
    if (Subject* listed = std::ranges::find(storage.data(), end, reg, &Subject::reg); listed != end) {
      listed->is_written |= is_written;
      return;
    }
    Subject& subject = *end++;
    subject.reg = reg;
    subject.is_written = is_written;
    subject.undefined = registers.undefined_bits(reg);
    std::copy_n(subject.in(registers), subject.width(), subject.before.begin());
  });
  return {storage.data(), end};
}

void run_trials(Wave& wave, const Instruction& in) {
  Registers& registers = wave.registers;
  Subjects storage;
  const std::span<Subject> subjects = list_subjects(in, registers, storage);
  const uint64_t next_pc = wave.pc;
  std::pair<uint64_t, bool> first_path;
  bool decides_path = false;
  for (const Trial trial : {kCleared, kSet, kLarge, kLargeNegative, kNoise, kInverseNoise, kMatched, kAsItIs}) {
    if (!is_needed(trial, in)) continue;
    for (size_t i = 0; i < subjects.size(); ++i) set_up(subjects[i], trial, i % 2 == 1, registers);
    if (trial == kMatched) match_sides(in, registers);
    wave.pc = next_pc;
    wave.has_doubts = false;
    in.opcode->run(wave, in);
    if (trial == kCleared) first_path = {wave.pc, wave.skips_vectors};
    decides_path |= first_path != std::pair(wave.pc, wave.skips_vectors);
    for (Subject& subject : subjects) {
      if (subject.is_written) note_result(subject, trial, registers);
    }
  }
  for (const Subject& subject : subjects) {
    if (subject.is_written) registers.set_undefined(subject.reg, subject.changed.data());
  }
  if (decides_path && wave.should_report(Fault::kUndefinedData)) {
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
