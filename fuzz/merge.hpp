// Makes one ledger of the logs of many shards and campaigns.
#pragma once

#include <string>
#include <vector>

#include "verify/report/console.hpp"

namespace ulpgate {

// Each place is a log, or a folder of them. Throws InputError if the logs come from different builds, if they overlap
// in a way that cannot be undone, or if a shard is missing and `allows_missing` is not set.
void merge_logs(const std::vector<std::string>& places, bool allows_missing, Ledger& ledger, Console& console);

}  // namespace ulpgate
