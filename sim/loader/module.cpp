#include "sim/loader/module.hpp"

#include <algorithm>
#include <cstring>

#include "sim/isa/decoder.hpp"

namespace ulpgate::sim {

Module::Module(Memory& memory, std::span<const uint8_t> file)
    : memory_(memory),
      object_(std::make_shared<CodeObject>(file)),
      code_begin_(object_->code_begin),
      by_address_((object_->code_end - code_begin_ + 3) / 4) {
  Allocation& image = memory.allocate(object_->image_bytes);
  address_ = image.address();
  image.set_defined(0, image.size(), true);
  std::ranges::copy(object_->image, image.data());
  for (const Relocation& relocation : object_->relocations) {
    const uint64_t target = address_ + relocation.target;
    std::memcpy(image.data() + relocation.place, &target, sizeof target);
  }
}

const Instruction& Module::decode(uint64_t address) {
  const std::lock_guard lock(mutex_);
  std::atomic<const Instruction*>& slot = by_address_[(address - code_begin_) / 4];
  if (slot == nullptr) slot = &instructions_.emplace_back(sim::decode(object_->code_at(address)));
  return *slot;
}

std::string Module::reached(const Kernel& kernel) {
  const auto [entry, is_new] = instruction_addresses_.try_emplace(&kernel);
  std::vector<uint64_t>& addresses = entry->second;
  const auto symbol = object_->symbols.find(kernel.name);
  if (is_new && symbol != object_->symbols.end()) {
    // A kernel that preloads its arguments is entered past a prologue for older firmware.
    uint64_t address = kernel.entry + (kernel.descriptor.preload_length() > 0 ? 256 : 0);
    while (address - kernel.entry < symbol->second.size && !object_->code_at(address).empty()) {
      addresses.push_back(address);
      const Instruction* known = decoded(address);
      address += std::max<size_t>(known != nullptr ? known->size : disassemble(object_->code_at(address)).size, 4);
    }
  }
  std::string marks;
  for (const uint64_t address : addresses) marks += decoded(address) != nullptr ? '1' : '0';
  return marks;
}

}  // namespace ulpgate::sim
