// What the two plug-ins of planted kernels share: a typed view of a call, and kernels declared from the catalogue.
#pragma once

#include <ulpgate/kernel.h>

#include <algorithm>
#include <array>
#include <deque>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "verify/faults/catalogue.hpp"
#include "verify/faults/numbers.hpp"

namespace ulpgate::faults {

// One call of one planted kernel.
struct Job {
  const ulpgate_call* call;
  Fault fault;
  Method method;

  bool has(Fault planted) const { return fault == planted; }
  int64_t size(const char* name) const { return ulpgate_integer(call, name); }
  float real(const char* name) const { return static_cast<float>(ulpgate_find_param(call, name)->real); }
  bool is(const char* name, std::string_view value) const { return ulpgate_text(call, name) == value; }
  const ulpgate_tensor& tensor(const char* name) const { return *ulpgate_find_tensor(call, name); }

  // Null if the call has no such tensor.
  template <class Item>
  Item* data(const char* name) const {
    const ulpgate_tensor* found = ulpgate_find_tensor(call, name);
    return found != nullptr ? static_cast<Item*>(found->data) : nullptr;
  }

  // The weights whose tensors start with `prefix`, in whichever layout the call has them.
  Fp4Matrix weights(const std::string& prefix, int64_t depth) const {
    const bool is_shuffled = ulpgate_find_tensor(call, (prefix + "_shuffled").c_str()) != nullptr;
    return {data<uint8_t>((prefix + (is_shuffled ? "_shuffled" : "_q")).c_str()),
            data<uint8_t>((prefix + (is_shuffled ? "_scale_shuffled" : "_scale")).c_str()), depth / kBlock,
            is_shuffled};
  }
};

struct Implementation {
  std::string_view op;
  int (*run)(const Job& job);
  int (*plan)(const Job& job, ulpgate_plan& plan) = nullptr;
  uint32_t flags = ULPGATE_DETERMINISTIC;
};

// The catalogue's kernels for one target. A callback is not told whose it is, so each slot has its own.
class PlugIn {
 public:
  static const ulpgate_kernel* kernel_at(size_t index, bool is_gpu, std::initializer_list<Implementation> all) {
    if (slots().empty()) {
      for (const Planted& planted : catalogue()) {
        if (planted.needs_gpu != is_gpu) continue;
        add(planted, planted.name, planted.op, all);
        if (!planted.contest_op.empty() && planted.contest_op != planted.op)
          add(planted, planted.contest_name(), planted.contest_op, all);
      }
    }
    return index < slots().size() ? &slots()[index].kernel : nullptr;
  }

 private:
  static constexpr size_t kMostSlots = 160;

  struct Slot {
    const Planted* planted;
    std::string name;
    Implementation implementation;
    ulpgate_kernel kernel{};

    Job job(const ulpgate_call* call) const { return {call, planted->fault, planted->method}; }
  };

  static std::deque<Slot>& slots() {
    static std::deque<Slot> all;
    return all;
  }

  [[gnu::noinline]] static int run(size_t index, const ulpgate_call* call) {
    return slots()[index].implementation.run(slots()[index].job(call));
  }
  [[gnu::noinline]] static int plan(size_t index, const ulpgate_call* call, ulpgate_plan* wanted) {
    const Slot& slot = slots()[index];
    return slot.implementation.plan != nullptr ? slot.implementation.plan(slot.job(call), *wanted) : 0;
  }

  template <size_t... kIndex>
  static void set_callbacks(ulpgate_kernel& kernel, size_t index, std::index_sequence<kIndex...> /*slots*/) {
    kernel.run = std::array{+[](const ulpgate_call* call) { return run(kIndex, call); }...}.at(index);
    kernel.plan =
        std::array{+[](const ulpgate_call* call, ulpgate_plan* wanted) { return plan(kIndex, call, wanted); }...}.at(
            index);
  }

  static void add(const Planted& planted, const std::string& name, const std::string& op,
                  std::initializer_list<Implementation> all) {
    const Implementation* implementation = std::ranges::find(all, op, &Implementation::op);
    if (implementation == all.end()) throw std::logic_error("no planted " + op + " kernel for " + name);
    slots().push_back({&planted, name, *implementation});
    ulpgate_kernel& kernel = slots().back().kernel;
    kernel.interface_version = ULPGATE_INTERFACE_VERSION;
    kernel.name = slots().back().name.c_str();
    kernel.op = op.c_str();
    kernel.target = planted.needs_gpu ? "gfx950" : "host";
    kernel.profile = op == planted.op ? planted.profile.c_str() : nullptr;
    kernel.domain = op == planted.op ? planted.domain.c_str() : nullptr;
    kernel.flags = implementation->flags;
    set_callbacks(kernel, slots().size() - 1, std::make_index_sequence<kMostSlots>());
  }
};

}  // namespace ulpgate::faults
