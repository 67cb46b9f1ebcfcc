// Server's timing. docs/performance.md has the method, and docs/trust.md the audit.
// Timed calls never overlap, so all copies use the workspace and the state of the first, as the layers of a server do.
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
  const size_t copies = current_.placement.copies.size();
  std::vector<std::vector<Launch>> readers;
  readers.reserve(copies);
  for (size_t copy = 0; copy < copies; ++copy) readers.push_back(backend_->readers(buffers(copy, 0)[0], bytes));
  std::vector<Launch> floors;
  floors.reserve(readers[0].size());
  for (size_t geometry = 0; geometry < readers[0].size(); ++geometry) {
    floors.push_back(backend_->capture(rotating(calls, copies, [&](size_t copy) { readers[copy][geometry](); })));
  }
  return floors;
}

Server::Rotation Server::make_rotation(uint64_t floor_bytes) const {
  const size_t copies = current_.placement.copies.size();
  const protocol::DeviceInfo device = backend_->info();
  if (!device.has_graphs) return {.calls = copies, .flush = [] {}};
  Rotation rotation{.calls = (kLeastCallsInGraph + copies - 1) / copies * copies};
  if ((kernel().flags & ULPGATE_CAPTURABLE) != 0) {
    rotation.graph = backend_->capture(rotating(rotation.calls, copies, [this](size_t copy) { launch(copy, 0); }));
  } else {
    const DeviceMemory flushed = backend_->allocate(kFlushFactor * device.cold_bytes);
    rotation.flush = [this, flushed, read = backend_->readers(flushed.get(), kFlushFactor * device.cold_bytes)[0]] {
      backend_->unpin_cache();
      read();
    };
  }
  backend_->unpin_cache();
  rotation.floors = floor_graphs(rotation.calls, floor_bytes);
  return rotation;
}

double Server::time_per_call(const Launch& lead_in, const Launch& graph) const {
  return backend_->time_us(lead_in, graph) / static_cast<double>(rotation_.calls);
}

double Server::time_one_by_one(bool is_last) const {
  const size_t calls = is_last ? rotation_.calls : std::min(rotation_.calls, kLeastCallsInGraph);
  double total_us = 0;
  for (size_t call = 0; call < calls; ++call) {
    launch(call % current_.placement.copies.size(), 0, [&](const Launch& run) {
      total_us +=
          is_last ? backend_->time_all_streams_us(rotation_.flush, run) : backend_->time_us(rotation_.flush, run);
    });
  }
  return total_us / static_cast<double>(calls);
}

void Server::reload() {
  for (size_t copy = 0; copy < current_.placement.copies.size(); ++copy) upload_and_prepare(copy, 0);
  backend_->synchronize();
}

protocol::Reply Server::time(double warm_up_seconds, uint64_t floor_bytes) {
  reload();
  rotation_ = make_rotation(floor_bytes);
  const Launch& graph = rotation_.graph;
  const std::vector<Launch>& floors = rotation_.floors;

  const auto warm = std::chrono::steady_clock::now() + std::chrono::duration<double>(warm_up_seconds);
  while (std::chrono::steady_clock::now() < warm) {
    graph ? graph() : launch(0, 0);
    for (const Launch& floor : floors) floor();
    backend_->synchronize();
  }

  protocol::Reply reply;
  std::vector<std::vector<double>> floor_us(floors.size());
  for (int replay = 1; replay <= kReplays; ++replay) {
    // The outputs that go back to the judge are poisoned again, and then written by timed calls alone.
    const bool is_last = replay == kReplays;
    if (is_last) reload();
    reply.kernel_us.push_back(graph ? time_per_call(is_last ? floors[0] : graph, graph) : time_one_by_one(is_last));
    for (size_t i = 0; i < floors.size(); ++i) floor_us[i].push_back(time_per_call(floors[i], floors[i]));
  }
  for (size_t copy = 0; copy < current_.placement.copies.size(); ++copy) download(copy);
  backend_->synchronize();
  const auto total = [](const std::vector<double>& times) { return std::accumulate(times.begin(), times.end(), 0.0); };
  if (!floors.empty()) reply.floor_us = std::ranges::min(floor_us, {}, total);
  return reply;
}

protocol::Reply Server::audit() {
  const size_t copies = current_.placement.copies.size();
  double us = 0;
  if (rotation_.graph) {
    backend_->unpin_cache();
    us = time_per_call(rotation_.floors[0], rotation_.graph);
  }
  // Backwards, since the first copy holds the state. A single call's outputs are taken as soon as its clock stops.
  for (size_t copy = copies; copy-- > 0;) {
    if (!rotation_.graph) {
      launch(copy, 0, [&](const Launch& run) {
        us += backend_->time_all_streams_us(rotation_.flush, run) / static_cast<double>(copies);
      });
    }
    download(copy);
  }
  backend_->synchronize();
  return {.kernel_us = {us}};
}

}  // namespace ulpgate
