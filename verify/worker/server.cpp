#include "verify/worker/server.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <numeric>

#include "verify/worker/call.hpp"

namespace ulpgate {
namespace {

using protocol::Reply;
using protocol::Status;
using protocol::Verb;

constexpr uint64_t kLeastArenaBytes = 64 << 20;
constexpr int kReplays = 7;
constexpr size_t kLeastCallsInGraph = 8;

void require_success(int status, const char* callback) {
  if (status != 0)
    throw WorkerError(Status::kLaunchError, std::string(callback) + " returned " + std::to_string(status));
}

}  // namespace

Reply Server::serve(protocol::Request request) {
  switch (request.verb) {
    case Verb::kOpen:
      return open(request);
    case Verb::kPlan:
      problem_ = std::move(request.problem);
      return plan();
    case Verb::kPlace:
      placement_ = std::move(request.placement);
      place();
      break;
    case Verb::kRun:
    case Verb::kReplay:
      return simulator_ ? simulate(request.simulation, request.verb == Verb::kReplay)
                        : run(request.verb == Verb::kReplay);
    case Verb::kTime:
      return time(request.warm_up_seconds, request.floor_bytes);
  }
  return {};
}

Reply Server::open(const protocol::Request& request) {
  if (!request.simulator.empty()) simulator_.emplace(request.simulator);
  backend_ = load_backend(request.backend, request.device_index);
  Reply reply{.device = backend_->info()};
  for (const std::string& library : request.libraries) {
    for (const LoadedKernel& loaded : load_kernels(library)) {
      kernels_.push_back(loaded);
      reply.kernels.push_back(loaded.info);
    }
  }
  return reply;
}

Reply Server::plan() const {
  ulpgate_plan plan{};
  if (kernel().plan != nullptr && kernel().plan(Call(problem_, {}, backend_->stream()).get(), &plan) != 0) {
    return {.status = Status::kRefused, .message = {plan.refusal, strnlen(plan.refusal, sizeof plan.refusal)}};
  }
  return {
      .workspace_bytes = plan.workspace_bytes, .prepared_bytes = plan.prepared_bytes, .state_bytes = plan.state_bytes};
}

void Server::place() {
  image_ = mapping_.map(protocol::kImageFd, placement_.image_bytes);
  const std::vector<uint64_t>& sizes = placement_.allocations;
  const bool is_arena = sizes.size() == 1;
  if (is_arena && sizes[0] <= arena_bytes_) return;
  allocations_.clear();
  arena_bytes_ = 0;
  for (const uint64_t bytes : sizes) {
    const uint64_t wanted = is_arena ? std::max(bytes, kLeastArenaBytes) : bytes;
    allocations_.push_back(wanted > 0 ? backend_->allocate(wanted) : nullptr);
    if (is_arena) arena_bytes_ = wanted;
  }
}

uint8_t* Server::pointer(protocol::Address address) const {
  return allocations_.at(address.allocation).get() + address.offset;
}

std::vector<void*> Server::buffers(size_t copy) const {
  std::vector<void*> pointers;
  for (const protocol::Address address : placement_.copies.at(copy)) pointers.push_back(pointer(address));
  // Calls never overlap, so all copies use one workspace and one state, as the layers of a server do.
  for (const size_t shared : {problem_.tensors.size(), problem_.tensors.size() + 2}) {
    pointers.at(shared) = pointer(placement_.copies[0].at(shared));
  }
  return pointers;
}

void Server::upload_and_prepare() {
  for (const protocol::Extent& extent : placement_.extents) {
    backend_->upload(pointer(extent.address), &image_[extent.image_offset], extent.bytes);
  }
  backend_->synchronize();
  // Poison stands for undefined data: in the outputs, the workspace and the prepared weights.
  const auto& tensors = problem_.tensors;
  set_defined(std::ranges::find_if(tensors, &protocol::TensorInfo::is_output) - tensors.begin(), tensors.size() + 2,
              false);
  if (kernel().prepare == nullptr) return;
  for (size_t copy = 0; copy < placement_.copies.size(); ++copy) {
    // Untimed work sees the weights only.
    std::vector<void*> weights = buffers(copy);
    for (size_t i = 0; i < problem_.tensors.size(); ++i) {
      if (!problem_.tensors[i].is_weight) weights[i] = nullptr;
    }
    require_success(kernel().prepare(Call(problem_, weights, backend_->stream()).get()), "prepare");
  }
  backend_->synchronize();
}

// On the simulator each buffer is an allocation of its own.
void Server::set_defined(size_t first_buffer, size_t end_buffer, bool is_defined) const {
  if (!simulator_) return;
  for (const protocol::Extent& extent : placement_.extents) {
    if (extent.address.allocation < first_buffer || extent.address.allocation >= end_buffer) continue;
    simulator_->set_defined(pointer(extent.address), extent.bytes, is_defined);
  }
}

void Server::download() {
  backend_->synchronize();
  // Undefined data is a finding in an output or the state, but not in the two buffers between them.
  set_defined(problem_.tensors.size(), problem_.tensors.size() + 2, true);
  for (const protocol::Extent& extent : placement_.extents) {
    backend_->download(&image_[extent.image_offset], pointer(extent.address), extent.bytes);
  }
  backend_->synchronize();
}

void Server::launch(size_t copy) const {
  require_success(kernel().run(Call(problem_, buffers(copy), backend_->stream()).get()), "run");
}

Reply Server::run(bool through_graph) {
  const Launch direct = [this] { launch(0); };
  const Launch work = through_graph ? backend_->capture(direct) : direct;
  upload_and_prepare();
  if (simulator_) simulator_->take_work(buffers(0));  // prepare is not counted
  work();
  download();
  return {.work = simulator_ ? simulator_->take_work(buffers(0)) : protocol::Work{}};
}

Reply Server::simulate(const protocol::Simulation& simulation, bool through_graph) {
  simulator_->configure(simulation);
  Reply reply;
  try {
    reply = run(through_graph);
  } catch (const WorkerError& error) {
    reply = {.status = error.status(), .message = error.what()};
  }
  // A finding that stops a launch also fails the runtime's next call, and says more than that does.
  reply.findings = simulator_->take_findings();
  if (!std::ranges::all_of(reply.findings, &protocol::Finding::is_warning)) reply.status = Status::kFinding;
  return reply;
}

Reply Server::time(double warm_up_seconds, uint64_t floor_bytes) {
  const size_t copies = placement_.copies.size();
  const size_t least_calls = backend_->info().has_graphs ? kLeastCallsInGraph : 1;
  const size_t calls = (least_calls + copies - 1) / copies * copies;
  const auto rotating = [=](const std::function<void(size_t)>& one) -> Launch {
    return [=] {
      for (size_t call = 0; call < calls; ++call) one(call % copies);
    };
  };

  upload_and_prepare();
  const Launch direct = rotating([this](size_t copy) { launch(copy); });
  const Launch work = (kernel().flags & ULPGATE_CAPTURABLE) != 0 ? backend_->capture(direct) : direct;
  // A copy's buffers lie together, so the floor reads as many bytes from the same places.
  std::vector<std::vector<Launch>> readers;
  readers.reserve(copies);
  for (size_t copy = 0; copy < copies; ++copy) readers.push_back(backend_->readers(buffers(copy)[0], floor_bytes));
  std::vector<Launch> floors;
  floors.reserve(readers[0].size());
  for (size_t geometry = 0; geometry < readers[0].size(); ++geometry) {
    floors.push_back(backend_->capture(rotating([&, geometry](size_t copy) { readers[copy][geometry](); })));
  }

  const auto warm = std::chrono::steady_clock::now() + std::chrono::duration<double>(warm_up_seconds);
  while (std::chrono::steady_clock::now() < warm) {
    work();
    for (const Launch& floor : floors) floor();
    backend_->synchronize();
  }

  Reply reply;
  std::vector<std::vector<double>> floor_us(floors.size());
  const auto per_call = [&](const Launch& lead_in, const Launch& timed) {
    return backend_->time_us(lead_in, timed) / static_cast<double>(calls);
  };
  for (int replay = 1; replay <= kReplays; ++replay) {
    // The outputs that go back to the judge are poisoned again, and then written by timed calls alone.
    const bool is_last = replay == kReplays;
    if (is_last) upload_and_prepare();
    reply.kernel_us.push_back(per_call(is_last && !floors.empty() ? floors[0] : work, work));
    for (size_t i = 0; i < floors.size(); ++i) floor_us[i].push_back(per_call(floors[i], floors[i]));
  }
  download();
  const auto total = [](const std::vector<double>& times) { return std::accumulate(times.begin(), times.end(), 0.0); };
  if (!floors.empty()) reply.floor_us = std::ranges::min(floor_us, {}, total);
  return reply;
}

}  // namespace ulpgate
