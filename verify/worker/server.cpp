#include "verify/worker/server.hpp"

#include <algorithm>
#include <cstring>

#include "verify/worker/call.hpp"

namespace ulpgate {
namespace {

using protocol::Reply;
using protocol::Status;
using protocol::Verb;

constexpr uint64_t kLeastArenaBytes = 64 << 20;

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
    for (const LoadedKernel& loaded : load_kernels(library, script_host_)) {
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
  // A script also writes with the CPU, which the simulator does not see.
  const auto& tensors = problem_.tensors;
  set_defined(std::ranges::find_if(tensors, &protocol::TensorInfo::is_output) - tensors.begin(), tensors.size() + 2,
              script() != nullptr);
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

void Server::launch(size_t copy, const std::function<void(const Launch&)>& around_run) const {
  const Call call(problem_, buffers(copy), backend_->stream());
  const Launch run = [&] { require_success(kernel().run(call.get()), "run"); };
  if (script() != nullptr) require_success(script()->before(call.get(), roles_of(problem_).c_str()), "run");
  around_run ? around_run(run) : run();
  if (script() != nullptr) require_success(script()->after(call.get()), "run");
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

}  // namespace ulpgate
