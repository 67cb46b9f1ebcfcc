#include "verify/io/memory.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <limits>

#include "reference/error.hpp"

namespace ulpgate {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// The number after `key` in a file of the kernel's, or the first one if there is no key.
double number_in(const char* path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  double number = 0;
  return file >> number ? number : kUnlimited;
}

}  // namespace

double available_memory_bytes() {
  rlimit address_space{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &address_space);
  return std::min({number_in("/proc/meminfo", "MemAvailable:") * 1024, number_in("/sys/fs/cgroup/memory.max"),
                   number_in("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
                   static_cast<double>(address_space.rlim_cur)});
}

void require_memory(const std::string& what, double bytes) {
  constexpr double kAlwaysFits = 32 << 20;  // spares each small fuzz case three file reads
  if (bytes <= kAlwaysFits) return;
  const double available = available_memory_bytes();
  if (bytes > available) {
    throw InputError(fmt::format("{} is too large: it needs {} of memory, and {} is available", what,
                                 format_bytes(bytes), format_bytes(available)));
  }
}

std::string format_bytes(double bytes) {
  for (const char* unit : {"B", "KiB", "MiB", "GiB", "TiB", "PiB"}) {
    if (bytes < 1024) return fmt::format("{:.4g} {}", bytes, unit);
    bytes /= 1024;
  }
  return fmt::format("{:.4g} EiB", bytes);
}

}  // namespace ulpgate
