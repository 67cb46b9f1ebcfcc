// Searches each kernel's configs at each case, and keeps the fastest that passes. docs/tuning.md has the method.
#pragma once

#include <filesystem>
#include <vector>

#include "kernels/common/tuning/table.hpp"
#include "verify/session.hpp"

namespace ulpgate {

// Throws InputError, which names the file and the line.
kernels::TuningTable read_tuning_table(const std::filesystem::path& file);

// `fuzzed` are the kernels that passed fuzz cases in `session`. A config that has failed there is not tried.
// `table` is updated and written to `file` after each case, so an interruption loses only that case.
void run_tuner(Session& session, const std::vector<const Kernel*>& fuzzed, const std::vector<Case>& cases,
               kernels::TuningTable table, const std::filesystem::path& file);

// Each case that leaves its config to the kernel gets the table's, for each kernel that has an entry.
// Throws InputError if an entry that is needed names a config that cannot run its case.
std::vector<Case> with_tuned_configs(const Session& session, const kernels::TuningTable& table,
                                     const std::vector<Case>& cases);

}  // namespace ulpgate
