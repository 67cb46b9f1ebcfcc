// The declarations of one target's kernels. They come through the same door as anyone's.
#pragma once

#include <ulpgate/kernel.h>

#include <deque>
#include <string>
#include <vector>

namespace ulpgate::kernels {

// The declarations point into this, so it is never copied.
class Catalogue {
 public:
  struct Config {
    std::string name;
    std::string domain{};
  };

  // It starts with the quant and shuffle kernels, which both targets have. `add_own` adds the rest.
  Catalogue(const char* target, void (*add_own)(Catalogue&));
  Catalogue(const Catalogue&) = delete;
  Catalogue& operator=(const Catalogue&) = delete;

  // A kernel named TARGET_`name`, deterministic and capturable. Set anything else in the result.
  ulpgate_kernel& add(const std::string& name, const char* op, const char* profile, const char* domain,
                      int (*run)(const ulpgate_call*), const std::vector<Config>& configs = {});

  const ulpgate_kernel* find(size_t index) const { return index < kernels_.size() ? &kernels_[index] : nullptr; }

 private:
  const char* keep(std::string text) { return texts_.emplace_back(std::move(text)).c_str(); }

  const char* target_;
  std::deque<std::string> texts_;
  std::deque<std::vector<ulpgate_config>> configs_;
  std::deque<ulpgate_kernel> kernels_;
};

// For a planner's configs, which have name() and domain().
template <class Configs>
std::vector<Catalogue::Config> declared(const Configs& configs) {
  std::vector<Catalogue::Config> all;
  all.reserve(configs.size());
  for (const auto& config : configs) all.push_back({config.name(), config.domain()});
  return all;
}

}  // namespace ulpgate::kernels
