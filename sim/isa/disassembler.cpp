#include <llvm-c/Disassembler.h>
#include <llvm-c/Target.h>

#include <algorithm>
#include <mutex>

#include "sim/isa/decoder.hpp"

namespace ulpgate::sim {
namespace {

LLVMDisasmContextRef make_context() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  return LLVMCreateDisasmCPU("amdgcn-amd-amdhsa", "gfx950", nullptr, 0, nullptr, nullptr);
}

}  // namespace

Disassembly disassemble(std::span<const uint8_t> code) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  static LLVMDisasmContextRef context = make_context();

  std::array<uint8_t, 16> bytes{};
  const size_t available = std::min(code.size(), bytes.size());
  std::copy_n(code.begin(), available, bytes.begin());
  std::array<char, 320> printed{};
  const size_t size = LLVMDisasmInstruction(context, bytes.data(), available, 0, printed.data(), printed.size());
  if (size == 0) return {};
  const std::string_view text(printed.data());
  const size_t first = text.find_first_not_of(" \t");
  return {std::string(text.substr(first, text.find_last_not_of(" \t") + 1 - first)), size};
}

}  // namespace ulpgate::sim
