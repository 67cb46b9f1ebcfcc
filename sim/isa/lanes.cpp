#include "sim/isa/lanes.hpp"

#include <algorithm>
#include <cmath>

#include "sim/machine/wave.hpp"

namespace ulpgate::sim {
namespace {

constexpr u32 kRowBroadcast15 = 0x142, kRowBroadcast31 = 0x143;

u32 dpp_control(const Instruction& in) { return in.words[1] >> 8 & 0x1FF; }
bool dpp_reads_zero(const Instruction& in) { return (in.words[1] >> 19 & 1) != 0; }

// The lanes that a DPP instruction writes.
u64 dpp_lanes(Wave& wave, const Instruction& in) {
  const u64 exec = wave.exec();
  const bool is_broadcast = dpp_control(in) == kRowBroadcast15 || dpp_control(in) == kRowBroadcast31;
  u64 lanes = 0;
  for_each_lane(exec, [&](int lane) {
    if ((in.words[1] >> (28 + lane / 16) & in.words[1] >> (24 + lane / 4 % 4) & 1) == 0) return;
    const int from = dpp_source(in, lane);
    if (from < 0 && is_broadcast) wave.doubt(lane, ~0U);
    if (dpp_reads_zero(in) || (from >= 0 && (exec >> from & 1) != 0)) lanes |= u64{1} << lane;
  });
  return lanes;
}

void gather_dpp(const Wave& wave, const Instruction& in, const u32* values, int dwords, u32* gathered) {
  for (int lane = 0; lane < kLanes; ++lane) {
    const int from = dpp_source(in, lane);
    const bool exists = from >= 0 && (wave.exec() >> from & 1) != 0;
    for (int i = 0; i < dwords; ++i) gathered[i * kLanes + lane] = exists ? values[i * kLanes + from] : 0;
  }
}

template <class Change>
void change_lanes(u32* values, Change change) {
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = change(values[lane]);
}

void apply_modifiers(const Operand& source, Type type, u32* values) {
  if (source.bits < 32) {
    const int up = 32 - source.shift - source.bits, down = 32 - source.bits;
    const u32 kept = source.extends_sign ? ~0U : ~0U >> down;
    change_lanes(values, [=](u32 x) { return static_cast<i32>(x << up) >> down & kept; });
  }
  if (source.absolute || source.negated) {
    const bool is_half =
        type == Type::kBits16 || type == Type::kF16 || type == Type::kF16Pair || type == Type::kBf16Pair;
    const u32 sign = is_half ? 0x8000 : 0x80000000;
    const u32 cleared = source.absolute ? sign : 0, flipped = source.negated ? sign : 0;
    change_lanes(values + (type >= Type::kBits64 ? kLanes : 0), [=](u32 x) { return (x & ~cleared) ^ flipped; });
  }
}

template <class Float>
void scale_and_clamp(const Wave& wave, const Instruction& in, u32* values) {
  const bool nan_gives_zero = (wave.mode & kModeDx10Clamp) != 0;
  for (u32 lane = 0; lane < kLanes; ++lane) {
    Float x = load_lane<Float>(values, lane) * in.output_scale;
    if (in.clamps && (!std::isnan(x) || nan_gives_zero)) x = x > 0 ? std::min<Float>(x, 1) : 0;
    store_lane(values, lane, x);
  }
}

void require_denormals(const Wave& wave) {
  if ((~wave.mode & kModeOtherDenormals) != 0) wave.stop_unsupported("flushing f16 and f64 denormals");
}

void place_field(const Operand& dest, const u32* old, u32* values) {
  const int up = 32 - dest.bits, down = up - dest.shift;
  const u32 field = ~0U >> up << dest.shift;
  const u32 written = dest.extends_sign ? ~0U : field, kept = dest.keeps_rest ? ~field : 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    values[lane] = (static_cast<i32>(values[lane] << up) >> down & written) | (old[lane] & kept);
  }
}

void run_lanes(Wave& wave, const Instruction& in) {
  const Opcode& opcode = *in.opcode;
  std::array<WideLanes, 4> spare;
  std::array<const u32*, 5> sources{};
  for (int i = 0; i < in.source_count(); ++i) {
    sources[i] = read_lanes(wave, in, in.source(i), opcode.sources[i], spare[i]);
  }
  WideLanes results;
  opcode.loop(results.data(), sources.data(), {wave.mode, in.truth_table, 0});
  finish_lanes(wave, in, opcode.result, results.data());
  write_result(wave, in, opcode.result, results.data());
}

}  // namespace

int dpp_source(const Instruction& in, int lane) {
  const int control = static_cast<int>(dpp_control(in)), n = control & 15, column = lane % 16, row = lane - column;
  if (control < 0x100) return (lane & ~3) + (control >> 2 * (lane % 4) & 3);
  if (control < 0x110) return column + n < 16 ? lane + n : -1;
  if (control < 0x120) return column >= n ? lane - n : -1;
  if (control < 0x130) return row + ((column - n) & 15);
  switch (control) {
    case 0x130:
      return lane < 63 ? lane + 1 : -1;
    case 0x134:
      return (lane + 1) % kLanes;
    case 0x138:
      return lane - 1;
    case 0x13C:
      return (lane + 63) % kLanes;
    case 0x140:
      return lane ^ 15;
    case 0x141:
      return lane ^ 7;
    case kRowBroadcast15:
      return row - 1;
    case kRowBroadcast31:
      return lane >= 32 ? 31 : -1;
    default:
      return row + n;
  }
}

const u32* read_lanes(Wave& wave, const Instruction& in, const Operand& source, Type type, WideLanes& spare) {
  const int dwords = type >= Type::kBits64 ? 2 : 1;
  const bool flushes = type == Type::kF32 && (wave.mode & kModeF32InputDenormals) == 0;
  if (type == Type::kF16 || type == Type::kF64) require_denormals(wave);
  if (type == Type::kMask) {
    std::ranges::copy(spread(wave.registers.read(source)), spare.begin());
    return spare.data();
  }
  if (!source.is_vector()) {
    const u64 value = wave.registers.read(source);
    std::fill_n(spare.begin(), kLanes, static_cast<u32>(value));
    if (dwords == 2) std::fill_n(spare.begin() + kLanes, kLanes, static_cast<u32>(value >> 32));
  } else if (const u32* values = wave.registers.vector(source.reg); source.from_other_lane) {
    gather_dpp(wave, in, values, dwords, spare.data());
  } else if (source.bits < 32 || source.absolute || source.negated || flushes || type == Type::kF16) {
    std::memcpy(spare.data(), values, sizeof(Lanes));
    if (dwords == 2) std::memcpy(&spare[kLanes], values + kLanes, sizeof(Lanes));
  } else {
    return values;
  }
  apply_modifiers(source, type, spare.data());
  if (type == Type::kF16) change_lanes(spare.data(), [](u32 x) { return bits_of(f16_value(x)); });
  if (flushes) change_lanes(spare.data(), [](u32 x) { return flush_bits(x); });
  return spare.data();
}

void finish_lanes(Wave& wave, const Instruction& in, Type type, u32* values) {
  if (in.clamps || in.output_scale != 1) {
    if (type == Type::kF32 || type == Type::kF16) scale_and_clamp<float>(wave, in, values);
    if (type == Type::kF64) scale_and_clamp<double>(wave, in, values);
  }
  if (type == Type::kF32 && (wave.mode & kModeF32OutputDenormals) == 0) {
    change_lanes(values, [](u32 x) { return flush_bits(x); });
  }
  if (type != Type::kF16) return;
  require_denormals(wave);
  const bool saturates = (wave.mode & kModeSaturates) != 0;
  change_lanes(values, [=](u32 x) { return narrow<kF16Format>(float_of(x), saturates & (x << 1 != 0xFF000000)); });
}

void write_result(Wave& wave, const Instruction& in, Type type, u32* values) {
  Registers& registers = wave.registers;
  const Operand& dest = in.operands[0];
  const u64 lanes = in.source(0).from_other_lane ? dpp_lanes(wave, in) : wave.exec();
  if (type == Type::kMask) {
    const u64 mask = lanes_with(values, in.opcode->variant) & lanes;
    registers.write(dest, mask);
    if ((in.traits & kWritesExec) != 0) registers.set_pair(kExec, mask);
    return;
  }
  if (dest.bits < 32) place_field(dest, registers.vector(dest.reg), values);
  registers.write_lanes(dest.reg, values, lanes);
  if (type >= Type::kBits64) registers.write_lanes(dest.reg + 1, values + kLanes, lanes);
  if (type == Type::kCarry) registers.write(in.operands[1], lanes_with(values + kLanes) & lanes);
}

Opcode& add_lane_loop(std::string_view name, LaneLoop loop, Type result, std::initializer_list<Type> sources,
                      uint32_t traits) {
  Opcode opcode{.run = run_lanes,
                .unit = Unit::kVector,
                .dests = static_cast<uint8_t>(result == Type::kCarry ? 2 : 1),
                .traits = traits | kReadsExec | kLaneLocal,
                .accepts = kSigns | kOpSel | kSdwa | kDpp | kTruthTable,
                .result = result,
                .loop = loop};
  if (result == Type::kF16 || result == Type::kF32 || result == Type::kF64) opcode.accepts |= kClamp | kOutputScale;
  if (name.ends_with(" clamp")) opcode.accepts |= kClamp;
  std::ranges::copy(sources, opcode.sources.begin());
  return add_opcode(name, opcode);
}

Opcode& alias(std::string_view name, std::string_view of, uint32_t traits) {
  Opcode& opcode = add_opcode(name, opcode_named(of));
  opcode.traits |= traits;
  return opcode;
}

}  // namespace ulpgate::sim
