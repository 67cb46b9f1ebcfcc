// A fuzz campaign over a session's kernels.
#pragma once

#include <cstdint>
#include <limits>

#include "verify/session.hpp"

namespace ulpgate {

struct CampaignOptions {
  int64_t cases = std::numeric_limits<int64_t>::max();  // for each operator, shared among its kernels
  double seconds = std::numeric_limits<double>::infinity();
  uint64_t seed = 1;
  double size = 1;  // as for generate_case
  // This run takes the cases whose index is `shard` modulo `shards`.
  int64_t shard = 0;
  int64_t shards = 1;
  int workers = 0;  // as in PipelineOptions
};

// Stops at whichever limit comes first. Failures are recorded one by one; each kernel's passes share one record.
// Returns the kernels that passed at least one case.
std::vector<const Kernel*> run_campaign(Session& session, const std::vector<const Kernel*>& kernels,
                                        const CampaignOptions& options);

}  // namespace ulpgate
