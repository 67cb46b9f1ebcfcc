#include "sim/machine/lds.hpp"

#include <algorithm>

#include "sim/machine/workgroup.hpp"

namespace ulpgate::sim {
namespace {

constexpr int kStampShift = 6;
constexpr uint32_t kLowBits = (1U << kStampShift) - 1;
constexpr Stamp kStampsInEpoch = (Stamp{1} << (32 - kStampShift)) - 2;

// The bytes of dword `dword` that lie in [address, address + bytes), as 4 bits.
uint32_t bytes_in(uint32_t dword, uint32_t address, uint32_t bytes) {
  const uint32_t first = std::max(address, 4 * dword) % 4, end = std::min(address + bytes - 4 * dword, 4U);
  return (1U << end) - (1U << first);
}

template <class T>
void grow(std::vector<T>& items, size_t size) {
  if (items.size() < size) items.resize(size);
}

}  // namespace

void Lds::reset(uint32_t bytes, int waves, Stamp now) {
  bytes_ = bytes;
  read_stride_ = (waves + 3) / 4 * 4;
  const size_t dwords = (bytes + 3) / 4;
  data_.assign(bytes, 0xFF);
  undefined_.assign(bytes, 0xFF);
  grow(writes_, dwords);
  grow(reads_, dwords * read_stride_);
  synchronized_.fill(limit_for(now));
}

Lds::Mark Lds::limit_for(Stamp stamp) const {
  return std::min(std::max(stamp, epoch_) - epoch_, kStampsInEpoch) << kStampShift | kLowBits;
}

void Lds::synchronize(const Wave& wave) {
  synchronized_[kPlain + wave.index] = limit_for(wave.scoreboard.completed(kLdsCounter));
  synchronized_[kAtomic + wave.index] = synchronized_[kPlain + wave.index];
  synchronized_[kFromMemory + wave.index] = limit_for(wave.scoreboard.completed(kMemoryCounter));
}

void Lds::begin(Wave& wave, Stamp stamp, Kind kind) {
  if (stamp - epoch_ > kStampsInEpoch) {
    epoch_ = stamp - 1;
    for (std::vector<Mark>* marks : {&writes_, &byte_writes_, &reads_}) std::ranges::fill(*marks, 0);
    synchronized_.fill(kLowBits);
  }
  wave_ = &wave;
  mark_ = (stamp - epoch_) << kStampShift | kind;
  recent_code_[(stamp - epoch_) % recent_code_.size()] = wave.group->code_address(wave);

  constexpr Mark kAny = kByteWise - 1;
  const bool is_from_memory = kind == kFromMemory;
  harmless_ = synchronized_;
  harmless_[kPlain + wave.index] = is_from_memory ? limit_for(wave.scoreboard.completed(kLdsCounter)) : kAny;
  harmless_[kAtomic + wave.index] = harmless_[kPlain + wave.index];
  harmless_[kFromMemory + wave.index] = is_from_memory ? kAny : limit_for(wave.scoreboard.completed(kMemoryCounter));
  if (kind == kAtomic) std::fill_n(&harmless_[kAtomic], kMostWaves, kAny);
}

bool Lds::is_in_bounds(int lane, uint32_t address, uint32_t bytes) const {
  if (uint64_t{address} + bytes <= bytes_) return true;
  if (wave_->should_report(Fault::kOutOfBounds)) {
    wave_->report(Fault::kOutOfBounds, lane,
                  "an access to " + std::to_string(bytes) + " bytes at LDS address " + std::to_string(address) +
                      ", where the workgroup has " + std::to_string(bytes_));
  }
  return false;
}

void Lds::report_race(int lane, uint32_t address, bool is_write, Mark earlier, int wave, bool was_write) const {
  const bool is_own = wave == wave_->index;
  const Fault fault = is_own ? Fault::kMissingWait : Fault::kLdsRace;
  if (!wave_->should_report(fault)) return;
  std::string cause = "LDS address " + std::to_string(address) + (is_write ? " is written after " : " is read after ");
  cause += (is_own ? "this wave" : "wave " + std::to_string(wave)) + (was_write ? " wrote it" : " read it");
  if ((mark_ >> kStampShift) - (earlier >> kStampShift) < recent_code_.size()) {
    cause += " at " + wave_->group->describe_code(recent_code_[(earlier >> kStampShift) % recent_code_.size()]);
  }
  cause += (earlier & kFromMemory) != 0 ? ", without s_waitcnt vmcnt" : ", without s_waitcnt lgkmcnt";
  wave_->report(fault, lane, cause + (is_own ? " between them" : " and then a barrier between them"));
}

// `written` is null for a read. Writing the value that is there already is no race with the write that put it there.
inline void Lds::check_writes(int lane, uint32_t address, uint32_t bytes, const uint8_t* written) const {
  bool is_suspect = false;
  for (uint32_t dword = address / 4; dword * 4 < address + bytes; ++dword) {
    is_suspect |= writes_[dword] > harmless_[writes_[dword] & kLowBits];
  }
  for (uint32_t at = address; is_suspect && at < address + bytes; ++at) {
    const Mark mark = writes_[at / 4] == kByteWise ? byte_writes_[at] : writes_[at / 4];
    if (mark <= harmless_[mark & kLowBits] || (written != nullptr && written[at - address] == data_[at])) continue;
    return report_race(lane, at, written != nullptr, mark, static_cast<int>(mark % kMostWaves), true);
  }
}

void Lds::check_reads(int lane, uint32_t address, uint32_t bytes) const {
  const uint32_t first = address / 4, end = (address + bytes + 3) / 4;
  for (uint32_t dword = first; dword < end; ++dword) {
    for (int wave = 0; wave < read_stride_; ++wave) {
      const Mark mark = reads_[dword * read_stride_ + wave];
      const uint32_t shared = mark & bytes_in(dword, address, bytes);
      if (shared == 0 || mark <= harmless_[(mark & kAtomic) + wave]) continue;
      return report_race(lane, 4 * dword + std::countr_zero(shared), true, mark, wave, (mark & kAtomic) != 0);
    }
  }
}

inline void Lds::mark_read(uint32_t address, uint32_t bytes) {
  const Mark now = mark_;
  const size_t stride = read_stride_;
  Mark* mark = &reads_[address / 4 * stride + wave_->index];
  for (uint32_t dword = address / 4; dword * 4 < address + bytes; ++dword, mark += stride) {
    *mark = now | bytes_in(dword, address, bytes) | (*mark > synchronized_[wave_->index] ? *mark & 15 : 0);
  }
}

void Lds::mark_write(uint32_t address, uint32_t bytes) {
  const Mark now = mark_ | wave_->index;
  if ((address | bytes) % 4 == 0) {
    for (uint32_t i = 0; i < bytes / 4; ++i) writes_[address / 4 + i] = now;
    return;
  }
  grow(byte_writes_, 4 * writes_.size());
  for (uint32_t at = address; at < address + bytes; ++at) {
    Mark& whole = writes_[at / 4];
    if (whole != kByteWise) std::fill_n(&byte_writes_[at & ~3U], 4, whole);
    whole = kByteWise;
    byte_writes_[at] = now;
  }
}

void Lds::read_lane(int lane, uint32_t address, uint32_t bytes, Transfer& transfer) {
  if (!is_in_bounds(lane, address, bytes)) return;
  check_writes(lane, address, bytes, nullptr);
  mark_read(address, bytes);
  copy_bytes(transfer.data_of(lane), &data_[address], bytes);
  std::array<uint64_t, 2> undefined{};
  copy_bytes(undefined.data(), &undefined_[address], bytes);
  if ((undefined[0] | undefined[1]) != 0) std::memcpy(transfer.undefined_of(lane), undefined.data(), sizeof undefined);
}

void Lds::write_lane(int lane, uint32_t address, uint32_t bytes, Transfer& transfer) {
  if (!is_in_bounds(lane, address, bytes)) return;
  check_writes(lane, address, bytes, transfer.data_of(lane));
  check_reads(lane, address, bytes);
  mark_write(address, bytes);
  copy_bytes(&data_[address], transfer.data_of(lane), bytes);
  static constexpr std::array<uint8_t, kMostLaneBytes> kDefined{};
  copy_bytes(&undefined_[address], transfer.has_undefined ? transfer.undefined_of(lane) : kDefined.data(), bytes);
}

void Lds::update(int lane, uint32_t address, uint32_t bytes, const AtomicOperands& operands, Transfer& transfer) {
  if (!is_in_bounds(lane, address, bytes)) return;
  read_lane(lane, address, bytes, transfer);
  check_reads(lane, address, bytes);
  mark_write(address, bytes);
  AtomicOperands::Value value;
  std::memcpy(&value.bits, &data_[address], bytes);
  std::memcpy(&value.undefined, &undefined_[address], bytes);
  value = operands.apply(value);
  std::memcpy(&data_[address], &value.bits, bytes);
  std::memcpy(&undefined_[address], &value.undefined, bytes);
}

}  // namespace ulpgate::sim
