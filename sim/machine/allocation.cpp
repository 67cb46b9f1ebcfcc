#include "sim/machine/allocation.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace ulpgate::sim {
namespace {

constexpr uint64_t kPageBytes = Allocation::kPageBytes;
// A range that neither Linux nor AddressSanitizer hands out by itself.
constexpr uint64_t kFirstAddress = uint64_t{1} << 45, kAddresses = uint64_t{1} << 45;
constexpr uint64_t kGapBytes = 64 << 20;

uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

// Visits the part of [offset, offset + bytes) in each page.
template <class Visit>
void for_each_page(uint64_t offset, uint64_t bytes, Visit visit) {
  for (const uint64_t end = offset + bytes; offset < end; offset = round_up(offset + 1, kPageBytes)) {
    visit(offset, std::min(end, round_up(offset + 1, kPageBytes)));
  }
}

}  // namespace

std::shared_ptr<uint8_t> map_pages(uint64_t bytes, uint64_t wanted_address) {
  void* pages = mmap(std::bit_cast<void*>(wanted_address), bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<uint8_t*>(pages), [bytes](uint8_t* first) { munmap(first, bytes); }};
}

Allocation::Allocation(std::shared_ptr<uint8_t> data, uint64_t size, bool is_host_visible)
    : data_(std::move(data)),
      shadows_(map_pages(round_up(size, kPageBytes) + size / kPageBytes + 1)),
      pages_(shadows_, shadows_.get() + round_up(size, kPageBytes)),
      size_(size),
      is_host_visible_(is_host_visible) {
  if (is_host_visible) set_defined(0, size, true);
}

// From here on the page's shadows say which bytes are defined. Other threads may be storing to it.
void Allocation::give_shadows(uint64_t offset) {
  if ((page_flags(offset) & kDefined) != 0) {
    const uint64_t first = offset / kPageBytes * kPageBytes;
    for (uint64_t at = first; at < first + kPageBytes; at += 4) {
      Shadow old = shadow(at).load();
      while (!shadow(at).compare_exchange_weak(old, {15, 0, old.written, old.batch})) continue;
    }
  }
  page(offset) = (page_flags(offset) & ~kDefined) | kHasShadows;
}

void Allocation::set_byte(uint64_t offset, bool is_defined, bool is_tainted) {
  Shadow& state = shadows()[offset / 4];
  state.defined = (state.defined & ~(1U << offset % 4)) | static_cast<uint32_t>(is_defined) << offset % 4;
  state.is_tainted = is_tainted || (state.is_tainted != 0 && state.defined != 15);
}

void Allocation::set_defined(uint64_t offset, uint64_t bytes, bool is_defined) {
  for_each_page(offset, bytes, [&](uint64_t first, uint64_t end) {
    const uint8_t flags = page_flags(first);
    if (is_defined ? (flags & kDefined) != 0 : flags == 0) return;
    if (first % kPageBytes == 0 && end == std::min(first + kPageBytes, size_)) {
      if ((flags & kHasShadows) != 0) std::fill_n(&shadows()[first / 4], kPageBytes / 4, Shadow{});
      page(first) = is_defined ? kDefined : 0;
      taints_.erase(first / kPageBytes);
      return;
    }
    give_shadows(first);
    for (uint64_t at = first; at < end; ++at) {
      set_byte(at, is_defined, false);
      if (!is_defined) shadows()[at / 4].is_tainted = 0;
    }
  });
}

void Allocation::copy_state(uint64_t offset, Allocation& from, uint64_t from_offset, uint64_t bytes) {
  for_each_page(from_offset, bytes, [&](uint64_t first, uint64_t end) {
    const uint64_t to = offset + first - from_offset;
    const uint8_t flags = from.page_flags(first);
    if (flags == 0 || (flags & kDefined) != 0) return set_defined(to, end - first, flags != 0);
    for (uint64_t i = 0; i < end - first; ++i) {
      const bool is_tainted = from.is_tainted(first + i);
      if (is_tainted) note_undefined_store(to + i, from.taints_.at(first / kPageBytes).site);
      give_shadows(to + i);
      set_byte(to + i, (from.shadows()[(first + i) / 4].defined >> (first + i) % 4 & 1) != 0, is_tainted);
    }
  });
}

bool Allocation::is_tainted(uint64_t offset) const {
  const Shadow state = shadow(offset).load();
  return (page_flags(offset) & kDefined) == 0 && state.is_tainted != 0 && (state.defined >> offset % 4 & 1) == 0;
}

std::optional<Finding> Allocation::find_taint(uint64_t offset, uint64_t bytes) const {
  const auto end = taints_.lower_bound(round_up(offset + bytes, kPageBytes) / kPageBytes);
  for (auto entry = taints_.lower_bound(offset / kPageBytes); entry != end; ++entry) {
    const auto& [number, taint] = *entry;
    const uint64_t last = std::min(offset + bytes, (number + 1) * kPageBytes);
    uint64_t at = std::max(offset, number * kPageBytes);
    if (taint.offset >= at && taint.offset < last && is_tainted(taint.offset)) at = taint.offset;
    while (at < last && !is_tainted(at)) ++at;
    if (at == last) continue;
    return make_finding(Fault::kUndefinedData,
                        "undefined data reaches the host, at byte " + std::to_string(at) + " of an allocation of " +
                            std::to_string(size_) + (at == taint.offset ? "" : " (the store named is one near it)"),
                        taint.site);
  }
  return std::nullopt;
}

void Allocation::note_first_store(uint64_t offset) {
  const std::lock_guard lock(mutex_);
  if ((page(offset).fetch_or(kWrittenInLaunch | kHasShadows) & kWrittenInLaunch) == 0) {
    written_pages_.push_back(offset / kPageBytes * kPageBytes);
  }
}

void Allocation::note_undefined_store(uint64_t offset, const Site& site) {
  const std::lock_guard lock(mutex_);
  give_shadows(offset);
  const auto [entry, is_new] = taints_.try_emplace(offset / kPageBytes, Taint{offset, site});
  if (!is_new && !is_tainted(entry->second.offset)) entry->second = {offset, site};
}

void Allocation::end_launch() {
  for (const uint64_t first : written_pages_) {
    uint32_t defined = 15;
    for (Shadow* state = &shadows()[first / 4]; state != &shadows()[(first + kPageBytes) / 4]; ++state) {
      defined &= state->defined;
      *state = {state->defined, state->is_tainted, 0, 0};
    }
    page(first) = (page_flags(first) & ~kWrittenInLaunch) | (defined == 15 ? kDefined : 0);
  }
  written_pages_.clear();
}

Allocation& Memory::add(const std::shared_ptr<uint8_t>& data, uint64_t bytes, bool is_host_visible) {
  const auto address = reinterpret_cast<uint64_t>(data.get());
  return allocations_.try_emplace(address, data, bytes, is_host_visible).first->second;
}

Allocation& Memory::allocate(uint64_t bytes, bool is_host_visible) {
  if (bytes > kDeviceBytes) throw std::bad_alloc();
  const uint64_t address = kFirstAddress + next_offset_;
  next_offset_ = (next_offset_ + round_up(bytes, kGapBytes) + kGapBytes) % kAddresses;
  return add(map_pages(std::max<uint64_t>(bytes, 1), address), bytes, is_host_visible);
}

Allocation& Memory::adopt(void* host_memory, uint64_t bytes) {
  return add({static_cast<uint8_t*>(host_memory), [](uint8_t*) {}}, bytes, true);
}

bool Memory::free(uint64_t address) { return allocations_.erase(address) > 0; }

uint64_t Memory::allocated_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [address, allocation] : allocations_) bytes += allocation.size();
  return bytes;
}

Allocation* Memory::find(uint64_t address) const {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin() || !std::prev(after)->second.holds(address, 1)) return nullptr;
  return const_cast<Allocation*>(&std::prev(after)->second);
}

std::string Memory::describe_stray(uint64_t address, uint64_t bytes) const {
  const std::string access = std::to_string(bytes) + " bytes at ";
  const auto after = allocations_.upper_bound(address + kGapBytes / 2);
  if (after != allocations_.begin()) {
    const Allocation& nearest = std::prev(after)->second;
    const auto offset = static_cast<int64_t>(address - nearest.address());
    if (offset < static_cast<int64_t>(nearest.size() + kGapBytes / 2)) {
      return access + "offset " + std::to_string(offset) + " of an allocation of " + std::to_string(nearest.size());
    }
  }
  return access + hex(address) + ", which is near no allocation";
}

std::vector<Finding> Memory::end_launch() {
  std::vector<Finding> findings;
  for (auto& [address, allocation] : allocations_) {
    allocation.end_launch();
    if (!allocation.is_host_visible()) continue;
    if (auto finding = allocation.find_taint(0, allocation.size())) {
      findings.push_back(std::move(*finding));
      allocation.set_defined(0, allocation.size(), true);
    }
  }
  return findings;
}

}  // namespace ulpgate::sim
