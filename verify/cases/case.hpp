// A case: an operator, its parameters, and where its inputs come from. It reads and prints as one line.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "verify/cases/workload.hpp"

namespace ulpgate {

inline constexpr int kCaseVersion = 1;
inline constexpr int64_t kMostOtherCalls = 1024;
inline constexpr std::string_view kAutoConfig = "auto";  // the kernel chooses
inline constexpr std::string_view kEveryConfig = "all";  // one check for each, and for auto

struct Case {
  const Workload* workload = nullptr;
  Params params{};  // complete
  std::string values{};
  uint64_t seed = 1;
  std::string config{kAutoConfig};
  // Of a case file. Its family and seed then give only the second set of values.
  std::shared_ptr<const Tensors> stored_inputs{};
  std::string path{};
  int64_t others = 0;  // calls of other sizes, which come before a check's last

  const Contract& contract() const { return workload->contract; }
  TensorSpecs tensors() const { return contract().tensors(params); }
  double flops() const { return contract().flops != nullptr ? contract().flops(params) : 0; }

  // Sizes, then whatever else is not the default.
  std::string line() const;
  // What repeats it on a command line: the file if there is one, else the line.
  std::string name() const { return path.empty() ? line() : path; }

  // The inputs that the family gives for this seed.
  Tensors generate(uint64_t values_seed) const;
  // An estimate of the peak, for `value_sets` sets of inputs and expectations and the copies that a run makes.
  double memory_bytes(int value_sets) const;
};

// "gemm m=16 n=2112 k=7168 values=normal seed=1". Throws InputError, which names the line.
Case parse_case_line(std::string_view line);

// The same from pairs of key and value. With `inputs`, sizes come from their shapes.
Case make_case(std::string_view op, Params fields, Tensors* inputs = nullptr);

std::vector<std::string> suite_names();
// The cases of one operator in a suite; none if it has no such suite.
std::vector<Case> suite_cases(const Workload& workload, const std::string& suite);

}  // namespace ulpgate
