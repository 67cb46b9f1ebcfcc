// A fuzz campaign over a session's kernels.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>

#include "fuzz/tally.hpp"
#include "verify/session.hpp"

namespace ulpgate {

struct CampaignOptions {
  // Both limits count the runs before a resumed one too.
  int64_t cases = std::numeric_limits<int64_t>::max();  // for each operator, shared among its kernels
  double seconds = std::numeric_limits<double>::infinity();
  uint64_t seed = 1;
  double size = 1;  // as for generate_case
  // This run takes the cases whose index is `shard` modulo `shards`.
  int64_t shard = 0;
  int64_t shards = 1;
  int workers = 0;  // as in WorkerDemand

  std::filesystem::path log_folder{};  // empty for no log
  bool resumes = false;
  // For the log's identity: the file of profiles, if there is one, and the flags that bear on a verdict.
  std::filesystem::path tolerances{};
  std::string flags{};
};

// Stops at whichever limit comes first, or at an interrupt. Failures are recorded one by one; each kernel's passes
// share one record. Returns the kernels that passed at least one case.
std::vector<const Kernel*> run_campaign(Session& session, const std::vector<const Kernel*>& kernels,
                                        const CampaignOptions& options);

// Adds all of a tally but its `failures` to the ledger, and prints it. `campaign` lacks its cases and its digest.
void record_tally(CampaignSummary campaign, const Tally& tally, Ledger& ledger, Console& console);

}  // namespace ulpgate
