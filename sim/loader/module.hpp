// A code object in device memory, with the instructions that have been decoded so far.
#pragma once

#include <deque>

#include "sim/isa/instruction.hpp"
#include "sim/loader/code_object.hpp"
#include "sim/machine/allocation.hpp"

namespace ulpgate::sim {

class Module {
 public:
  // Throws BadCodeObject.
  Module(Memory& memory, std::span<const uint8_t> file);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module() { memory_.free(address_); }

  const std::shared_ptr<const CodeObject>& object() const { return object_; }
  uint64_t address() const { return address_; }

  // By address in the code object, from any thread.
  const Instruction* decoded(uint64_t address) const {
    const uint64_t index = std::rotr(address - code_begin_, 2);
    return index < by_address_.size() ? by_address_[index].load(std::memory_order_acquire) : nullptr;
  }
  // Throws Unsupported.
  const Instruction& decode(uint64_t address);
  // As `reached` in sim/interface.h. An instruction is decoded when it is first run.
  std::string reached(const Kernel& kernel);

 private:
  Memory& memory_;
  std::shared_ptr<const CodeObject> object_;
  uint64_t address_ = 0, code_begin_;
  std::vector<std::atomic<const Instruction*>> by_address_;
  std::mutex mutex_;
  std::deque<Instruction> instructions_;
  std::map<const Kernel*, std::vector<uint64_t>> instruction_addresses_;
};

}  // namespace ulpgate::sim
