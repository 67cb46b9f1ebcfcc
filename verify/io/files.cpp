#include "verify/io/files.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "reference/error.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(std::string_view verb, const fs::path& path, int error) {
  throw InputError("cannot " + std::string(verb) + " " + printable(path.string()) + ": " +
                   std::generic_category().message(error));
}

}  // namespace

std::ifstream open_for_reading(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) fail_to("read", path, EISDIR);
  std::ifstream file(path, std::ios::binary);
  if (!file) fail_to("read", path, errno);
  return file;
}

std::string read_text(const fs::path& path, size_t most_bytes) {
  std::ifstream file = open_for_reading(path);
  std::string text(most_bytes + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  text.resize(file.gcount());
  if (text.size() > most_bytes) {
    throw InputError(printable(path.string()) + ": the file is over the limit of " + std::to_string(most_bytes) +
                     " bytes");
  }
  return text;
}

std::string without_fancy_spaces(std::string_view text) {
  constexpr auto kSpaces = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"\u00A0", " "}, {"\u2009", " "}, {"\u202F", " "}, {"\u3000", " "}, {"\u200B", ""}, {"\uFEFF", ""}});
  std::string plain;
  while (!text.empty()) {
    const auto* fancy = std::ranges::find_if(kSpaces, [&](const auto& space) { return text.starts_with(space.first); });
    plain += fancy != kSpaces.end() ? fancy->second : text.substr(0, 1);
    text.remove_prefix(fancy != kSpaces.end() ? fancy->first.size() : 1);
  }
  return plain;
}

void write_file(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  require_writable(path);
  // Links, pipes and devices, such as /dev/stdout, are written in place.
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  const bool in_place = fs::exists(status) && !fs::is_regular_file(status);
  const fs::path draft = in_place ? path : fs::path(path.string() + ".partial-" + std::to_string(getpid()));

  std::ofstream file(draft, std::ios::binary);
  if (file) write(file);
  file.close();
  error = file ? std::error_code() : std::error_code(errno, std::generic_category());
  if (!error && !in_place) fs::rename(draft, path, error);
  if (!error) return;
  std::error_code ignored;
  if (!in_place) fs::remove(draft, ignored);
  fail_to("write", path, error.value());
}

void write_text(const fs::path& path, const std::string& text) {
  write_file(path, [&](std::ostream& out) { out << text; });
}

void require_writable(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) fail_to("write", path, EISDIR);
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  fs::create_directories(folder, error);
  if (error) fail_to("write", path, error.value());
  if (access((fs::exists(path, error) ? path : folder).c_str(), W_OK) != 0) fail_to("write", path, errno);
}

}  // namespace ulpgate
