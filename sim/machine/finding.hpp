// What the sanitizer reports.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

namespace ulpgate::sim {

class CodeObject;
struct Kernel;

enum class Fault : uint8_t {
  kOutOfBounds,
  kUndefinedData,
  kMissingWait,
  kLdsRace,
  kWorkgroupRace,
  kStuckBarrier,
  kEndlessLoop,
  kTrap,
  kUnsupported,
  kBadCodeObject,
};

const char* name_of(Fault fault);

using Dim3 = std::array<uint32_t, 3>;

struct Site {
  std::shared_ptr<const CodeObject> object;
  const Kernel* kernel = nullptr;
  uint64_t address = 0;  // in the code object
  Dim3 workgroup{};
  int wave = 0;
  int lane = 0;
};

struct Finding {
  Fault fault;
  std::string text;
  bool is_warning = false;
};

Finding make_finding(Fault fault, const std::string& cause, const Site& site);

std::string hex(uint64_t value);
std::string describe(const Dim3& index);

}  // namespace ulpgate::sim
