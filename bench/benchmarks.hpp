// Times cases under Google Benchmark, and prints one aligned row for each. On the simulator it counts their work.
#pragma once

#include <string>
#include <vector>

#include "verify/session.hpp"

namespace ulpgate {

// `fuzzed` are the kernels that passed fuzz cases in `session`. Of those, only the ones without any failure are
// timed, and each case is verified again just before. Returns Google Benchmark's JSON.
std::string run_benchmarks(Session& session, const std::vector<const Kernel*>& fuzzed, const std::vector<Case>& cases);

}  // namespace ulpgate
