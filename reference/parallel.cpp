#include "reference/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "reference/serial_scope.hpp"

namespace ulpgate {
namespace {

std::atomic<int>& threads_to_use() {
  static std::atomic<int> threads = [] {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  }();
  return threads;
}

}  // namespace

void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& work) {
  if (count <= grain) {
    if (count > 0) work(0, count);
    return;
  }
  if (SerialScope::is_open()) {
    for (int64_t begin = 0; begin < count; begin += grain) work(begin, std::min(begin + grain, count));
    return;
  }
  std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) num_threads(thread_count())
  for (int64_t begin = 0; begin < count; begin += grain) {
    try {
      work(begin, std::min(begin + grain, count));
    } catch (...) {
#pragma omp critical
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

int thread_count() { return threads_to_use(); }

void set_thread_count(int threads) { threads_to_use() = std::max(threads, 1); }

}  // namespace ulpgate
