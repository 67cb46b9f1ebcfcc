// Workgroups on threads. A thread runs one workgroup to its end, unless that waits for another: then it starts the
// next, for as long as the hardware would have room for it.
#include <sched.h>

#include <algorithm>
#include <cfenv>
#include <deque>
#include <thread>
#include <utility>

#include "sim/machine/launch.hpp"

namespace ulpgate::sim {
namespace {

int core_count() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

// A permutation of [0, count) that needs no table: one of the next power of two, repeated until it lands inside.
uint32_t permuted(uint64_t index, uint32_t count, uint64_t seed) {
  if (seed == 0) return index;
  const int bits = std::bit_width(count);
  const uint64_t mask = (uint64_t{1} << bits) - 1;
  do {
    for (uint64_t round = 0; round < 3; ++round) {
      const uint64_t key = mix(seed * 3 + round);
      index = (index * (key | 1) + (key >> 32)) & mask;
      index ^= index >> (bits + 1) / 2;
    }
  } while (index >= count);
  return index;
}

}  // namespace

class Scheduler {
 public:
  explicit Scheduler(Launch& launch)
      : launch_(launch),
        threads_(static_cast<int>(std::min<uint32_t>(
            launch.settings.threads > 0 ? launch.settings.threads : core_count(), launch.workgroups()))),
        room_(kComputeUnits *
              resident_workgroups(launch.kernel, launch.work_items(), launch.geometry_.dynamic_lds_bytes)),
        idle_since_(threads_, kBusy) {}

  void run() {
    {
      std::vector<std::jthread> helpers;
      for (int thread = 1; thread < threads_; ++thread) helpers.emplace_back([=, this] { run_thread(thread); });
      run_thread(0);
    }
    auto& spare = launch_.machine_.spare_workgroups;
    if (std::ssize(spare) > core_count()) spare.resize(core_count());
    if (error_) std::rethrow_exception(error_);
  }

 private:
  using Resident = std::unique_ptr<Workgroup>;
  // In idle_since_, in place of a count of progress.
  static constexpr uint64_t kBusy = ~uint64_t{0}, kGone = kBusy - 1;

  // Returns nothing if none is left, or there is no room.
  Resident admit() {
    std::unique_lock lock(mutex_);
    if (next_ == launch_.workgroups() || room_ == 0) return nullptr;
    const uint32_t number = permuted(next_++, launch_.workgroups(), launch_.settings.seed);
    --room_;
    auto& spare = launch_.machine_.spare_workgroups;
    if (spare.empty()) spare.push_back(std::make_unique<Workgroup>());
    Resident group = std::move(spare.back());
    spare.pop_back();
    lock.unlock();
    group->start(launch_, number);
    return group;
  }

  void retire(Resident group) {
    const std::lock_guard lock(mutex_);
    const Work work = std::exchange(group->work, {});
    Work& total = launch_.result_.work;
    for (int unit = 0; unit < kUnits; ++unit) total.instructions[unit] += work.instructions[unit];
    total.loaded_bytes += work.loaded_bytes;
    total.stored_bytes += work.stored_bytes;
    total.lds_conflict_cycles += work.lds_conflict_cycles;
    ++room_;
    launch_.machine_.spare_workgroups.push_back(std::move(group));
  }

  // Returns whether every thread is idle since this same progress, or gone.
  bool set_idle(int thread, uint64_t progress) {
    const std::lock_guard lock(mutex_);
    idle_since_[thread] = progress;
    return progress == progress_ &&
           std::ranges::all_of(idle_since_, [=](uint64_t since) { return since == progress || since == kGone; });
  }

  void run_workgroups(int thread) {
    std::deque<Resident> waiting;
    uint64_t seen_progress = 0, fruitless_steps = 0;
    bool has_just_finished = false;
    while (!launch_.is_stopped_) {
      Resident group = has_just_finished && !waiting.empty() ? nullptr : admit();
      if (!group && waiting.empty()) return;
      if (!group) group = std::move(waiting.front()), waiting.pop_front();

      Workgroup::Outcome outcome{};
      do {
        outcome = group->run(fruitless_steps);
        if (group->has_progressed) ++progress_;
      } while (outcome == Workgroup::Outcome::kBusy && !launch_.is_stopped_);
      if (const uint64_t progress = progress_; progress != std::exchange(seen_progress, progress)) fruitless_steps = 0;

      has_just_finished = outcome == Workgroup::Outcome::kFinished;
      if (has_just_finished) {
        retire(std::move(group));
        continue;
      }
      if (fruitless_steps > launch_.settings.max_steps / kWaitingShare) {
        if (set_idle(thread, seen_progress)) group->stop_as_stuck("waits for a store that no running workgroup makes");
        std::this_thread::yield();
      }
      waiting.push_back(std::move(group));
    }
  }

  void run_thread(int thread) {
    // The program may have set its own rounding, or flushing.
    std::fenv_t environment;
    std::fegetenv(&environment);
    std::fesetenv(FE_DFL_ENV);
    try {
      run_workgroups(thread);
    } catch (const Stopped&) {
      launch_.is_stopped_ = true;
    } catch (const std::exception&) {
      if (!launch_.is_stopped_.exchange(true)) error_ = std::current_exception();
    }
    set_idle(thread, kGone);
    std::fesetenv(&environment);
  }

  // An instruction that polls costs as much as many others.
  static constexpr uint64_t kWaitingShare = 32;

  Launch& launch_;
  const int threads_;
  std::mutex mutex_;
  uint32_t next_ = 0;
  uint32_t room_;
  std::atomic<uint64_t> progress_ = 0;
  std::vector<uint64_t> idle_since_;
  std::exception_ptr error_;
};

LaunchResult Launch::run() {
  try {
    Scheduler(*this).run();
  } catch (...) {
    memory.end_launch();
    throw;
  }
  for (Finding& finding : memory.end_launch()) add(std::move(finding));
  return std::move(result_);
}

}  // namespace ulpgate::sim
