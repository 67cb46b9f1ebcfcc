// What verification adds to an operator's contract: its inputs, its fixed suites, and the mix-ups known for it.
// A new operator is one file in reference/operators/, one in verify/workloads/, and a line in workloads().
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "reference/contract.hpp"

namespace ulpgate {

// Another function that a faulty kernel may be computing, as a rewrite of the case.
struct Convention {
  std::string matches_if;  // "ties round away from zero"
  std::function<void(Params&, Tensors&)> rewrite;
  // Where it lies in the outputs: what becomes of the model's. Either function may be empty.
  std::function<void(const Tensors& inputs, Expectations&)> restate{};
};

// The terms that an operator sums, of which a faulty kernel may lose a run: blocks of K, tokens, splits or experts.
struct Terms {
  int64_t count = 0;
  std::function<Convention(int64_t begin, int64_t end)> without{};
};

struct Workload {
  const Contract& contract;
  std::vector<std::string> families;  // the first is the default
  // Fills `inputs`, which arrive zeroed but for the index tables.
  void (*fill)(Tensors& inputs, const Params& params, const std::string& family, uint64_t seed);
  // Case lines without the operator's name. "m={1,2} k={32,64}" stands for all four.
  std::map<std::string, std::vector<std::string>> suites;
  std::vector<Convention> (*conventions)(const Params& params) = nullptr;
  Terms (*terms)(const Params& params, const Tensors& inputs) = nullptr;
  // Fills the i32 inputs, which say where everything else lies. The extents are the derived ones.
  void (*fill_tables)(Tensors& inputs, const Params& params, uint64_t seed) = nullptr;
  // For generators: moves sizes that were drawn one by one to where check_params accepts them.
  void (*make_legal)(Params& params) = nullptr;
  // A fuzz case may cost this many times the usual bytes and arithmetic.
  double fuzz_budget = 1;
};

const std::vector<const Workload*>& workloads();
std::vector<std::string> operator_names();
const Workload& workload_named(std::string_view op);  // throws InputError

}  // namespace ulpgate
