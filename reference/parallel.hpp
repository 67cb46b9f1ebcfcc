// The one place that starts threads.
#pragma once

#include <cstdint>
#include <functional>

namespace ulpgate {

// Calls work(begin, end) on pieces of [0, count) that are `grain` long, on all threads. The pieces do not depend on
// the number of threads. A nested call runs on its caller's thread. The first exception is thrown again here.
void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& work);

int thread_count();
void set_thread_count(int threads);

}  // namespace ulpgate
