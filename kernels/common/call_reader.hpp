// Finds parameters and tensors in a ulpgate_call.
#pragma once

#include <ulpgate/kernel.h>

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace ulpgate::kernels {

using Names = std::initializer_list<const char*>;

inline bool is(const ulpgate_call& call, const char* name, std::string_view value) {
  return ulpgate_text(&call, name) == value;
}

// `values` are in the enum's order. An absent parameter gives the first.
template <class Enum>
Enum choice(const ulpgate_call& call, const char* name, Names values) {
  const auto* found = std::ranges::find_if(values, [&](const char* value) { return is(call, name, value); });
  return static_cast<Enum>(found == values.end() ? 0 : found - values.begin());
}

// The first of these that the call has; else one without data.
inline ulpgate_tensor tensor(const ulpgate_call& call, Names names) {
  for (const char* name : names) {
    if (const ulpgate_tensor* found = ulpgate_find_tensor(&call, name)) return *found;
  }
  return {};
}

}  // namespace ulpgate::kernels
