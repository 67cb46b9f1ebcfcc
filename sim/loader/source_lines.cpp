#include <dwarf.h>
#include <elfutils/libdw.h>
#include <libelf.h>

#include <algorithm>
#include <memory>

#include "sim/loader/code_object.hpp"

namespace ulpgate::sim {
namespace {

constexpr int kMostInlinedDepth = 256;

std::string place(const char* path, uint64_t line) {
  return (path != nullptr ? path : "?") + (line > 0 ? ":" + std::to_string(line) : "");
}

uint64_t number_of(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr(&entry, name, &attribute), &value) == 0 ? value : 0;
}

// The places of the inlined calls below `parent` that hold the address, innermost first.
std::string inlined_calls(Dwarf_Die& parent, Dwarf_Files* files, uint64_t address, int depth = 0) {
  if (depth > kMostInlinedDepth) return "";
  Dwarf_Die entry;
  for (int status = dwarf_child(&parent, &entry); status == 0; status = dwarf_siblingof(&entry, &entry)) {
    const int tag = dwarf_tag(&entry);
    if (tag != DW_TAG_namespace && dwarf_haspc(&entry, address) != 1) continue;
    std::string calls = inlined_calls(entry, files, address, depth + 1);
    if (tag == DW_TAG_inlined_subroutine) {
      const char* path = dwarf_filesrc(files, number_of(entry, DW_AT_call_file), nullptr, nullptr);
      calls += " from " + place(path, number_of(entry, DW_AT_call_line));
    }
    if (!calls.empty()) return calls;
  }
  return "";
}

}  // namespace

std::string CodeObject::source_line(uint64_t address) const {
  elf_version(EV_CURRENT);
  // libelf may write to what it is given.
  std::vector<char> copy(elf_.begin(), elf_.end());
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_memory(copy.data(), copy.size()), elf_end);
  const std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf(elf ? dwarf_begin_elf(elf.get(), DWARF_C_READ, nullptr) : nullptr,
                                                      dwarf_end);
  Dwarf_CU* unit = nullptr;
  Dwarf_Die root;
  while (dwarf && dwarf_get_units(dwarf.get(), unit, &unit, nullptr, nullptr, &root, nullptr) == 0) {
    Dwarf_Line* row = dwarf_getsrc_die(&root, address);
    Dwarf_Files* files = nullptr;
    int line = 0;
    if (row == nullptr || dwarf_lineno(row, &line) != 0 || dwarf_getsrcfiles(&root, &files, nullptr) != 0) continue;
    return place(dwarf_linesrc(row, nullptr, nullptr), line) + inlined_calls(root, files, address);
  }
  return "";
}

}  // namespace ulpgate::sim
