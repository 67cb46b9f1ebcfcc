// A gfx950 code object, checked and laid out as it is in device memory.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace ulpgate::sim {

class BadCodeObject : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Control characters, which a code object's names could carry to a terminal, become '?'.
std::string plain_text(std::string text);

// The 64 bytes at the symbol NAME.kd.
struct Descriptor {
  uint32_t lds_bytes, scratch_bytes, argument_bytes, reserved0;
  int64_t entry_offset;
  std::array<uint32_t, 5> reserved1;
  uint32_t rsrc3, rsrc1, rsrc2;
  uint16_t user_sgpr_enables, preload;
  uint32_t reserved2;

  uint32_t vgprs() const { return 4 * ((rsrc3 & 63) + 1); }
  uint32_t vector_registers() const { return 8 * ((rsrc1 & 63) + 1); }  // VGPRs and AGPRs
  uint32_t user_sgprs() const { return rsrc2 >> 1 & 31; }
  bool has_workgroup_id(int axis) const { return (rsrc2 >> (7 + axis) & 1) != 0; }
  bool has_dynamic_stack() const { return (user_sgpr_enables >> 11 & 1) != 0; }
  uint32_t preload_length() const { return preload & 127; }  // in dwords
  uint32_t preload_offset() const { return preload >> 7; }
};
static_assert(sizeof(Descriptor) == 64);

struct Argument {
  uint32_t offset, size;
  std::string kind;

  bool is_hidden() const { return kind.starts_with("hidden_"); }
};

struct Kernel {
  std::string name, symbol;
  std::vector<Argument> arguments;
  uint32_t argument_bytes = 0;
  uint32_t most_work_items = 0;
  uint32_t vgprs = 0, agprs = 0, sgprs = 0, spills = 0;
  Descriptor descriptor{};
  uint64_t entry = 0;
};

// The kernels of the MessagePack note, without their descriptors.
std::vector<Kernel> parse_metadata(std::span<const uint8_t> note);

// The gfx950 ELF file of an offload bundle, which may be compressed; or a copy of `file` if it is no bundle.
std::vector<uint8_t> unbundle(std::span<const uint8_t> file);
// The size of a code object or a bundle by its own headers, for HIP's calls that pass none.
size_t stated_size(const uint8_t* file);

struct Symbol {
  uint64_t address, size;
};

// The 8 bytes at `place` hold the device address of `target`.
struct Relocation {
  uint64_t place, target;
};

// Addresses count from the start of the image.
class CodeObject {
 public:
  // Throws BadCodeObject.
  explicit CodeObject(std::span<const uint8_t> file);

  // From `address` to the end of the code. Empty if no instruction can lie there.
  std::span<const uint8_t> code_at(uint64_t address) const;
  // "file:line", and the calls that it was inlined into. Empty without debug information.
  std::string source_line(uint64_t address) const;

  std::vector<uint8_t> image;  // up to the last byte that is not zero-filled
  uint64_t image_bytes = 0;
  uint64_t code_begin = 0, code_end = 0;
  std::vector<Kernel> kernels;
  std::map<std::string, Symbol> symbols;
  std::vector<Relocation> relocations;

 private:
  void find_descriptor(Kernel& kernel) const;

  std::vector<uint8_t> elf_;
};

}  // namespace ulpgate::sim
