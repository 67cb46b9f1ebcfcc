#include "kernels/common/tuning/dispatch.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "built_in_tuning.hpp"
#include "kernels/common/mla/arguments.hpp"
#include "kernels/common/moe/arguments.hpp"
#include "kernels/common/tuning/table.hpp"

namespace ulpgate::kernels {
namespace {

// One of the parameters by which a launch is looked up.
struct Key {
  std::string_view name;
  std::string value;  // empty for a choice's default, which an entry leaves out

  Key(std::string_view of_name, int64_t size) : name(of_name), value(std::to_string(size)) {}
  // `words` are in the enum's order.
  template <class Enum>
  Key(std::string_view of_name, Enum choice, std::initializer_list<const char*> words)
      : name(of_name), value(words.begin()[static_cast<size_t>(choice)]) {}
};

TuningTable& users_table() {
  static TuningTable table;
  return table;
}

bool agrees(const TuningTable::Entry& entry, std::initializer_list<Key> keys) {
  return std::ranges::all_of(keys, [&](const Key& key) {
    const auto found = entry.shape.find(key.name);
    return found == entry.shape.end() ? key.value.empty() : found->second == key.value;
  });
}

// Of several entries that differ only in other parameters, the one with the fewest speaks.
std::string look_up(std::string_view target, std::string_view op, std::initializer_list<Key> keys) {
  static const TuningTable built_in(kBuiltInTuning);
  for (const TuningTable* table : std::array<const TuningTable*, 2>{&users_table(), &built_in}) {
    const TuningTable::Entry* best = nullptr;
    for (const TuningTable::Entry& entry : table->entries()) {
      if (entry.op != op || !entry.kernel.starts_with(target) || !agrees(entry, keys)) continue;
      if (best == nullptr || entry.shape.size() < best->shape.size()) best = &entry;
    }
    if (best != nullptr) return best->config;
  }
  return "";
}

}  // namespace

void use_tuning_table(std::string_view text) { users_table() = TuningTable(text); }

std::string tuned_config_name(std::string_view target, const QuantArguments& a) {
  return look_up(target, "quant",
                 {{"m", a.m},
                  {"k", a.k},
                  {"format", a.format, {"", "e2m3", "e3m2", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"}},
                  {"x_dtype", a.x_is_f32, {"", "f32"}}});
}

std::string tuned_config_name(std::string_view target, const GemmArguments& a) {
  return look_up(target, "gemm",
                 {{"m", a.m}, {"n", a.n}, {"k", a.k}, {"variant", a.variant, {"", "a16wfp4", "a4w4", "a16w4"}}});
}

std::string tuned_config_name(std::string_view target, const mla::DecodeArguments& a) {
  return look_up(target, "mla",
                 {{"batch", a.batch},
                  {"heads", a.heads},
                  {"q_len", a.q_len},
                  {"kv_len", a.kv_len},
                  {"page_size", a.page_size},
                  {"kv_dtype", a.format, {"", "e4m3fn", "mxfp4"}}});
}

std::string tuned_config_name(std::string_view target, const moe::MoeArguments& a) {
  return look_up(target, "moe",
                 {{"tokens", a.routing.tokens},
                  {"experts", a.experts},
                  {"topk", a.routing.topk},
                  {"d_hidden", a.hidden},
                  {"d_expert", a.width},
                  {"act_quant", !a.format.is_mxfp4, {"", "none"}}});
}

}  // namespace ulpgate::kernels

// use_tuning_table() for the Python package. Returns nonzero with the reason in `error`.
extern "C" __attribute__((visibility("default"))) int ulpgate_use_tuning_table(const char* text, size_t bytes,
                                                                               char* error, size_t error_bytes) {
  try {
    ulpgate::kernels::use_tuning_table({text, bytes});
    return 0;
  } catch (const std::exception& reason) {
    std::snprintf(error, error_bytes, "%s", reason.what());
    return 1;
  }
}
