#include "kernels/common/tuning/table.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace ulpgate::kernels {
namespace {

using Entry = TuningTable::Entry;
using Words = std::vector<std::string>;

bool is_plain(char c) {
  return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || std::string_view("_-.").find(c) != std::string_view::npos;
}

char lowered(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

// Up to the comment, in lower case. An equals sign is a word of its own.
Words words_of(std::string_view line) {
  Words words;
  bool is_open = false;
  for (const char c : line.substr(0, line.find('#'))) {
    const bool is_space = c == ' ' || c == '\t' || c == '\r';
    if (!is_space && !is_plain(lowered(c)) && std::string_view("=%,+").find(c) == std::string_view::npos) {
      throw TuningError("byte " + std::to_string(static_cast<unsigned char>(c)) + " may stand only in a comment");
    }
    if (!is_space && (!is_open || c == '=')) words.emplace_back();
    if (!is_space) words.back() += lowered(c);
    is_open = !is_space && c != '=';
  }
  return words;
}

void require_version(const Words& words) {
  const bool is_stated = words.front() == "version" && (words.size() == 2 || (words.size() == 3 && words[1] == "="));
  if (!is_stated) throw TuningError("a tuning table starts with 'version 1'");
  if (words.back() != std::to_string(TuningTable::kVersion)) {
    throw TuningError("it is version " + words.back() + ", and this ulpgate reads version 1");
  }
}

// Its config is empty if the words name none.
Entry entry_of(const Words& words) {
  const char* form = "an entry is 'KERNEL OPERATOR KEY=VALUE... config=NAME'";
  if (words.size() % 3 != 2 || words[0] == "=" || words[1] == "=") throw TuningError(form);
  Entry entry{words[0], words[1], {}, {}};
  for (size_t i = 2; i < words.size(); i += 3) {
    if (words[i] == "=" || words[i + 1] != "=" || words[i + 2] == "=") throw TuningError(form);
    if (!entry.shape.emplace(words[i], words[i + 2]).second) throw TuningError("'" + words[i] + "' is given twice");
  }
  if (auto config = entry.shape.extract("config")) entry.config = config.mapped();
  return entry;
}

auto key_of(const Entry& entry) { return std::tie(entry.kernel, entry.op, entry.shape); }

}  // namespace

TuningTable::TuningTable() : TuningTable("# Made by `ulpgate tune`.\nversion 1\n") {}

TuningTable::TuningTable(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    lines_.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  parse_lines();
}

void TuningTable::parse_lines() {
  entries_.clear();
  entries_.reserve(lines_.size());  // `seen` refers into it
  std::set<decltype(key_of(Entry{}))> seen;
  bool has_version = false;
  for (size_t i = 0; i < lines_.size(); ++i) {
    try {
      const Words words = words_of(lines_[i]);
      if (words.empty()) continue;
      if (!has_version) {
        require_version(words);
        has_version = true;
        continue;
      }
      Entry& entry = entries_.emplace_back(entry_of(words));
      entry.line = i + 1;
      if (entry.config.empty()) throw TuningError("the entry names no config");
      if (!seen.insert(key_of(entry)).second) throw TuningError("this kernel and shape have an entry already");
    } catch (const TuningError& error) {
      throw TuningError("line " + std::to_string(i + 1) + ": " + error.what());
    }
  }
  if (!has_version) throw TuningError("line 1: a tuning table starts with 'version 1'");
}

const Entry* TuningTable::find(std::string_view kernel, std::string_view shape) const {
  const Entry wanted = entry_of(words_of(word_for(kernel) + " " + std::string(shape)));
  const auto found =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return key_of(entry) == key_of(wanted); });
  return found != entries_.end() ? &*found : nullptr;
}

void TuningTable::set(std::string_view kernel, std::string_view shape, std::string_view config,
                      std::string_view comment) {
  std::string line = word_for(kernel).append(" ").append(shape).append(" config=").append(config);
  if (!comment.empty()) line.append("  # ").append(comment.substr(0, comment.find('\n')));
  const Entry* old = find(kernel, shape);
  (old != nullptr ? lines_.at(old->line - 1) : lines_.emplace_back()) = line;
  parse_lines();
}

void TuningTable::erase(std::string_view kernel, std::string_view shape) {
  if (const Entry* old = find(kernel, shape)) lines_.erase(lines_.begin() + static_cast<ptrdiff_t>(old->line - 1));
  parse_lines();
}

std::string TuningTable::text() const {
  std::string all;
  for (const std::string& line : lines_) all += line + '\n';
  return all;
}

std::string TuningTable::word_for(std::string_view kernel) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string word;
  for (const char c : kernel) {
    const auto byte = static_cast<unsigned char>(c);
    word +=
        is_plain(lowered(c)) ? std::string(1, lowered(c)) : std::string{'%', kDigits[byte >> 4], kDigits[byte & 15]};
  }
  return word;
}

}  // namespace ulpgate::kernels
