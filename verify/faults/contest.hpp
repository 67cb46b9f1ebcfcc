// The usual test, for comparison: allclose on N(0, 1) inputs, as GPU MODE's MI355X contest has it.
#pragma once

#include <map>
#include <string>

#include "verify/staging.hpp"

namespace ulpgate::faults {

// The outputs of one call in memory that is otherwise zero, with nothing checked. A failure if it gave none.
std::variant<Tensors, Failure> run_plainly(Device& device, const Kernel& kernel, const Trial& trial);

struct ContestVerdict {
  bool passes;
  std::string text;  // on what
};

class Contest {
 public:
  // The kernel must be one for gemm, mla or moe, whose domain is not asked. The CPU model's output stands for the
  // contest's reference.
  ContestVerdict test(Device& device, const Kernel& kernel);

 private:
  struct Problem {
    Trial trial;
    Tensor reference;
  };

  const Problem& problem(const std::string& line, const std::string& output);

  std::map<std::string, Problem> problems_;
};

}  // namespace ulpgate::faults
