#include "verify/worker/server.hpp"

#include <malloc.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "verify/worker/call.hpp"

namespace ulpgate {
namespace {

using protocol::Reply;
using protocol::Status;
using protocol::Verb;

constexpr uint64_t kLeastArenaBytes = 64 << 20;
constexpr uint64_t kMostLockedBytes = 128 << 20;

std::string roles_of(const protocol::Problem& problem) {
  std::string roles;
  for (const protocol::TensorInfo& tensor : problem.tensors) {
    const char of_input = tensor.is_weight ? 'w' : 'i';
    roles += tensor.is_output ? 'o' : of_input;
  }
  return roles;
}

}  // namespace

Reply Server::serve(protocol::Request request) {
  switch (request.verb) {
    case Verb::kOpen:
      return open(request);
    case Verb::kPlan:
      rotation_ = {};
      if (request.releases_memory) release_memory();
      current_.problem = std::move(request.problem);
      return plan();
    case Verb::kPlace:
      current_.placement = std::move(request.placement);
      place();
      break;
    case Verb::kRun:
      return simulator_ ? simulate(request) : run(request.calls);
    case Verb::kSetAside:
      set_aside(request.calls.back());
      break;
    case Verb::kTakeUp:
      current_ = std::exchange(aside_, {});
      map_image();
      break;
    case Verb::kTime:
      return time(request.warm_up_seconds, request.floor_bytes);
    case Verb::kReload:
      reload();
      break;
    case Verb::kAudit:
      return audit();
  }
  return {};
}

Reply Server::open(const protocol::Request& request) {
  if (!request.simulator.empty()) simulator_.emplace(request.simulator);
  backend_ = load_backend(request.backend, request.device_index);
  Reply reply{.device = backend_->info()};
  for (const std::string& library : request.libraries) {
    for (const LoadedKernel& loaded : load_kernels(library, script_host_)) {
      kernels_.push_back(loaded);
      reply.kernels.push_back(loaded.info);
    }
  }
  return reply;
}

Reply Server::plan() const {
  ulpgate_plan plan{};
  if (kernel().plan != nullptr && kernel().plan(Call(current_.problem, {}, backend_->stream()).get(), &plan) != 0) {
    return {.status = Status::kRefused, .message = {plan.refusal, strnlen(plan.refusal, sizeof plan.refusal)}};
  }
  return {
      .workspace_bytes = plan.workspace_bytes, .prepared_bytes = plan.prepared_bytes, .state_bytes = plan.state_bytes};
}

// The arena, the image and the heap each keep the size of the largest case so far.
void Server::release_memory() {
  current_ = {};
  // Unlocked first, or the GPU would go on using pages that are no longer the file's.
  locked_pages_ = nullptr;
  locked_bytes_ = 0;
  mapping_.discard_pages();
  malloc_trim(0);
}

// No copy may lie partly in locked pages, so either all of an image is locked or none.
void Server::map_image() {
  const uint64_t bytes = current_.placement.image_bytes;
  const bool has_grown = bytes > locked_bytes_;
  if (has_grown) locked_pages_ = nullptr;
  image_ = mapping_.map(protocol::kImageFd, bytes);
  if (!has_grown) return;
  locked_bytes_ = bytes <= kMostLockedBytes ? bytes : 0;
  if (locked_bytes_ > 0) locked_pages_ = backend_->lock_pages(image_.data(), bytes);
}

void Server::place() {
  map_image();
  current_.graph = nullptr;
  const std::vector<uint64_t>& sizes = current_.placement.allocations;
  const bool is_arena = sizes.size() == 1;
  if (is_arena && sizes[0] <= current_.arena_bytes) return;
  current_.allocations.clear();
  current_.arena_bytes = 0;
  for (const uint64_t bytes : sizes) {
    const uint64_t wanted = is_arena ? std::max(bytes, kLeastArenaBytes) : bytes;
    current_.allocations.push_back(wanted > 0 ? backend_->allocate(wanted) : nullptr);
    if (is_arena) current_.arena_bytes = wanted;
  }
}

void Server::set_aside(const protocol::CallRequest& call) {
  work_of(call);  // for its capture
  aside_ = std::exchange(current_, {});
}

uint8_t* Server::pointer(protocol::Address address) const {
  return current_.allocations.at(address.allocation).get() + address.offset;
}

std::vector<void*> Server::buffers(size_t copy, size_t scratch) const {
  std::vector<void*> pointers;
  for (const protocol::Address address : current_.placement.copies.at(copy)) pointers.push_back(pointer(address));
  const size_t workspace = current_.problem.tensors.size();
  for (const size_t index : {workspace, workspace + 2}) {
    pointers.at(index) = pointer(current_.placement.copies.at(scratch).at(index));
  }
  return pointers;
}

std::span<const protocol::Extent> Server::extents(size_t copy) const {
  return std::ranges::equal_range(current_.placement.extents, copy, {}, &protocol::Extent::copy);
}

void Server::upload_and_prepare(size_t copy, size_t scratch) {
  for (const protocol::Extent& extent : extents(copy)) {
    backend_->upload(pointer(extent.address), &image_[extent.image_offset], extent.bytes);
  }
  // Poison stands for undefined data: in the outputs, the workspace and the prepared weights.
  // A script also writes with the CPU, which the simulator does not see.
  const auto& tensors = current_.problem.tensors;
  set_defined(copy, std::ranges::find_if(tensors, &protocol::TensorInfo::is_output) - tensors.begin(),
              tensors.size() + 2, script() != nullptr);
  if (kernel().prepare == nullptr) return;
  // Untimed work sees the weights only.
  std::vector<void*> weights = buffers(copy, scratch);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].is_weight) weights[i] = nullptr;
  }
  require_success(kernel().prepare(Call(current_.problem, weights, backend_->stream()).get()), "prepare");
}

// On the simulator each buffer is an allocation of its own.
void Server::set_defined(size_t copy, size_t first_buffer, size_t end_buffer, bool is_defined) const {
  if (!simulator_) return;
  backend_->wait_for_stream();
  for (const protocol::Extent& extent : extents(copy)) {
    const size_t buffer = extent.address.allocation - current_.placement.copies[copy].front().allocation;
    if (buffer < first_buffer || buffer >= end_buffer) continue;
    simulator_->set_defined(pointer(extent.address), extent.bytes, is_defined);
  }
}

// It waits for no other stream: work that the kernel has not joined to its own is missing from the outputs.
void Server::download(size_t copy) {
  // Undefined data is a finding in an output or the state, but not in the two buffers between them.
  const size_t workspace = current_.problem.tensors.size();
  set_defined(copy, workspace, workspace + 2, true);
  for (const protocol::Extent& extent : extents(copy)) {
    backend_->download(&image_[extent.image_offset], pointer(extent.address), extent.bytes);
  }
}

void Server::require_success(int status, const char* callback) const {
  if (status == 0) return;
  const char* error = script() != nullptr ? script_host_->take_error() : nullptr;
  if (error == nullptr)
    throw WorkerError(Status::kLaunchError, std::string(callback) + " returned " + std::to_string(status));
  // An interpreter is slow to start, so it is kept unless the device has faulted or a capture may be open.
  if ((kernel().flags & ULPGATE_CAPTURABLE) != 0) throw WorkerError(Status::kLaunchError, error);
  const std::string message = error;
  backend_->synchronize();
  throw WorkerError(Status::kException, message);
}

void Server::launch(size_t copy, size_t scratch, const std::function<void(const Launch&)>& around_run) const {
  const Call call(current_.problem, buffers(copy, scratch), backend_->stream());
  const Launch run = [&] { require_success(kernel().run(call.get()), "run"); };
  if (script() != nullptr) require_success(script()->before(call.get(), roles_of(current_.problem).c_str()), "run");
  around_run ? around_run(run) : run();
  if (script() != nullptr) require_success(script()->after(call.get()), "run");
}

Launch Server::work_of(const protocol::CallRequest& call) {
  Launch direct = [this, copy = call.copy] { launch(copy, copy); };
  if (!call.is_replay) return direct;
  if (!current_.graph) current_.graph = backend_->capture(direct);
  return current_.graph;
}

Reply Server::run(const std::vector<protocol::CallRequest>& calls) {
  std::vector<Launch> works;
  works.reserve(calls.size());
  for (const protocol::CallRequest& call : calls) works.push_back(work_of(call));
  for (const protocol::CallRequest& call : calls) upload_and_prepare(call.copy, call.copy);
  if (simulator_) {
    backend_->wait_for_stream();
    simulator_->take_work(buffers(0, 0));  // prepare is not counted
  }
  // A script has no workspace but its own globals, so its calls must not overlap.
  if (works.size() == 2 && script() == nullptr) {
    backend_->side_by_side(works[1], works[0]);
  } else {
    for (const Launch& work : works) work();
  }
  for (const protocol::CallRequest& call : calls) download(call.copy);
  backend_->synchronize();
  return {.work = simulator_ ? simulator_->take_work(buffers(0, 0)) : protocol::Work{}};
}

Reply Server::simulate(const protocol::Request& request) {
  simulator_->configure(request.simulation);
  simulator_->hold_streams(script() == nullptr);  // a script reads its tensors with the CPU, and waits for nothing
  Reply reply;
  try {
    reply = run(request.calls);
  } catch (const WorkerError& error) {
    reply = {.status = error.status(), .message = error.what()};
  }
  // A finding that stops a launch also fails the runtime's next call, and says more than that does.
  reply.findings = simulator_->take_findings();
  if (!std::ranges::all_of(reply.findings, &protocol::Finding::is_warning)) reply.status = Status::kFinding;
  return reply;
}

}  // namespace ulpgate
