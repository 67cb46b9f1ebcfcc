#include "fuzz/pipeline.hpp"

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "fuzz/generator.hpp"
#include "reference/error.hpp"
#include "reference/parallel.hpp"
#include "reference/serial_scope.hpp"
#include "reference/text.hpp"
#include "verify/device/memory_plan.hpp"
#include "verify/io/memory.hpp"

namespace ulpgate {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

// Verdicts that may wait behind one slow model. They hold no tensors.
constexpr size_t kMostUncommitted = 4096;
// Cases that are drawn and not yet judged.
constexpr int kLiveCasesPerThread = 8;
constexpr double kLiveBytesPerThread = 256 << 20;
// Calls this slow may have hung, so the next case waits for their verdict.
constexpr auto kSlowCalls = std::chrono::seconds(1);
// How long the memory of a rare large case is kept. Taking it anew for each case would be slow.
constexpr auto kMemoryKept = std::chrono::seconds(10);
// With fewer helpers than this, the threads that feed devices also run models.
constexpr int kEnoughHelpers = 3;

struct Job {
  int64_t number;  // its place in the order of commits
  Checked checked;
  double bytes = 0;
  double span_bytes = 0;  // on the device
  std::unique_ptr<Trial> trial{};
  std::function<Verdict()> judge{};
  std::exception_ptr error{};
  bool is_drawn = false;
  bool is_done = false;
};

// Each step is entered and left with the lock held, and does its work without it.
class Pipeline {
 public:
  Pipeline(const Session& session, std::vector<Strand> strands, const PipelineOptions& options)
      : session_(session), options_(options), strands_(std::move(strands)), is_ended_(strands_.size()) {
    first_round_ = options.tries_each_strand ? std::ranges::count_if(strands_, has_cases) : 0;
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() {
    {
      const Lock lock(mutex_);
      is_closed_ = true;
    }
    for_feeders_.notify_all();
    for_helpers_.notify_all();
    threads_.clear();
    for (const std::string& refusal : refusals_) session_.console().line("warning: a worker is left out: " + refusal);
  }

  void run(const std::vector<WorkerSeat>& seats, const std::function<Next(Checked)>& commit) {
    start_threads(seats);
    Lock lock(mutex_);
    while (!is_finished()) {
      if (!window_.empty() && window_.front().is_done) {
        commit_first(lock, commit);
      } else if (!work(lock, &session_.device(), seats.front().most_span_bytes) && !is_finished()) {
        for_feeders_.wait(lock);
      }
    }
  }

 private:
  static bool has_cases(const Strand& strand) { return strand.first < strand.end; }

  void start_threads(const std::vector<WorkerSeat>& seats) {
    const int workers = static_cast<int>(seats.size());
    const int helpers = std::max(thread_count() - workers, 0);
    feeders_help_ = helpers < kEnoughHelpers;
    check_options_.simulation.threads = std::max(thread_count() / workers, 1);
    for (int i = 1; i < workers; ++i) {
      threads_.emplace_back([this, seat = seats[i]] { serve(open(seat.device).get(), seat.most_span_bytes); });
    }
    for (int i = 0; i < helpers; ++i) threads_.emplace_back([this] { serve(nullptr, 0); });
  }

  // A worker dies with the thread that started it, so each thread opens its own.
  std::unique_ptr<Device> open(const std::string& name) try {
    return session_.open_device(name);
  } catch (const std::exception& error) {
    const Lock lock(mutex_);
    refusals_.insert(printable(error.what()));
    return nullptr;
  }

  void serve(Device* device, double most_span_bytes) {
    Lock lock(mutex_);
    while (!is_closed_) {
      if (!work(lock, device, most_span_bytes)) (device != nullptr ? for_feeders_ : for_helpers_).wait(lock);
    }
  }

  // False if there is nothing to do now.
  bool work(Lock& lock, Device* device, double most_span_bytes) {
    watch_clock();
    const bool helps = device == nullptr || feeders_help_;
    if (Job* job = device != nullptr ? take_to_call(most_span_bytes) : nullptr) {
      call(lock, *job, *device);
    } else if (helps && !called_.empty()) {
      judge(lock, *called_.extract(called_.begin()).mapped());
    } else if (helps && can_model()) {
      model(lock);
    } else if (helps && can_draw()) {
      draw(lock);
    } else {
      return false;
    }
    wake_others();
    return true;
  }

  void wake_others() {
    for_feeders_.notify_all();
    if (!called_.empty() || can_model() || can_draw()) for_helpers_.notify_one();
  }

  // When time is up, what has been called is still judged, and so is all that comes before it.
  void watch_clock() {
    if (std::chrono::duration<double>(Clock::now() - start_).count() < options_.seconds) return;
    end_ = std::min(end_, std::max(called_end_, first_round_));
  }

  bool is_finished() {
    watch_clock();
    return drawn_ - std::ssize(window_) >= end_ || (window_.empty() && std::ranges::none_of(strands_, has_cases));
  }

  bool can_draw() const {
    return drawn_ < end_ && window_.size() < kMostUncommitted &&
           live_cases_ + drawn_ - modelled_ < int64_t{kLiveCasesPerThread} * thread_count() &&
           std::ranges::any_of(strands_, has_cases);
  }

  Job& next_to_model() { return window_[window_.size() - (drawn_ - modelled_)]; }

  // Cases get their memory in order. Otherwise later ones could hold all of it while they wait for an earlier one.
  bool can_model() {
    return modelled_ < std::min(drawn_, end_) && next_to_model().is_drawn && live_bytes_ <= most_live_bytes_;
  }

  // The first that fits, if any. What follows a failure waits for it, since it may end its strand.
  Job* take_to_call(double most_span_bytes) {
    const auto end = ready_.lower_bound(failures_.empty() ? end_ : std::min(end_, *failures_.begin()));
    const auto found = std::find_if(ready_.begin(), end,
                                    [&](const auto& ready) { return ready.second->span_bytes <= most_span_bytes; });
    return found != end ? ready_.extract(found).mapped() : nullptr;
  }

  // An exception waits in its job, so that all earlier verdicts are committed first.
  template <class Work>
  static void unlocked(Lock& lock, Job& job, Work work) {
    lock.unlock();
    try {
      if (!job.error) work();
    } catch (...) {
      job.error = std::current_exception();
    }
    lock.lock();
  }

  // Cases that are so large that few fit in memory divide among the threads themselves.
  bool is_small(const Job& job) const { return job.bytes * thread_count() <= 2 * most_live_bytes_; }

  Job& add_job() {
    while (!has_cases(strands_[turn_ % strands_.size()])) ++turn_;
    const size_t strand = turn_++ % strands_.size();
    const int64_t index = std::exchange(strands_[strand].first, strands_[strand].first + strands_[strand].step);
    return window_.emplace_back(Job{drawn_++, {strand, index}});
  }

  Case case_at(const Kernel& kernel, int64_t index) const {
    std::optional<Case> drawn = generate_case(kernel, options_.seed, index, options_.size);
    if (drawn) return std::move(*drawn);
    throw InputError("kernel " + quote(kernel.name) + ": found no legal case in its domain " +
                     quote(kernel.domain.text()));
  }

  void draw(Lock& lock) {
    Job& job = add_job();
    const Kernel& kernel = *strands_[job.checked.strand].kernel;
    wake_others();
    unlocked(lock, job, [&] {
      job.checked.subject = case_at(kernel, job.checked.index);
      job.bytes = job.checked.subject.memory_bytes(2);
      job.span_bytes = MemoryPlan::span_bytes(job.checked.subject.tensors());
    });
    job.is_drawn = true;
  }

  void model(Lock& lock) {
    Job& job = next_to_model();
    const Kernel& kernel = *strands_[job.checked.strand].kernel;
    ++modelled_;
    ++live_cases_;
    live_bytes_ += job.bytes;
    wake_others();
    unlocked(lock, job, [&] {
      const SerialScope serial(is_small(job));
      job.trial = std::make_unique<Trial>(job.checked.subject, session_.profile(kernel));
    });
    ready_.emplace(job.number, &job);
  }

  bool take_turn_to_release(const Device& device, Clock::time_point now) {
    Clock::time_point& last = released_.try_emplace(&device, now).first->second;
    if (now - last < kMemoryKept) return false;
    last = now;
    return true;
  }

  void call(Lock& lock, Job& job, Device& device) {
    Checked& checked = job.checked;
    const Clock::time_point start = Clock::now();
    called_end_ = std::max(called_end_, job.number + 1);
    if (!is_ended_[checked.strand]) {
      const Kernel& kernel = *strands_[checked.strand].kernel;
      CheckOptions options = check_options_;
      options.releases_memory = take_turn_to_release(device, start);
      unlocked(lock, job, [&] {
        if (options.releases_memory && &device == &session_.device()) malloc_trim(0);  // this process's share
        const SerialScope serial(is_small(job));
        device.take_reached();  // of earlier checks
        job.judge = begin_check(device, kernel, *job.trial, checked.subject.config, options);
        checked.device = device.name();
        checked.warnings = device.take_warnings();
        checked.reached = device.take_reached();
      });
    }
    if (feeders_help_ || Clock::now() - start > kSlowCalls) return judge(lock, job);
    called_.emplace(job.number, &job);
  }

  void judge(Lock& lock, Job& job) {
    unlocked(lock, job, [&] {
      const SerialScope serial(is_small(job));
      if (job.judge) job.checked.verdict = std::exchange(job.judge, nullptr)();
      job.trial.reset();
    });
    if (job.checked.verdict.failure || job.error) failures_.insert(job.number);
    // Rounding must not leave a trace that would stop all models.
    live_bytes_ = --live_cases_ == 0 ? 0 : live_bytes_ - job.bytes;
    job.is_done = true;
  }

  void commit_first(Lock& lock, const std::function<Next(Checked)>& commit) {
    Job& job = window_.front();
    const size_t strand = job.checked.strand;
    if (!is_ended_[strand]) {
      Next next = Next::kGoOn;
      unlocked(lock, job, [&] { next = commit(std::move(job.checked)); });
      if (job.error) std::rethrow_exception(job.error);
      if (next == Next::kEndAll) end_ = 0;
      if (next == Next::kEndStrand) {
        is_ended_[strand] = true;
        strands_[strand].end = 0;
      }
    }
    failures_.erase(job.number);
    window_.pop_front();
    wake_others();
  }

  const Session& session_;
  const PipelineOptions options_;
  const Clock::time_point start_ = Clock::now();
  const double most_live_bytes_ = std::min(kLiveBytesPerThread * thread_count(), available_memory_bytes() / 4);
  CheckOptions check_options_ = session_.check_options();
  bool feeders_help_ = true;
  int64_t first_round_ = 0;

  std::mutex mutex_;  // for all that follows
  std::condition_variable for_feeders_;
  std::condition_variable for_helpers_;
  std::vector<Strand> strands_;
  std::vector<bool> is_ended_;
  size_t turn_ = 0;
  std::deque<Job> window_;  // drawn, and not yet committed
  std::map<int64_t, Job*> ready_;
  std::map<int64_t, Job*> called_;
  std::set<int64_t> failures_;
  // Job numbers: the next to draw and to model, one past the last that was called, and one past the last that will be.
  int64_t drawn_ = 0;
  int64_t modelled_ = 0;
  int64_t called_end_ = 0;
  int64_t end_ = std::numeric_limits<int64_t>::max();
  int live_cases_ = 0;  // from their model to their verdict
  double live_bytes_ = 0;
  bool is_closed_ = false;
  std::map<const Device*, Clock::time_point> released_;
  std::set<std::string> refusals_;
  std::vector<std::jthread> threads_;
};

}  // namespace

void run_pipeline(const Session& session, std::vector<Strand> strands, const std::vector<WorkerSeat>& seats,
                  const PipelineOptions& options, const std::function<Next(Checked)>& commit) {
  if (std::ranges::none_of(strands, [](const Strand& strand) { return strand.first < strand.end; })) return;
  Pipeline(session, std::move(strands), options).run(seats, commit);
}

}  // namespace ulpgate
