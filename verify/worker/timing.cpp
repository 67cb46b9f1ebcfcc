// Server::time. docs/performance.md has the method.
#include <algorithm>
#include <chrono>
#include <numeric>

#include "verify/worker/server.hpp"

namespace ulpgate {
namespace {

constexpr int kReplays = 7;
constexpr size_t kLeastCallsInGraph = 8;
// Reading this many times what leaves the caches cold also keeps the device busy while a slow caller queues its work.
constexpr uint64_t kFlushFactor = 2;

// Each copy in turn, `calls` times in all.
Launch rotating(size_t calls, size_t copies, const std::function<void(size_t)>& one) {
  return [=] {
    for (size_t call = 0; call < calls; ++call) one(call % copies);
  };
}

}  // namespace

// A copy's buffers lie together, so the floor reads as many bytes from the same places.
std::vector<Launch> Server::floor_graphs(size_t calls, uint64_t bytes) const {
  const size_t copies = placement_.copies.size();
  std::vector<std::vector<Launch>> readers;
  readers.reserve(copies);
  for (size_t copy = 0; copy < copies; ++copy) readers.push_back(backend_->readers(buffers(copy)[0], bytes));
  std::vector<Launch> floors;
  floors.reserve(readers[0].size());
  for (size_t geometry = 0; geometry < readers[0].size(); ++geometry) {
    floors.push_back(backend_->capture(rotating(calls, copies, [&](size_t copy) { readers[copy][geometry](); })));
  }
  return floors;
}

double Server::time_one_by_one(size_t calls, const Launch& flush) const {
  double total_us = 0;
  for (size_t call = 0; call < calls; ++call) {
    launch(call % placement_.copies.size(), [&](const Launch& run) { total_us += backend_->time_us(flush, run); });
  }
  return total_us / static_cast<double>(calls);
}

protocol::Reply Server::time(double warm_up_seconds, uint64_t floor_bytes) {
  const size_t copies = placement_.copies.size();
  const protocol::DeviceInfo device = backend_->info();
  const size_t least_calls = device.has_graphs ? kLeastCallsInGraph : 1;
  const size_t calls = (least_calls + copies - 1) / copies * copies;
  const bool in_graph = device.has_graphs && (kernel().flags & ULPGATE_CAPTURABLE) != 0;

  upload_and_prepare();
  const Launch graph =
      in_graph ? backend_->capture(rotating(calls, copies, [this](size_t copy) { launch(copy); })) : nullptr;
  const std::vector<Launch> floors = floor_graphs(calls, floor_bytes);
  const uint64_t flush_bytes = in_graph || floors.empty() ? 0 : kFlushFactor * device.cold_bytes;
  const DeviceMemory flushed = flush_bytes > 0 ? backend_->allocate(flush_bytes) : nullptr;
  const Launch flush = flushed ? backend_->readers(flushed.get(), flush_bytes)[0] : [] {};
  const auto per_call = [&](const Launch& lead_in, const Launch& timed) {
    return backend_->time_us(lead_in, timed) / static_cast<double>(calls);
  };

  const auto warm = std::chrono::steady_clock::now() + std::chrono::duration<double>(warm_up_seconds);
  while (std::chrono::steady_clock::now() < warm) {
    in_graph ? graph() : launch(0);
    for (const Launch& floor : floors) floor();
    backend_->synchronize();
  }

  protocol::Reply reply;
  std::vector<std::vector<double>> floor_us(floors.size());
  for (int replay = 1; replay <= kReplays; ++replay) {
    // The outputs that go back to the judge are poisoned again, and then written by timed calls alone.
    const bool is_last = replay == kReplays;
    if (is_last) upload_and_prepare();
    reply.kernel_us.push_back(in_graph ? per_call(is_last && !floors.empty() ? floors[0] : graph, graph)
                                       : time_one_by_one(is_last ? calls : least_calls, flush));
    for (size_t i = 0; i < floors.size(); ++i) floor_us[i].push_back(per_call(floors[i], floors[i]));
  }
  download();
  const auto total = [](const std::vector<double>& times) { return std::accumulate(times.begin(), times.end(), 0.0); };
  if (!floors.empty()) reply.floor_us = std::ranges::min(floor_us, {}, total);
  return reply;
}

}  // namespace ulpgate
