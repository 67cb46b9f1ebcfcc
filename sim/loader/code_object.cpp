#include "sim/loader/code_object.hpp"

#include <elf.h>

#include <algorithm>

#include "sim/loader/bytes.hpp"

namespace ulpgate::sim {
namespace {

constexpr uint32_t kHsaAbi = 64, kGfx950 = 0x4F, kMetadataNote = 32;
constexpr uint32_t kAbsoluteRelocation = 3, kRelativeRelocation = 13;
constexpr uint64_t kMostImageBytes = uint64_t{1} << 32, kMostGapBytes = 1 << 24;
constexpr uint32_t kMostScratchBytes = 128 * 1024, kMostPreloaded = 16;

// Tables that point at the same bytes again and again could make a small file cost any time and memory.
class Budget {
 public:
  explicit Budget(Bytes elf) : left_(8 * elf.size()) {}

  Bytes spend(Bytes bytes) {
    if (bytes.size() > left_) throw BadCodeObject("it is damaged: its sections, segments or names overlap too often");
    left_ -= bytes.size();
    return bytes;
  }

 private:
  uint64_t left_;
};

std::string processor_name(uint32_t machine) {
  constexpr std::array<std::pair<uint32_t, const char*>, 9> kNames{{{0x2C, "gfx900"},
                                                                    {0x2F, "gfx906"},
                                                                    {0x30, "gfx908"},
                                                                    {0x36, "gfx1030"},
                                                                    {0x3F, "gfx90a"},
                                                                    {0x41, "gfx1100"},
                                                                    {0x49, "gfx1250"},
                                                                    {0x4C, "gfx942"},
                                                                    {0x4E, "gfx1201"}}};
  for (const auto& [number, name] : kNames) {
    if (number == machine) return name;
  }
  return "AMD GPU number " + std::to_string(machine);
}

Elf64_Ehdr read_header(Bytes elf) {
  if (!starts_with(elf, ELFMAG)) throw BadCodeObject("it is neither an ELF file nor an offload bundle");
  const auto header = read_record<Elf64_Ehdr>(elf, 0, "the ELF header");
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_AMDGPU || header.e_ident[EI_OSABI] != kHsaAbi) {
    throw BadCodeObject("it is an ELF file, but not one for an AMD GPU under HSA");
  }
  if (const uint32_t machine = header.e_flags & 0xFF; machine != kGfx950) {
    throw BadCodeObject("it is for " + processor_name(machine) + ", and the simulator runs gfx950 alone");
  }
  if (header.e_type != ET_DYN) throw BadCodeObject("it is not linked; link it with ld.lld -shared");
  return header;
}

template <class Record>
std::vector<Record> read_table(Bytes file, uint64_t offset, uint64_t count, const char* what) {
  const Bytes bytes = slice(file, offset, count * sizeof(Record), what);
  std::vector<Record> records(count);
  std::ranges::copy(bytes, reinterpret_cast<uint8_t*>(records.data()));
  return records;
}

template <class Record>
std::vector<Record> read_section(Bytes elf, const Elf64_Shdr& section) {
  return read_table<Record>(elf, section.sh_offset, section.sh_size / sizeof(Record), "a section");
}

const Elf64_Shdr& linked_section(const std::vector<Elf64_Shdr>& sections, const Elf64_Shdr& section) {
  if (section.sh_link >= sections.size()) throw BadCodeObject("it is damaged: a section links to none");
  return sections[section.sh_link];
}

void map_segment(Bytes elf, const Elf64_Phdr& segment, Budget& budget, CodeObject& object) {
  const Bytes bytes = budget.spend(slice(elf, segment.p_offset, segment.p_filesz, "a segment"));
  if (segment.p_vaddr > kMostImageBytes || segment.p_memsz > kMostImageBytes || segment.p_filesz > segment.p_memsz) {
    throw BadCodeObject("it is damaged: a segment lies beyond 4 GiB, or is smaller than its data");
  }
  object.image_bytes = std::max(object.image_bytes, segment.p_vaddr + segment.p_memsz);
  if (bytes.empty()) return;
  if (segment.p_vaddr > elf.size() + kMostGapBytes)
    throw BadCodeObject("it is damaged: a segment lies far from the others");
  object.image.resize(std::max(object.image.size(), segment.p_vaddr + bytes.size()));
  std::ranges::copy(bytes, &object.image[segment.p_vaddr]);
  if ((segment.p_flags & PF_X) == 0) return;
  object.code_begin = segment.p_vaddr;
  object.code_end = segment.p_vaddr + bytes.size();
}

void read_symbols(Bytes elf, const Elf64_Shdr& table, const Elf64_Shdr& strings, Budget& budget, CodeObject& object) {
  const Bytes names = slice(elf, strings.sh_offset, strings.sh_size, "the symbols' names");
  for (const Elf64_Sym& symbol : read_section<Elf64_Sym>(elf, table)) {
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= SHN_LORESERVE) continue;
    const Bytes rest = names.subspan(std::min<size_t>(symbol.st_name, names.size()));
    const Bytes name = budget.spend({rest.begin(), std::ranges::find(rest, 0)});
    object.symbols[{name.begin(), name.end()}] = {symbol.st_value, symbol.st_size};
  }
}

void read_relocations(Bytes elf, const Elf64_Shdr& table, const Elf64_Shdr& symbols, CodeObject& object) {
  for (const Elf64_Rela& entry : read_section<Elf64_Rela>(elf, table)) {
    const uint32_t type = ELF64_R_TYPE(entry.r_info);
    uint64_t target = entry.r_addend;
    if (type == kAbsoluteRelocation) {
      const auto symbol =
          read_record<Elf64_Sym>(elf, symbols.sh_offset + ELF64_R_SYM(entry.r_info) * sizeof(Elf64_Sym), "a symbol");
      if (symbol.st_shndx == SHN_UNDEF) throw BadCodeObject("it uses a symbol that it does not define");
      target += symbol.st_value;
    } else if (type != kRelativeRelocation) {
      throw BadCodeObject("it has a relocation of type " + std::to_string(type) + ", which is not supported");
    }
    slice(object.image, entry.r_offset, sizeof target, "a relocation");
    object.relocations.push_back({entry.r_offset, target});
  }
}

void read_notes(Bytes notes, CodeObject& object) {
  for (uint64_t at = 0; at < notes.size();) {
    const auto note = read_record<Elf64_Nhdr>(notes, at, "a note");
    const uint64_t body = at + sizeof note + (uint64_t{note.n_namesz} + 3) / 4 * 4;
    if (note.n_type == kMetadataNote) {
      std::ranges::move(parse_metadata(slice(notes, body, note.n_descsz, "the metadata")),
                        std::back_inserter(object.kernels));
    }
    at = body + (uint64_t{note.n_descsz} + 3) / 4 * 4;
  }
}

}  // namespace

std::string plain_text(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return text;
}

CodeObject::CodeObject(Bytes file) : elf_(unbundle(file)) {
  const Elf64_Ehdr header = read_header(elf_);
  Budget budget(elf_);
  for (const Elf64_Phdr& segment : read_table<Elf64_Phdr>(elf_, header.e_phoff, header.e_phnum, "the segment table")) {
    if (segment.p_type == PT_LOAD) map_segment(elf_, segment, budget, *this);
  }
  const auto sections = read_table<Elf64_Shdr>(elf_, header.e_shoff, header.e_shnum, "the section table");
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type == SHT_NOBITS) continue;
    const Bytes bytes = budget.spend(slice(elf_, section.sh_offset, section.sh_size, "a section"));
    if (section.sh_type == SHT_NOTE) read_notes(bytes, *this);
    if (section.sh_type == SHT_DYNSYM || section.sh_type == SHT_SYMTAB) {
      read_symbols(elf_, section, linked_section(sections, section), budget, *this);
    }
    if (section.sh_type == SHT_RELA && (section.sh_flags & SHF_ALLOC) != 0) {
      read_relocations(elf_, section, linked_section(sections, section), *this);
    }
  }
  for (Kernel& kernel : kernels) find_descriptor(kernel);
}

void CodeObject::find_descriptor(Kernel& kernel) const {
  const auto symbol = symbols.find(kernel.symbol);
  if (symbol == symbols.end()) throw BadCodeObject("kernel " + kernel.name + " has no descriptor " + kernel.symbol);
  const Descriptor& descriptor = kernel.descriptor =
      read_record<Descriptor>(image, symbol->second.address, "a kernel's descriptor");
  kernel.entry = symbol->second.address + descriptor.entry_offset;
  if (code_at(kernel.entry).empty() || descriptor.scratch_bytes > kMostScratchBytes ||
      descriptor.preload_length() > kMostPreloaded) {
    throw BadCodeObject("the descriptor of kernel " + kernel.name + " is damaged");
  }
}

Bytes CodeObject::code_at(uint64_t address) const {
  if (address < code_begin || address >= code_end || address % 4 != 0) return {};
  return Bytes(image).subspan(address, code_end - address);
}

}  // namespace ulpgate::sim
