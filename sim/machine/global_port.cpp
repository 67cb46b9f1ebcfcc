#include "sim/machine/global_port.hpp"

#include <utility>

#include "sim/isa/addressing.hpp"
#include "sim/machine/launch.hpp"

namespace ulpgate::sim {
namespace {

// Visits each dword of an access: the offset and the count of its bytes there, and those bytes as 4 bits.
template <class Visit>
void for_each_dword(uint64_t offset, uint32_t bytes, Visit visit) {
  for (const uint64_t end = offset + bytes; offset < end; offset = offset / 4 * 4 + 4) {
    const auto count = static_cast<uint32_t>(std::min(4 - offset % 4, end - offset));
    visit(offset, count, ((1U << count) - 1) << offset % 4);
  }
}

template <class T>
void update_atomically(uint8_t* place, const AtomicOperands& operands, AtomicOperands::Value& old,
                       AtomicOperands::Value& result) {
  const std::atomic_ref<T> word(*reinterpret_cast<T*>(place));
  T seen = word.load();
  do {
    old.bits = seen;
    result = operands.apply(old);
  } while (!word.compare_exchange_weak(seen, result.bits));
}

}  // namespace

void GlobalPort::count_traffic() {
  Work& work = wave_.group->work;
  if (loaded_bytes_ != 0) allocation_->loaded_bytes += loaded_bytes_;
  if (stored_bytes_ != 0) allocation_->stored_bytes += stored_bytes_;
  work.loaded_bytes += loaded_bytes_;
  work.stored_bytes += stored_bytes_;
  loaded_bytes_ = stored_bytes_ = 0;
}

// Returns the offset in allocation_.
inline uint64_t GlobalPort::locate(int lane, uint64_t address, uint32_t bytes, const char* verb) {
  if (allocation_ == nullptr || !allocation_->holds(address, bytes)) [[unlikely]] {
    count_traffic();
    const Memory& memory = wave_.group->launch().memory;
    allocation_ = memory.find(address);
    if (allocation_ == nullptr || !allocation_->holds(address, bytes)) {
      wave_.stop(Fault::kOutOfBounds, lane, verb + memory.describe_stray(address, bytes));
    }
  }
  return address - allocation_->address();
}

uint32_t GlobalPort::available(uint64_t address, uint32_t bytes) {
  const uint64_t offset = locate(0, address, 1, "a scalar load of at least ");
  return std::min<uint64_t>(bytes, allocation_->size() - offset);
}

void GlobalPort::check_race(int lane, uint64_t offset, Shadow shadow, const char* verb) const {
  const Visibility& visibility = wave_.group->visibility;
  const char* lack = visibility.lack(shadow.batch, reader_);
  if (lack == nullptr || !wave_.should_report(Fault::kWorkgroupRace)) return;
  const Dim3 writer = wave_.group->launch().index_of(visibility.writer_of(shadow.batch));
  wave_.report(Fault::kWorkgroupRace, lane,
               "byte " + std::to_string(offset) + " of an allocation of " + std::to_string(allocation_->size()) + verb +
                   " after workgroup " + describe(writer) + " stored it, " + lack);
}

void GlobalPort::check_load(int lane, uint64_t offset, uint32_t bytes, Transfer& transfer) {
  for_each_dword(offset, bytes, [&](uint64_t at, uint32_t count, uint32_t mask) {
    const uint8_t flags = allocation_->page_flags(at);
    const Shadow shadow = (flags & Allocation::kHasShadows) != 0 ? allocation_->shadow(at).load() : Shadow{};
    if ((shadow.written & mask) != 0) check_race(lane, at, shadow, " is read");
    if ((flags & Allocation::kDefined) != 0 || (shadow.defined & mask) == mask) return;
    for (uint64_t byte = at; byte < at + count; ++byte) {
      if ((shadow.defined >> byte % 4 & 1) == 0) transfer.undefined_of(lane)[byte - offset] = 0xFF;
    }
  });
}

void GlobalPort::load(int lane, uint64_t address, uint32_t bytes, Transfer& transfer) {
  const uint64_t offset = locate(lane, address, bytes, "a load of ");
  copy_bytes(transfer.data_of(lane), allocation_->data() + offset, bytes);
  loaded_bytes_ += bytes;
  if (!Allocation::is_plain(allocation_->all_page_flags(), offset, bytes)) check_load(lane, offset, bytes, transfer);
}

// The usual lane lies in the allocation of the lane before it, and in pages that need no check.
void GlobalPort::load(const Addresses& addresses, Transfer& transfer) {
  uint64_t first = 0, size = 0, plain_bytes = 0;
  uint8_t* flags = nullptr;
  for_each_lane(addresses.global, [&](int lane) {
    const uint64_t address = addresses.of_lane[lane], offset = address - first, bytes = addresses.bytes[lane];
    if (offset < size && bytes <= size - offset && Allocation::is_plain(flags, offset, bytes)) [[likely]] {
      copy_bytes(transfer.data_of(lane), std::bit_cast<const void*>(address), bytes);
      plain_bytes += bytes;
      return;
    }
    loaded_bytes_ += std::exchange(plain_bytes, 0);
    load(lane, address, bytes, transfer);
    first = allocation_->address(), size = allocation_->size(), flags = allocation_->all_page_flags();
  });
  loaded_bytes_ += plain_bytes;
}

void GlobalPort::mark_stored(int lane, uint64_t offset, uint32_t bytes, const uint8_t* data, const uint8_t* undefined) {
  allocation_->note_store(offset);
  allocation_->note_store(offset + bytes - 1);
  stored_bytes_ += bytes;
  for_each_dword(offset, bytes, [&](uint64_t at, uint32_t count, uint32_t mask) {
    uint32_t lost = 0;
    for (uint32_t i = 0; undefined != nullptr && i < count; ++i) {
      lost |= static_cast<uint32_t>(undefined[at - offset + i] != 0) << (at + i) % 4;
    }
    if (lost != 0)
      allocation_->note_undefined_store(at / 4 * 4 + std::countr_zero(lost), wave_.group->site(wave_, lane));

    const std::atomic_ref<Shadow> shadow = allocation_->shadow(at);
    Shadow old = shadow.load(std::memory_order_acquire);
    // Storing the value that is there already is no race.
    if (data != nullptr && (old.written & mask) != 0 &&
        std::memcmp(data + (at - offset), allocation_->data() + at, count) != 0) {
      check_race(lane, at, old, " is overwritten");
    }
    if (mask == 15) return shadow.store({15 & ~lost, lost != 0, 15, batch_}, std::memory_order_release);
    const auto merged = [&] {
      return Shadow{(old.defined | mask) & ~lost, old.is_tainted != 0 || lost != 0,
                    old.batch == batch_ ? old.written | mask : mask, batch_};
    };
    while (!shadow.compare_exchange_weak(old, merged())) continue;
  });
}

void GlobalPort::store(int lane, uint64_t address, uint32_t bytes, Transfer& transfer) {
  const uint64_t offset = locate(lane, address, bytes, "a store of ");
  mark_stored(lane, offset, bytes, transfer.data_of(lane),
              transfer.has_undefined ? transfer.undefined_of(lane) : nullptr);
  copy_bytes(allocation_->data() + offset, transfer.data_of(lane), bytes);
}

void GlobalPort::update(int lane, uint64_t address, uint32_t bytes, const AtomicOperands& operands,
                        Transfer& transfer) {
  const uint64_t offset = locate(lane, address, bytes, "an atomic on ");
  if (address % bytes != 0) wave_.stop(Fault::kOutOfBounds, lane, "an atomic at the unaligned address " + hex(address));
  loaded_bytes_ += bytes;
  check_load(lane, offset, bytes, transfer);
  AtomicOperands::Value old, result;
  if (transfer.has_undefined) std::memcpy(&old.undefined, transfer.undefined_of(lane), sizeof old.undefined);
  (bytes == 4 ? update_atomically<uint32_t> : update_atomically<uint64_t>)(allocation_->data() + offset, operands, old,
                                                                           result);
  std::memcpy(transfer.data_of(lane), &old.bits, sizeof old.bits);
  const auto undefined = std::bit_cast<std::array<uint8_t, 8>>(result.undefined);
  mark_stored(lane, offset, bytes, nullptr, result.undefined != 0 ? undefined.data() : nullptr);
}

}  // namespace ulpgate::sim
