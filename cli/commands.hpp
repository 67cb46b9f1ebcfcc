// The commands. Each records its checks in the ledger, and throws InputError for bad input.
#pragma once

#include <string>

#include "cli/options.hpp"
#include "verify/judge/tolerances.hpp"
#include "verify/report/console.hpp"

namespace ulpgate::cli {

struct Context {
  Options options;
  Console console{};
  Ledger ledger{};
  std::string benchmark_json{};

  // The file of --tolerances, else ./tolerances.toml, else the built-in profiles.
  Tolerances tolerances();
  std::string tolerances_file() const;  // empty for the built-in profiles
};

// These run kernels.
void gate(Context& context);
void verify(Context& context);
void fuzz(Context& context);
void bench(Context& context);
void tune(Context& context);
void plant_faults(Context& context);

// These work on files.
void write_reference(Context& context);
void check_references(Context& context);
void compare(Context& context);
void report(Context& context);

void list(Context& context);

// Runs a HIP program on the simulator. Returns 1 after a finding, and else the program's own status.
int simulate(const Options& options);

}  // namespace ulpgate::cli
