// One launch of a kernel: the state that its waves start with, and its workgroups on all cores.
#pragma once

#include <set>
#include <span>

#include "sim/loader/module.hpp"
#include "sim/machine/workgroup.hpp"

namespace ulpgate::sim {

inline constexpr uint32_t kComputeUnits = 256;
inline constexpr uint32_t kMostWorkItems = 1024;

struct Settings {
  uint64_t seed = 0;
  uint64_t max_steps = 1 << 26;
  int threads = 0;
  bool has_harsh_sums = false;
  bool warns_on_lds = false;
};

struct Geometry {
  Dim3 grid, block;
  uint32_t dynamic_lds_bytes = 0;
};

// How many workgroups of this size fit on a compute unit.
uint32_t resident_workgroups(const Kernel& kernel, uint32_t work_items, uint32_t dynamic_lds_bytes);

// What launches use one after another.
struct Machine {
  Memory memory;
  Batches batches;
  std::vector<std::unique_ptr<Workgroup>> spare_workgroups;
  uint64_t launches = 0;
};

struct LaunchResult {
  std::vector<Finding> findings;
  std::optional<Fault> stopped_by;
  Work work;
};

class Launch {
 public:
  // The geometry must be one that the kernel allows.
  Launch(Machine& machine, const Settings& given_settings, Module& given_module, const Kernel& given_kernel,
         const Geometry& geometry, std::span<const uint8_t> arguments);
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch();

  LaunchResult run();

  uint32_t workgroups() const { return geometry_.grid[0] * geometry_.grid[1] * geometry_.grid[2]; }
  uint32_t work_items() const { return geometry_.block[0] * geometry_.block[1] * geometry_.block[2]; }
  int waves_in_workgroup() const { return static_cast<int>((work_items() + kLanes - 1) / kLanes); }
  uint32_t lds_bytes() const { return kernel.descriptor.lds_bytes + geometry_.dynamic_lds_bytes; }
  Dim3 index_of(uint32_t workgroup) const;
  // The registers, mode and scratch with which the hardware starts a wave.
  void set_up(Wave& wave, uint32_t workgroup) const;

  // From any thread.
  bool is_first(Fault fault, uint64_t pc);
  void add(Finding finding);
  // True for the first caller.
  bool stop(Fault fault);

  const Settings settings;
  Memory& memory;
  Batches& batches;
  Module& module;
  const Kernel& kernel;

 private:
  friend class Scheduler;

  void write_arguments(std::span<const uint8_t> arguments);
  void list_user_sgprs(uint64_t packet_address);

  Machine& machine_;
  Geometry geometry_;
  Allocation* arguments_ = nullptr;
  std::vector<uint32_t> user_sgprs_;

  std::mutex mutex_;
  std::set<std::pair<Fault, uint64_t>> reported_;
  std::atomic<bool> is_stopped_ = false;
  LaunchResult result_;
};

}  // namespace ulpgate::sim
