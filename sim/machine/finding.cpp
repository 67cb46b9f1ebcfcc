#include "sim/machine/finding.hpp"

#include <cxxabi.h>

#include <charconv>
#include <cstdlib>

#include "sim/isa/decoder.hpp"
#include "sim/loader/code_object.hpp"

namespace ulpgate::sim {
namespace {

std::string demangled(const std::string& name) {
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr),
                                                    std::free);
  return text ? text.get() : name;
}

}  // namespace

const char* name_of(Fault fault) {
  constexpr std::array kNames{"out-of-bounds", "undefined-data", "missing-wait", "lds-race",    "workgroup-race",
                              "stuck-barrier", "endless-loop",   "trap",         "unsupported", "bad-code-object"};
  return kNames.at(static_cast<size_t>(fault));
}

std::string hex(uint64_t value) {
  std::array<char, 16> digits{};
  return "0x" + std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value, 16).ptr);
}

std::string describe(const Dim3& index) {
  return "(" + std::to_string(index[0]) + ", " + std::to_string(index[1]) + ", " + std::to_string(index[2]) + ")";
}

Finding make_finding(Fault fault, const std::string& cause, const Site& site) {
  std::string text = std::string(name_of(fault)) + ": " + cause + "; kernel " + demangled(site.kernel->name);
  text += ", at " + hex(site.address) + " `" + disassemble(site.object->code_at(site.address)).text + "`";
  text += ", workgroup " + describe(site.workgroup) + ", wave " + std::to_string(site.wave) + ", lane " +
          std::to_string(site.lane);
  if (const std::string line = site.object->source_line(site.address); !line.empty()) text += ", " + line;
  return {fault, plain_text(text)};
}

}  // namespace ulpgate::sim
