// What a stretch of one kernel's fuzz cases came to. Stretches add up, whether they follow one another or are shards.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "verify/report/ledger.hpp"

namespace ulpgate {

struct Tally {
  int64_t next = 0;  // the index of the first case that is not counted
  int64_t passed = 0;
  int64_t skipped = 0;
  uint64_t digest = 0;                   // as in CampaignSummary
  Sharpness sharpness{};                 // of the passes
  std::string skip_reason{};             // the first
  std::map<int64_t, Record> failures{};  // by index
  // By reason and config. The first stands for the rest, so that memory stays flat.
  std::map<std::string, Record> known{};
  Coverage coverage{};

  Counts counts() const {
    Counts all{passed, 0, skipped};
    for (const auto& [index, record] : failures) all.add(record);
    for (const auto& [key, record] : known) all.add(record);
    return all;
  }

  void add_known(const std::string& key, const Record& record) {
    if (const auto [entry, is_new] = known.try_emplace(key, record); !is_new) entry->second.count += record.count;
  }

  void add(const Tally& later) {
    next = later.next;
    passed += later.passed;
    skipped += later.skipped;
    digest += later.digest;
    sharpness.add(later.sharpness);
    if (skip_reason.empty()) skip_reason = later.skip_reason;
    failures.insert(later.failures.begin(), later.failures.end());
    for (const auto& [key, record] : later.known) add_known(key, record);
    coverage.add(later.coverage);
  }
};

}  // namespace ulpgate
