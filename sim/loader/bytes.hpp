// Reading a file's records without trusting its offsets.
#pragma once

#include <cstring>

#include "sim/loader/code_object.hpp"

namespace ulpgate::sim {

using Bytes = std::span<const uint8_t>;

inline Bytes slice(Bytes file, uint64_t offset, uint64_t size, const char* what) {
  if (offset <= file.size() && size <= file.size() - offset) return file.subspan(offset, size);
  throw BadCodeObject("it is truncated or damaged: " + std::string(what) + " needs " + std::to_string(size) +
                      " bytes at offset " + std::to_string(offset) + ", and there are only " +
                      std::to_string(file.size()));
}

template <class Record>
Record read_record(Bytes file, uint64_t offset, const char* what) {
  Record record;
  std::memcpy(&record, slice(file, offset, sizeof record, what).data(), sizeof record);
  return record;
}

inline bool starts_with(Bytes file, std::string_view magic) {
  // Byte by byte, since the size may be unknown.
  for (size_t i = 0; i < magic.size(); ++i) {
    if (i == file.size() || file[i] != static_cast<uint8_t>(magic[i])) return false;
  }
  return true;
}

}  // namespace ulpgate::sim
