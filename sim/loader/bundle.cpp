// Clang's offload bundles.
#include <elf.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>

#include "sim/loader/bytes.hpp"

namespace ulpgate::sim {
namespace {

constexpr std::string_view kBundleMagic = "__CLANG_OFFLOAD_BUNDLE__", kCompressedMagic = "CCOB";
constexpr uint64_t kMostBytes = uint64_t{1} << 32, kAlwaysUnpacked = 16 << 20, kMostCompression = 1024;

struct Entry {
  uint64_t offset, size;
  std::string target;
};

std::vector<Entry> entries_of(Bytes file) {
  std::vector<Entry> entries;
  uint64_t at = kBundleMagic.size() + 8;
  for (auto left = read_record<uint64_t>(file, kBundleMagic.size(), "the bundle's header"); left > 0; --left) {
    const auto [offset, size, length] = read_record<std::array<uint64_t, 3>>(file, at, "an entry of the bundle");
    const Bytes target = slice(file, at + 24, length, "the name of an entry");
    entries.push_back({offset, size, {target.begin(), target.end()}});
    at += 24 + length;
  }
  return entries;
}

struct CompressedHeader {
  uint64_t header_bytes, total_bytes, unpacked_bytes;
  bool is_zstd;
};

CompressedHeader compressed_header(Bytes file) {
  constexpr const char* kWhat = "the compressed bundle's header";
  const auto [version, method] = read_record<std::array<uint16_t, 2>>(file, 4, kWhat);
  if (version == 2) {
    const auto [total, unpacked] = read_record<std::array<uint32_t, 2>>(file, 8, kWhat);
    return {24, total, unpacked, method == 1};
  }
  if (version != 3)
    throw BadCodeObject("it is a compressed bundle of version " + std::to_string(version) + ", not 2 or 3");
  const auto [total, unpacked] = read_record<std::array<uint64_t, 2>>(file, 8, kWhat);
  return {32, total, unpacked, method == 1};
}

std::vector<uint8_t> decompress(Bytes file) {
  const CompressedHeader header = compressed_header(file);
  const Bytes packed =
      slice(file, header.header_bytes, header.total_bytes - header.header_bytes, "the compressed data");
  if (header.unpacked_bytes > std::min(kMostBytes, std::max(kAlwaysUnpacked, kMostCompression * packed.size()))) {
    throw BadCodeObject("it states that " + std::to_string(packed.size()) + " bytes unpack to " +
                        std::to_string(header.unpacked_bytes));
  }
  std::vector<uint8_t> bundle(header.unpacked_bytes);
  uLongf size = bundle.size();
  const bool is_whole = header.is_zstd ? ZSTD_decompress(bundle.data(), size, packed.data(), packed.size()) == size
                                       : uncompress(bundle.data(), &size, packed.data(), packed.size()) == Z_OK;
  if (!is_whole) throw BadCodeObject("its compressed data is damaged");
  bundle.resize(size);
  return bundle;
}

std::vector<uint8_t> extract(Bytes file) {
  if (!starts_with(file, kBundleMagic)) return {file.begin(), file.end()};
  std::string others;
  for (const Entry& entry : entries_of(file)) {
    if (entry.target.find("gfx950") != std::string::npos) {
      const Bytes elf = slice(file, entry.offset, entry.size, "the bundle's gfx950 code");
      return {elf.begin(), elf.end()};
    }
    if (const size_t at = entry.target.find("gfx"); at != std::string::npos) {
      others += (others.empty() ? ", only for " : " and ") + entry.target.substr(at);
    }
  }
  throw BadCodeObject("the bundle has no code for gfx950" + others + "; compile with --offload-arch=gfx950");
}

}  // namespace

std::vector<uint8_t> unbundle(Bytes file) {
  return starts_with(file, kCompressedMagic) ? extract(decompress(file)) : extract(file);
}

size_t stated_size(const uint8_t* file) {
  const Bytes unbounded(file, kMostBytes);
  if (starts_with(unbounded, kCompressedMagic)) return compressed_header(unbounded).total_bytes;
  uint64_t size = 0;
  if (starts_with(unbounded, kBundleMagic)) {
    for (const Entry& entry : entries_of(unbounded)) size = std::max(size, entry.offset + entry.size);
  } else if (starts_with(unbounded, ELFMAG)) {
    const auto header = read_record<Elf64_Ehdr>(unbounded, 0, "the ELF header");
    size = std::max(sizeof header, header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr));
    for (uint64_t i = 0; i < header.e_shnum; ++i) {
      const auto section =
          read_record<Elf64_Shdr>(unbounded, header.e_shoff + i * sizeof(Elf64_Shdr), "a section header");
      if (section.sh_type != SHT_NOBITS) size = std::max(size, section.sh_offset + section.sh_size);
    }
  }
  return slice(unbounded, 0, size, "the whole").size();
}

}  // namespace ulpgate::sim
