// One instruction's accesses to global memory, lane by lane, with every check on them.
#pragma once

#include "sim/machine/visibility.hpp"

namespace ulpgate::sim {

class Allocation;
struct Addresses;
struct Shadow;

class GlobalPort {
 public:
  // `batch` is for the stores.
  GlobalPort(Wave& wave, Visibility::Reader reader, uint32_t batch = 0) : wave_(wave), reader_(reader), batch_(batch) {}
  GlobalPort(const GlobalPort&) = delete;
  GlobalPort& operator=(const GlobalPort&) = delete;
  ~GlobalPort() { count_traffic(); }

  // An access that no allocation holds stops the launch.
  void load(int lane, uint64_t address, uint32_t bytes, Transfer& transfer);
  void load(const Addresses& addresses, Transfer& transfer);
  void store(int lane, uint64_t address, uint32_t bytes, Transfer& transfer);
  // Leaves the old value in `transfer`.
  void update(int lane, uint64_t address, uint32_t bytes, const AtomicOperands& operands, Transfer& transfer);
  // How many of these bytes lie in the allocation that holds the first.
  uint32_t available(uint64_t address, uint32_t bytes);

 private:
  uint64_t locate(int lane, uint64_t address, uint32_t bytes, const char* verb);
  void check_load(int lane, uint64_t offset, uint32_t bytes, Transfer& transfer);
  void check_race(int lane, uint64_t offset, Shadow shadow, const char* verb) const;
  // `undefined` is null, or has bits for each byte. `data` is null for an atomic, which has checked for races.
  void mark_stored(int lane, uint64_t offset, uint32_t bytes, const uint8_t* data, const uint8_t* undefined);
  void count_traffic();

  Wave& wave_;
  Visibility::Reader reader_;
  uint32_t batch_;
  Allocation* allocation_ = nullptr;
  uint64_t loaded_bytes_ = 0, stored_bytes_ = 0;
};

}  // namespace ulpgate::sim
