// Loads, stores and atomics through global, flat, scratch and buffer addresses; scalar loads; the cache controls.
#include <utility>

#include "sim/isa/addressing.hpp"
#include "sim/isa/opcodes.hpp"
#include "sim/machine/global_port.hpp"
#include "sim/machine/workgroup.hpp"

namespace ulpgate::sim {
namespace {

using Half = Access::Half;

// Returns the place of a lane's bytes in Wave::scratch.
size_t scratch_index(const Wave& wave, int lane, uint32_t address, uint32_t bytes) {
  const size_t size = wave.scratch.size() / kLanes;
  if (size_t{address} + bytes <= size) return lane * size + address;
  wave.stop(Fault::kOutOfBounds, lane,
            "an access to " + std::to_string(bytes) + " bytes at scratch address " + std::to_string(address) +
                ", where a lane has " + std::to_string(size));
}

// A flat instruction is entered in lgkmcnt only if it reaches the LDS.
Stamp issue(Wave& wave, const Instruction& in, const Addresses& addresses, Lds::Kind kind) {
  const Operand& dest = in.operands[kLoaded];
  if (addresses.lds != 0) {
    wave.group->lds.begin(wave, wave.issue(kLdsCounter, dest), kind);

    wave.group->work.lds_conflict_cycles += bank_conflict_cycles(
        addresses.low_halves(), addresses.lds, in.opcode->access.bytes, in.operands[kStored].exists());
  }
  return wave.issue(kMemoryCounter, addresses.lds != 0 && addresses.lds == wave.exec() ? Operand{} : dest);
}

// A lane that is out of a buffer's range writes zeros.
void put_in_lds(Wave& wave, const Instruction& in, Stamp stamp, Transfer& transfer) {
  const uint32_t bytes = std::max<uint32_t>(in.opcode->access.bytes, 4), pitch = std::bit_ceil(bytes);
  const uint32_t first = wave.registers.scalar(kM0) + in.offsets[0];
  Lds& lds = wave.group->lds;
  lds.begin(wave, stamp, Lds::kFromMemory);
  Lanes addresses;
  for (int lane = 0; lane < kLanes; ++lane) addresses[lane] = first + lane * pitch;
  lds.write(wave.exec(), addresses, bytes, transfer);
}

void run_load(Wave& wave, const Instruction& in) {
  const Addresses addresses(wave, in);
  const Stamp stamp = issue(wave, in, addresses, Lds::kPlain);
  const Access& access = in.opcode->access;
  Transfer transfer;
  GlobalPort port(wave, in.sc1 ? Visibility::kCoherentLoad : Visibility::kPlainLoad);
  port.load(addresses, transfer);
  if (addresses.lds != 0) wave.group->lds.read(addresses.lds, addresses.low_halves(), access.bytes, transfer);
  for_each_lane(addresses.scratch, [&](int lane) {
    const size_t index = scratch_index(wave, lane, addresses.of_lane[lane], access.bytes);
    copy_bytes(transfer.data_of(lane), &wave.scratch[index], access.bytes);
    copy_bytes(transfer.undefined_of(lane), &wave.scratch_undefined[index], access.bytes);
  });
  if (in.sc1 && addresses.global != 0) wave.group->observe(wave, addresses.first_global(), transfer);
  in.to_lds ? put_in_lds(wave, in, stamp, transfer) : transfer.put_in(wave.registers, in.operands[kLoaded], access);
}

void run_store(Wave& wave, const Instruction& in) {
  const Addresses addresses(wave, in);
  const Stamp stamp = issue(wave, in, addresses, Lds::kPlain);
  const Access& access = in.opcode->access;
  Transfer transfer;
  transfer.take_from(wave.registers, in.operands[kStored], access);
  if (addresses.global != 0) {
    GlobalPort port(wave, Visibility::kWriter, wave.group->visibility.store(wave, stamp, in.sc1));
    for_each_lane(addresses.global,
                  [&](int lane) { port.store(lane, addresses.of_lane[lane], addresses.bytes[lane], transfer); });
    wave.group->has_progressed |= !in.sc1;
  }
  if (addresses.lds != 0) wave.group->lds.write(addresses.lds, addresses.low_halves(), access.bytes, transfer);
  for_each_lane(addresses.scratch, [&](int lane) {
    const size_t index = scratch_index(wave, lane, addresses.of_lane[lane], access.bytes);
    copy_bytes(&wave.scratch[index], transfer.data_of(lane), access.bytes);
    copy_bytes(&wave.scratch_undefined[index], transfer.undefined_of(lane), access.bytes);
  });
}

void run_atomic(Wave& wave, const Instruction& in) {
  const Addresses addresses(wave, in);
  if (addresses.scratch != 0) wave.stop_unsupported("an atomic on scratch");
  const Stamp stamp = issue(wave, in, addresses, Lds::kAtomic);
  const Access& access = in.opcode->access;
  const bool returns = in.operands[kLoaded].exists();
  Workgroup& group = *wave.group;
  Transfer old;
  if (addresses.global != 0) {
    const uint64_t first = addresses.first_global();
    GlobalPort port(wave, Visibility::kWriter,
                    returns ? group.visibility.exchange(first) : group.visibility.store(wave, stamp, true));
    for_each_lane(addresses.global, [&](int lane) {
      if (addresses.bytes[lane] < access.bytes) return;
      port.update(lane, addresses.of_lane[lane], access.bytes, AtomicOperands(wave.registers, in, lane), old);
    });
    if (returns) group.observe(wave, first, old);
  }
  for_each_lane(addresses.lds, [&](int lane) {
    group.lds.update(lane, addresses.of_lane[lane], access.bytes, AtomicOperands(wave.registers, in, lane), old);
  });
  old.put_in(wave.registers, in.operands[kLoaded], access);
}

// The compiler widens scalar loads within 16 aligned bytes, so what lies there beyond an allocation is only undefined.
void run_scalar_load(Wave& wave, const Instruction& in) {
  Registers& registers = wave.registers;
  const Operand& dest = in.operands[kLoaded];
  const uint64_t address =
      (registers.read(in.operands[kBase]) + registers.read(in.operands[kScalarOffset]) + in.offsets[0]) & ~uint64_t{3};
  const uint32_t bytes = 4 * dest.count;
  GlobalPort port(wave, in.sc1 ? Visibility::kCoherentLoad : Visibility::kScalarLoad);
  uint32_t inside = port.available(address, bytes);
  if ((address + inside - 1) / 16 != (address + bytes - 1) / 16) inside = bytes;

  // Its 64 bytes at most lie in the first four lanes of a transfer.
  Transfer transfer;
  for (uint32_t at = 0; at < inside; at += kMostLaneBytes) {
    port.load(at / kMostLaneBytes, address + at, std::min<uint32_t>(inside - at, kMostLaneBytes), transfer);
  }
  for (uint32_t at = inside; at < bytes; ++at) transfer.undefined_of(at / kMostLaneBytes)[at % kMostLaneBytes] = 0xFF;
  for (int i = 0; i < dest.count; ++i) {
    registers.scalar(dest.reg + i) = transfer.data[i / 4][i % 4];
    registers.define(dest.reg + i);
    if (transfer.has_undefined) registers.set_undefined(dest.reg + i, &transfer.undefined[i / 4][i % 4]);
  }
  if (in.sc1) wave.group->observe(wave, address, transfer);
  wave.issue(kScalarCounter, dest);
}

// Printed as: [destination], address, [data], [base]; for a buffer: [destination or data], address, descriptor,
// soffset.
template <bool kLoads, bool kStores>
bool bind(Instruction& in) {
  const auto printed = std::exchange(in.operands, {});
  const Operand* next = printed.data();
  const bool returns = kLoads && !in.to_lds && (!kStores || in.sc0);
  Operand& data = in.operands[kStored];
  if (in.opcode->variant == kBuffer) {
    if (returns) in.operands[kLoaded] = *next;
    if (kStores) data = *next;
    next += returns || kStores ? 1 : 0;
    for (const Slot slot : {kAddress, kBase, kScalarOffset}) in.operands[slot] = *next++;
  } else {
    if (returns) in.operands[kLoaded] = *next++;
    in.operands[kAddress] = *next++;
    if (kStores) data = *next++;
    in.operands[kBase] = *next;
  }
  if (const int dwords = in.opcode->access.bytes / 4; kLoads && kStores && data.count > dwords) {
    data.count = dwords;
    in.operands[kCompared] = data;
    in.operands[kCompared].reg += dwords;
    if (returns) in.operands[kLoaded].count = dwords;
  }
  if (in.to_lds) in.traits |= kReadsM0;
  in.operand_count = in.operands.size();
  return !in.to_lds || (!kStores && !in.opcode->access.is_signed);
}

bool bind_load_to_lds(Instruction& in) {
  in.to_lds = true;
  return bind<true, false>(in);
}

bool bind_scalar_load(Instruction& in) {
  in.operands[kScalarOffset] = in.operands[2];
  in.operands[kBase] = std::exchange(in.operands[1], {});
  in.operand_count = kScalarOffset + 1;
  return true;
}

void add_space(std::string_view prefix, Space space) {
  const auto add = [&](const std::string& name, Handler run, bool (*binder)(Instruction&), Access access) -> Opcode& {
    return add_opcode(join({prefix, name}), {.run = run,
                                             .unit = Unit::kMemory,
                                             .traits = kReadsExec | kAccessesMemory,
                                             .accepts = kAddressing,
                                             .variant = space,
                                             .access = access,
                                             .bind = binder});
  };
  constexpr std::array<std::pair<const char*, Access>, 10> kSizes{{{"byte", {1}},
                                                                   {"ubyte", {1}},
                                                                   {"sbyte", {1, true}},
                                                                   {"short", {2}},
                                                                   {"ushort", {2}},
                                                                   {"sshort", {2, true}},
                                                                   {"dword", {4}},
                                                                   {"dwordx2", {8}},
                                                                   {"dwordx3", {12}},
                                                                   {"dwordx4", {16}}}};
  for (const auto& [size, access] : kSizes) {
    add(join({"load_", size}), run_load, bind<true, false>, access);
    add(join({"load_lds_", size}), run_load, bind_load_to_lds, access);
    add(join({"store_", size}), run_store, bind<false, true>, access);
    if (access.bytes > 2) continue;
    add(join({"load_", size, "_d16"}), run_load, bind<true, false>, access).access.half = Half::kLow;
    add(join({"load_", size, "_d16_hi"}), run_load, bind<true, false>, access).access.half = Half::kHigh;
    add(join({"store_", size, "_d16_hi"}), run_store, bind<false, true>, access).access.half = Half::kHigh;
  }
  for (const Atomic& atomic : atomics()) {
    if (atomic.global_name == nullptr) continue;
    add(join({"atomic_", atomic.global_name}), run_atomic, bind<true, true>, {atomic.bytes}).update = atomic.update;
  }
}

}  // namespace

void add_memory_opcodes() {
  add_space("global_", kGlobal);
  add_space("flat_", kFlat);
  add_space("scratch_", kScratch);
  add_space("buffer_", kBuffer);
  for (const char* size : {"", "x2", "x4", "x8", "x16"}) {
    add_opcode(join({"s_load_dword", size}),
               {.run = run_scalar_load, .traits = kAccessesMemory, .accepts = kAddressing, .bind = bind_scalar_load});
  }
  const Opcode cache_control{.unit = Unit::kMemory, .dests = 0, .accepts = kAddressing};
  add_opcode("buffer_wbl2", cache_control).run = [](Wave& wave, const Instruction& in) {
    const Stamp stamp = wave.issue(kMemoryCounter, {});
    if (in.sc1) wave.group->visibility.release(wave, stamp);
  };
  add_opcode("buffer_inv", cache_control).run = [](Wave& wave, const Instruction& in) {
    wave.issue(kMemoryCounter, {});
    if (in.sc1) wave.group->visibility.acquire();
  };
}

}  // namespace ulpgate::sim
