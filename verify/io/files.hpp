// Reading and writing whole files. Every failure is an InputError that names the path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>

namespace ulpgate {

std::ifstream open_for_reading(const std::filesystem::path& path);

// Refuses a file of more than `most_bytes`.
std::string read_text(const std::filesystem::path& path, size_t most_bytes);

// A regular file is written beside its place and then renamed, so a failure leaves what was there.
void write_file(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);
void write_text(const std::filesystem::path& path, const std::string& text);

// Fails now if write_file would, before a long run whose results would be lost.
void require_writable(const std::filesystem::path& path);

// For text that was typed or pasted: no-break and thin spaces become plain ones, and a BOM or a zero-width space goes.
std::string without_fancy_spaces(std::string_view text);

}  // namespace ulpgate
