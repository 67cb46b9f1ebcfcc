// A decoded instruction, and the table row that says how to run it.
#pragma once

#include <array>
#include <cstdint>

namespace ulpgate::sim {

struct Wave;
struct Instruction;

inline constexpr int kLanes = 64;
inline constexpr uint64_t kAllLanes = ~uint64_t{0};

// One numbering for every register. Scalars keep the hardware's numbers.
inline constexpr uint16_t kVcc = 106, kM0 = 124, kExec = 126, kScc = 128;
inline constexpr uint16_t kFirstVgpr = 256, kFirstAgpr = 512, kRegisters = 768;

// The high halves of flat addresses in the LDS and in scratch. Device addresses are below 2^48.
inline constexpr uint64_t kLdsAperture = 0x10000, kScratchAperture = 0x20000;

enum class Unit : uint8_t { kScalar, kVector, kMatrix, kLds, kMemory };
inline constexpr int kUnits = 5;

// It decides what a constant's bits are, and how a vector source is read or a result written.
enum class Type : uint8_t {
  kBits32,
  kBits16,
  kF16,  // an f32 between reading and writing
  kF32,
  kF16Pair,
  kBf16Pair,
  kMask,   // one bit of a scalar pair for each lane
  kCarry,  // 32 bits for the first destination, and a mask for the second
  kBits64,
  kI64,
  kF64,
};

struct Operand {
  enum class Kind : uint8_t { kNone, kRegister, kInteger, kLiteral, kFloat };

  uint64_t value = 0;  // of a constant: as printed after parsing, and the operand's bits after decoding
  uint16_t reg = 0;
  uint8_t count = 0;
  Kind kind = Kind::kNone;
  // The field of each dword that SDWA or op_sel selects.
  uint8_t shift = 0;
  uint8_t bits = 32;
  bool extends_sign = false;
  bool keeps_rest = false;  // of a destination
  bool absolute = false;
  bool negated = false;
  bool from_other_lane = false;  // DPP

  bool exists() const { return kind != Kind::kNone; }
  bool is_register() const { return kind == Kind::kRegister; }
  bool is_vector() const { return reg >= kFirstVgpr; }
};

// Opcode::traits
enum Trait : uint32_t {
  kReadsScc = 1U << 0,
  kWritesScc = 1U << 1,
  kReadsExec = 1U << 2,
  kWritesExec = 1U << 3,
  kReadsVcc = 1U << 4,
  kReadsM0 = 1U << 5,
  kWritesM0 = 1U << 6,
  kReadsDest = 1U << 7,    // part of the destination may stay, or it is a source in place
  kAccumulates = 1U << 8,  // the destination is also the last source
  kKeepsHalf = 1U << 9,    // a 16-bit result leaves the other half alone
  kLaneLocal = 1U << 10,   // an active lane's results depend on that lane alone, and no other lane is written
  kAccessesMemory = 1U << 11,
  kSignedImmediate = 1U << 12,
  kImmediateOnly = 1U << 13,  // operands are taken from the encoding, not from the text
  kIndexesSource = 1U << 14,  // by m0
  kIndexesDest = 1U << 15,
  kPacked = 1U << 16,
  kCompares = 1U << 17,  // its two sources, with each other
};

// Groups of modifiers, for Opcode::accepts. Any other stops the launch.
enum Modifier : uint16_t {
  kSigns = 1U << 0,
  kClamp = 1U << 1,
  kOutputScale = 1U << 2,
  kOpSel = 1U << 3,
  kPackedSigns = 1U << 4,
  kSdwa = 1U << 5,
  kDpp = 1U << 6,
  kTruthTable = 1U << 7,
  kAddressing = 1U << 8,
  kFormats = 1U << 9,
};

// How a load or store moves one lane's bytes.
struct Access {
  enum class Half : uint8_t { kNeither, kLow, kHigh };  // d16

  uint8_t bytes = 0;
  bool is_signed = false;
  Half half = Half::kNeither;
};

// What a lane's function may ask for beside its sources.
struct LaneContext {
  uint32_t mode;
  uint32_t truth_table;
  uint32_t lane;
};

using Handler = void (*)(Wave&, const Instruction&);
// Sources and results are arrays of 64 dwords, followed for a 64-bit type by the 64 high ones.
using LaneLoop = void (*)(uint32_t* results, const uint32_t* const* sources, LaneContext context);
// An atomic's new value.
using Update = uint64_t (*)(uint64_t old, uint64_t data, uint64_t compared);

struct Opcode {
  Handler run = nullptr;
  Unit unit = Unit::kScalar;
  uint8_t dests = 1;  // operands that come before the sources
  uint32_t traits = 0;
  uint16_t accepts = 0;
  uint32_t variant = 0;  // for a handler that serves a family
  Type result = Type::kBits32;
  std::array<Type, 5> sources{};
  LaneLoop loop = nullptr;
  Access access{};
  Update update = nullptr;
  // Rearranges the printed operands. Returns false for a form that is not implemented.
  bool (*bind)(Instruction&) = nullptr;
};

// Where `bind` puts the operands of a memory instruction.
enum Slot : uint8_t { kLoaded, kAddress, kBase, kScalarOffset, kStored, kCompared };

// At most 8 registers, so that their states are read in one load.
struct Span {
  uint16_t first = 0;
  uint8_t count = 0;
  bool is_written = false;
};

struct Instruction {
  const Opcode* opcode = nullptr;
  uint32_t traits = 0;
  uint8_t size = 0;
  uint8_t operand_count = 0;
  uint8_t span_count = 0;
  std::array<Span, 13> spans{};  // every register that it reads or writes
  std::array<Operand, 6> operands{};
  std::array<uint32_t, 2> words{};  // of the encoding

  bool clamps = false;
  bool sc0 = false, sc1 = false;
  bool has_offset_register = false, has_index_register = false, to_lds = false;
  uint8_t op_sel = 0, op_sel_hi = 0, neg_lo = 0, neg_hi = 0;  // bit i is for source i
  uint8_t truth_table = 0;
  std::array<uint8_t, 2> formats{};  // cbsz and blgp
  std::array<int32_t, 2> offsets{};
  float output_scale = 1;

  const Operand& source(int index) const { return operands[opcode->dests + index]; }
  int source_count() const { return operand_count - opcode->dests; }
  int32_t immediate() const { return static_cast<int16_t>(words[0]); }
};

}  // namespace ulpgate::sim
