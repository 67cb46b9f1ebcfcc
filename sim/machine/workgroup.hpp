// The waves of one workgroup, taking turns. The object is used again for one workgroup after another.
#pragma once

#include "sim/machine/finding.hpp"
#include "sim/machine/visibility.hpp"

namespace ulpgate::sim {

class Launch;

struct Work {
  std::array<uint64_t, kUnits> instructions{};
  uint64_t loaded_bytes = 0, stored_bytes = 0;
  uint64_t lds_conflict_cycles = 0;
};

// SplitMix64's output function.
constexpr uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// Thrown by Wave::stop.
struct Stopped {};

class Workgroup {
 public:
  enum class Outcome : uint8_t {
    kFinished,
    kBusy,
    kWaiting,  // every wave that could run has read the same value twice from memory that others write
  };

  void start(Launch& launch, uint32_t number);
  // Runs for a while, and adds its instructions to `steps`.
  Outcome run(uint64_t& steps);
  [[noreturn]] void stop_as_stuck(const std::string& why) const;

  // A wave has read this from `address` coherently.
  void observe(Wave& wave, uint64_t address, const Transfer& transfer);
  Stamp next_stamp() { return ++stamp_; }

  Launch& launch() const { return *launch_; }
  uint32_t number() const { return number_; }
  // Of the instruction that the wave runs, in the code object.
  uint64_t code_address(const Wave& wave) const { return wave.last_pc - image_address_; }
  std::string describe_code(uint64_t address) const;
  Site site(const Wave& wave, int lane) const;

  Lds lds;
  Visibility visibility;
  Work work;
  bool has_progressed = false;  // in the last call of run: it stored, or saw something new

 private:
  void start_wave(Wave& wave, int index);
  const Instruction& fetch(Wave& wave);
  void step(Wave& wave);
  uint32_t run_turn(Wave& wave);
  bool runs_in_circles(Wave& wave, uint64_t& steps);
  void pass_barrier();
  uint64_t draw() { return mix(random_ += 0x9E3779B97F4A7C15); }
  void shuffle_waves();

  Launch* launch_ = nullptr;
  uint32_t number_ = 0;
  uint64_t image_address_ = 0;
  std::vector<std::unique_ptr<Wave>> storage_;
  std::vector<Wave*> waves_;  // in the order of their turns
  Stamp stamp_ = 0;
  uint64_t random_ = 0;
  uint32_t longest_turn_ = 1;
  uint64_t steps_left_ = 0;
};

}  // namespace ulpgate::sim
