// Device memory. A device address is the host address of the same byte.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "sim/machine/finding.hpp"

namespace ulpgate::sim {

inline constexpr uint64_t kDeviceBytes = uint64_t{288} << 30;

// Zeroed pages that cost nothing until they are touched. Throws std::bad_alloc.
std::shared_ptr<uint8_t> map_pages(uint64_t bytes, uint64_t wanted_address = 0);

// What is known about one dword.
struct Shadow {
  uint32_t defined : 4;     // a bit for each byte; stale if the whole page is defined
  uint32_t is_tainted : 1;  // a kernel stored its undefined bytes
  uint32_t written : 4;     // the bytes that `batch` stored
  uint32_t batch : 23;      // of this launch, or 0
};

class Allocation {
 public:
  static constexpr uint64_t kPageBytes = 4096;
  // A page whose flags are 0 is wholly undefined.
  enum PageFlag : uint8_t { kDefined = 1, kHasShadows = 2, kWrittenInLaunch = 4 };

  Allocation(std::shared_ptr<uint8_t> data, uint64_t size, bool is_host_visible);

  uint8_t* data() const { return data_.get(); }
  uint64_t address() const { return reinterpret_cast<uint64_t>(data()); }
  uint64_t size() const { return size_; }
  bool is_host_visible() const { return is_host_visible_; }
  bool holds(uint64_t at, uint64_t bytes) const { return bytes <= size_ && at - address() <= size_ - bytes; }

  // Between launches.
  void set_defined(uint64_t offset, uint64_t bytes, bool is_defined);
  void copy_state(uint64_t offset, Allocation& from, uint64_t from_offset, uint64_t bytes);
  // The first of these bytes that a kernel stored undefined.
  std::optional<Finding> find_taint(uint64_t offset, uint64_t bytes) const;
  void end_launch();

  // During a launch, from any thread.
  uint8_t page_flags(uint64_t offset) const { return page(offset).load(std::memory_order_acquire); }
  uint8_t* all_page_flags() const { return pages_.get(); }
  // Whether these few bytes are defined, in pages that this launch has not stored to.
  static bool is_plain(uint8_t* all_flags, uint64_t offset, uint64_t bytes) {
    const auto flags = [=](uint64_t at) {
      return std::atomic_ref(all_flags[at / kPageBytes]).load(std::memory_order_relaxed) | kHasShadows;
    };
    return flags(offset) == (kDefined | kHasShadows) && flags(offset + bytes - 1) == (kDefined | kHasShadows);
  }
  std::atomic_ref<Shadow> shadow(uint64_t offset) const { return std::atomic_ref(shadows()[offset / 4]); }
  void note_store(uint64_t offset) {
    if ((page_flags(offset) & kWrittenInLaunch) == 0) note_first_store(offset);
  }
  // Before the shadow is changed.
  void note_undefined_store(uint64_t offset, const Site& site);

  std::atomic<uint64_t> loaded_bytes = 0, stored_bytes = 0;

 private:
  struct Taint {
    uint64_t offset;
    Site site;
  };

  std::atomic_ref<uint8_t> page(uint64_t offset) const { return std::atomic_ref(pages_.get()[offset / kPageBytes]); }
  Shadow* shadows() const { return reinterpret_cast<Shadow*>(shadows_.get()); }
  void note_first_store(uint64_t offset);
  void give_shadows(uint64_t offset);
  bool is_tainted(uint64_t offset) const;
  void set_byte(uint64_t offset, bool is_defined, bool is_tainted);

  std::shared_ptr<uint8_t> data_, shadows_, pages_;
  uint64_t size_;
  bool is_host_visible_;
  std::mutex mutex_;
  std::vector<uint64_t> written_pages_;
  std::map<uint64_t, Taint> taints_;  // one store for each page
};

// It does not change during a launch.
class Memory {
 public:
  // Device memory starts undefined. Allocations lie far apart, and addresses are not used again.
  Allocation& allocate(uint64_t bytes, bool is_host_visible = false);
  Allocation& adopt(void* host_memory, uint64_t bytes);
  bool free(uint64_t address);

  uint64_t allocated_bytes() const;
  Allocation* find(uint64_t address) const;
  // Says where an access that no allocation holds lies.
  std::string describe_stray(uint64_t address, uint64_t bytes) const;
  // Returns the undefined data that the launch left where the host can read it.
  std::vector<Finding> end_launch();

 private:
  Allocation& add(const std::shared_ptr<uint8_t>& data, uint64_t bytes, bool is_host_visible);

  std::map<uint64_t, Allocation> allocations_;
  uint64_t next_offset_ = 0;
};

}  // namespace ulpgate::sim
