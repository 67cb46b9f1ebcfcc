// The safetensors container: an 8-byte length, a JSON header, then little-endian row-major data.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "reference/tensor.hpp"

namespace ulpgate {

using Metadata = std::map<std::string, std::string, std::less<>>;

struct TensorFile {
  Metadata metadata;
  Tensors tensors;  // every one-byte dtype is read as Format::kBytes
};

// Throws InputError, which names the file and the entry. docs/cases.md lists the limits.
TensorFile read_tensor_file(const std::filesystem::path& path);

// Equal contents give equal bytes.
void write_tensor_file(const std::filesystem::path& path, const TensorFile& file);

}  // namespace ulpgate
