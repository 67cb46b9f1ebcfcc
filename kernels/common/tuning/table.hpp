// A tuning table: the config that each kernel should use at each shape. docs/tuning.md has the format.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ulpgate::kernels {

// Its message names the line.
class TuningError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class TuningTable {
 public:
  static constexpr int kVersion = 1;

  // All in lower case.
  struct Entry {
    std::string kernel;  // as spelled by word_for()
    std::string op;
    std::map<std::string, std::string, std::less<>> shape;  // sizes, and the choices that are not the default
    std::string config;
    size_t line = 0;  // from 1
  };

  // One with no entry.
  TuningTable();
  // Throws TuningError.
  explicit TuningTable(std::string_view text);

  const std::vector<Entry>& entries() const { return entries_; }
  // `shape` is an operator and its fields, as in a case line. Null if there is no such entry.
  const Entry* find(std::string_view kernel, std::string_view shape) const;
  // Each changes one line, so other entries and comments stay as they are.
  void set(std::string_view kernel, std::string_view shape, std::string_view config, std::string_view comment);
  void erase(std::string_view kernel, std::string_view shape);
  std::string text() const;

  // A plug-in's name may hold anything, so all but letters, digits, '_', '-' and '.' become %XX.
  static std::string word_for(std::string_view kernel);

 private:
  void parse_lines();

  std::vector<std::string> lines_;
  std::vector<Entry> entries_;
};

}  // namespace ulpgate::kernels
