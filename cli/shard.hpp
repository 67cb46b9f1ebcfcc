// Which part of a campaign this process takes.
#pragma once

#include <cstdlib>

#include "reference/contract.hpp"
#include "reference/error.hpp"
#include "reference/text.hpp"

namespace ulpgate::cli {

struct Shard {
  int64_t number = 0;
  int64_t count = 1;

  bool is_sound() const { return number >= 0 && number < count && count <= kLargestSize; }
};

// "I/N". Throws InputError.
inline Shard parse_shard(const std::string& text) {
  const std::vector<std::string> parts = split(text, "/");
  if (parts.size() == 2) {
    const Shard shard{parse_integer(parts[0]).value_or(-1), parse_integer(parts[1]).value_or(0)};
    if (shard.is_sound()) return shard;
  }
  throw InputError("--shard must be I/N with I from 0 to N - 1, not " + quote(text));
}

// This task's place in its job array, which may start anywhere and have a step. Nothing outside an array.
inline std::optional<Shard> slurm_shard() {
  const auto variable = [](const std::string& suffix) -> std::optional<int64_t> {
    const std::string name = "SLURM_ARRAY_TASK_" + suffix;
    const char* text = std::getenv(name.c_str());
    if (text == nullptr || *text == '\0') return std::nullopt;
    const int64_t value = parse_integer(text).value_or(-1);
    if (value < 0 || value > kLargestSize) throw InputError(name + " must be a whole number, not " + quote(text));
    return value;
  };
  const std::optional<int64_t> id = variable("ID");
  if (!id) return std::nullopt;
  const int64_t first = variable("MIN").value_or(0);
  const int64_t step = std::max<int64_t>(variable("STEP").value_or(1), 1);
  const int64_t places = (variable("MAX").value_or(first - step) - first) / step + 1;
  const Shard shard{(*id - first) / step, variable("COUNT").value_or(places)};
  const bool has_holes = variable("MAX") && places != shard.count;
  if (has_holes || (*id - first) % step != 0 || !shard.is_sound()) {
    throw InputError("SLURM_ARRAY_TASK_* do not describe one range, such as --array=0-7; give that, or --shard I/N");
  }
  return shard;
}

}  // namespace ulpgate::cli
