// The host's part of the schedule: which kind, and how many teams. It sees shapes only.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "kernels/common/mla/schedule.hpp"

namespace ulpgate::kernels::mla {

// What a decode kernel offers the planner.
struct Capacity {
  int32_t blocks;                       // that can run at once; a schedule that splits has no more
  int32_t group_rows;                   // of one block
  int32_t least_tiles;                  // fewer for a team are not worth their merge
  int32_t sequence_cost = 64;           // in tokens: reading q, and writing out
  bool is_bound_by_arithmetic = false;  // so a block left idle is time lost
};

enum class Method : uint8_t { kAutomatic, kSplit, kPersistent };

struct ScheduleConfig {
  const char* name = "auto";
  Method method = Method::kAutomatic;
  int32_t most_teams = kMostPersistentTeams;  // that share sequences
};

struct Config {
  int32_t group_rows;
  ScheduleConfig schedule;

  std::string name() const;  // "rows16_persistent"
  static const char* domain() { return ""; }
};

// Every schedule, for each size of group.
std::vector<Config> configs_with_rows(std::initializer_list<int32_t> group_rows);

Schedule plan_schedule(const DecodeArguments& arguments, const Capacity& capacity, const ScheduleConfig& config);

}  // namespace ulpgate::kernels::mla
