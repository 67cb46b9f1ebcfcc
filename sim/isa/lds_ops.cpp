// Reads, writes and atomics on the LDS.
#include <utility>

#include "sim/isa/opcodes.hpp"
#include "sim/machine/workgroup.hpp"

namespace ulpgate::sim {
namespace {

using Half = Access::Half;

Lds& begin(Wave& wave, const Instruction& in, Lds::Kind kind = Lds::kPlain) {
  Lds& lds = wave.group->lds;
  lds.begin(wave, wave.issue(kLdsCounter, in.operands[kLoaded]), kind);
  return lds;
}

// They wrap at 32 bits. Counts the access's bank conflicts too.
Lanes addresses_of(Wave& wave, const Instruction& in, uint32_t offset, bool is_write) {
  const uint32_t* bases = wave.registers.vector(in.operands[kAddress].reg);
  Lanes addresses;
  for (int lane = 0; lane < kLanes; ++lane) addresses[lane] = bases[lane] + offset;
  wave.group->work.lds_conflict_cycles +=
      bank_conflict_cycles(addresses, wave.exec(), in.opcode->access.bytes, is_write);
  return addresses;
}

void read_into(Wave& wave, const Instruction& in, uint32_t offset, Transfer& transfer) {
  wave.group->lds.read(wave.exec(), addresses_of(wave, in, offset, false), in.opcode->access.bytes, transfer);
}

void write_from(Wave& wave, const Instruction& in, uint32_t offset, const Operand& source) {
  const Access& access = in.opcode->access;
  Transfer transfer;
  transfer.take_from(wave.registers, source, access);
  wave.group->lds.write(wave.exec(), addresses_of(wave, in, offset, true), access.bytes, transfer);
}

void run_read(Wave& wave, const Instruction& in) {
  begin(wave, in);
  Transfer transfer;
  read_into(wave, in, in.offsets[0], transfer);
  transfer.put_in(wave.registers, in.operands[kLoaded], in.opcode->access);
}

void run_write(Wave& wave, const Instruction& in) {
  begin(wave, in);
  write_from(wave, in, in.offsets[0], in.operands[kStored]);
}

// For the pairs, the variant is the bytes that an offset counts in.
void run_read_pair(Wave& wave, const Instruction& in) {
  begin(wave, in);
  std::array<Transfer, 2> transfers;
  for (int i = 0; i < 2; ++i) read_into(wave, in, in.offsets[i] * in.opcode->variant, transfers[i]);
  Operand half = in.operands[kLoaded];
  half.count /= 2;
  for (const Transfer& transfer : transfers) {
    transfer.put_in(wave.registers, half, in.opcode->access);
    half.reg += half.count;
  }
}

void run_write_pair(Wave& wave, const Instruction& in) {
  begin(wave, in);
  for (int i = 0; i < 2; ++i) write_from(wave, in, in.offsets[i] * in.opcode->variant, in.operands[kStored + i]);
}

// Among 16 lanes with n items each, item e of lane t is item (16e + t) % n of lane (16e + t) / n.
template <int kBits>
void transpose(Transfer::Bytes& bytes) {
  constexpr int kItems = 64 / kBits;
  std::array<uint64_t, kLanes> fetched;
  for (int lane = 0; lane < kLanes; ++lane) std::memcpy(&fetched[lane], &bytes[lane], 8);
  for (int lane = 0; lane < kLanes; ++lane) {
    const int t = lane % 16;
    uint64_t result = 0;
    for (int e = 0; e < kItems; ++e) {
      result |= (fetched[lane - t + (16 * e + t) / kItems] >> t % kItems * kBits & ((1 << kBits) - 1)) << e * kBits;
    }
    std::memcpy(&bytes[lane], &result, 8);
  }
}

template <int kBits>
void run_transposed_read(Wave& wave, const Instruction& in) {
  if (wave.exec() != kAllLanes) wave.stop_unsupported("a transposed read with inactive lanes");
  const uint32_t* bases = wave.registers.vector(in.operands[kAddress].reg);
  uint32_t misaligned = 0;
  for (int lane = 0; lane < kLanes; ++lane) misaligned |= (bases[lane] + in.offsets[0]) % 8;
  if (misaligned != 0) wave.stop_unsupported("a transposed read whose address is no multiple of 8");
  begin(wave, in);
  Transfer transfer;
  read_into(wave, in, in.offsets[0], transfer);
  transpose<kBits>(transfer.data);
  if (transfer.has_undefined) transpose<kBits>(transfer.undefined);
  transfer.put_in(wave.registers, in.operands[kLoaded], in.opcode->access);
}

void run_lds_atomic(Wave& wave, const Instruction& in) {
  Lds& lds = begin(wave, in, Lds::kAtomic);
  const Lanes addresses = addresses_of(wave, in, in.offsets[0], true);
  const Access& access = in.opcode->access;
  Transfer old;
  for_each_lane(wave.exec(), [&](int lane) {
    lds.update(lane, addresses[lane], access.bytes, AtomicOperands(wave.registers, in, lane), old);
  });
  old.put_in(wave.registers, in.operands[kLoaded], access);
}

// Printed as: [destination], address, [data], [second data]. An atomic has the compared value first.
template <bool kReturns>
bool bind(Instruction& in) {
  const auto printed = std::exchange(in.operands, {});
  const int address = kReturns ? 1 : 0;
  if (kReturns) in.operands[kLoaded] = printed[0];
  in.operands[kAddress] = printed[address];
  in.operands[kStored] = printed[address + 1];
  in.operands[kCompared] = printed[address + 2];
  if (in.opcode->update != nullptr && printed[address + 2].exists()) {
    std::swap(in.operands[kStored], in.operands[kCompared]);
  }
  in.operand_count = in.operands.size();
  return true;
}

Opcode& add(std::string_view name, Handler run, bool returns, Access access, uint32_t variant = 0) {
  return add_opcode(name, {.run = run,
                           .unit = Unit::kLds,
                           .traits = kReadsExec | kAccessesMemory,
                           .accepts = kAddressing,
                           .variant = variant,
                           .access = access,
                           .bind = returns ? bind<true> : bind<false>});
}

void add_narrow() {
  using Row = std::pair<const char*, Access>;
  for (const auto& [type, access] : {Row{"u8", {1}}, Row{"i8", {1, true}}, Row{"u16", {2}}, Row{"i16", {2, true}}}) {
    add(join({"ds_read_", type}), run_read, true, access);
    add(join({"ds_read_", type, "_d16"}), run_read, true, {access.bytes, access.is_signed, Half::kLow});
    add(join({"ds_read_", type, "_d16_hi"}), run_read, true, {access.bytes, access.is_signed, Half::kHigh});
  }
  add("ds_write_b8_d16_hi", run_write, false, {1, false, Half::kHigh});
  add("ds_write_b16_d16_hi", run_write, false, {2, false, Half::kHigh});
}

}  // namespace

void add_lds_opcodes() {
  add_narrow();
  for (const uint8_t bytes : {1, 2, 4, 8, 12, 16}) {
    const std::string bits = std::to_string(8 * bytes);
    add(join({"ds_write_b", bits}), run_write, false, {bytes});
    if (bytes >= 4) add(join({"ds_read_b", bits}), run_read, true, {bytes});
    if (bytes != 4 && bytes != 8) continue;
    add(join({"ds_read2_b", bits}), run_read_pair, true, {bytes}, bytes);
    add(join({"ds_read2st64_b", bits}), run_read_pair, true, {bytes}, 64 * bytes);
    add(join({"ds_write2_b", bits}), run_write_pair, false, {bytes}, bytes);
    add(join({"ds_write2st64_b", bits}), run_write_pair, false, {bytes}, 64 * bytes);
  }
  add("ds_read_b64_tr_b4", run_transposed_read<4>, true, {8});
  add("ds_read_b64_tr_b8", run_transposed_read<8>, true, {8});
  add("ds_read_b64_tr_b16", run_transposed_read<16>, true, {8});
  for (const Atomic& atomic : atomics()) {
    for (const bool returns : {false, true}) {
      add(join({"ds_", atomic.lds_name, returns ? "_rtn_" : "_", atomic.lds_type}), run_lds_atomic, returns,
          {atomic.bytes})
          .update = atomic.update;
    }
  }
}

}  // namespace ulpgate::sim
