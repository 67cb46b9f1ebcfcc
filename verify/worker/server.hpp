// The worker's side of the protocol: it moves bytes and calls kernels, and judges nothing.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "verify/worker/backend.hpp"
#include "verify/worker/plugins.hpp"
#include "verify/worker/shared_image.hpp"
#include "verify/worker/simulator.hpp"

namespace ulpgate {

class Server {
 public:
  explicit Server(const ScriptHost* script_host) : script_host_(script_host) {}

  // Throws WorkerError.
  protocol::Reply serve(protocol::Request request);

 private:
  protocol::Reply open(const protocol::Request& request);
  protocol::Reply plan() const;
  void place();
  protocol::Reply run(bool through_graph);
  protocol::Reply simulate(const protocol::Simulation& simulation, bool through_graph);
  protocol::Reply time(double warm_up_seconds, uint64_t floor_bytes);
  std::vector<Launch> floor_graphs(size_t calls, uint64_t bytes) const;
  // The mean of single calls between events, each after `flush`.
  double time_one_by_one(size_t calls, const Launch& flush) const;

  const ulpgate_kernel& kernel() const { return *kernels_.at(problem_.kernel).entry; }
  const ScriptKernel* script() const { return kernels_.at(problem_.kernel).script; }
  void require_success(int status, const char* callback) const;
  uint8_t* pointer(protocol::Address address) const;
  std::vector<void*> buffers(size_t copy) const;
  void upload_and_prepare();
  void download();
  void set_defined(size_t first_buffer, size_t end_buffer, bool is_defined) const;
  // `around_run`, if given, gets the part that is the kernel's own work, and must call it.
  void launch(size_t copy, const std::function<void(const Launch&)>& around_run = nullptr) const;

  const ScriptHost* script_host_;
  std::optional<Simulator> simulator_;
  std::unique_ptr<Backend> backend_;
  std::vector<LoadedKernel> kernels_;
  protocol::Problem problem_;
  protocol::Placement placement_;
  std::vector<DeviceMemory> allocations_;
  uint64_t arena_bytes_ = 0;  // the size of allocations_[0], where that is kept between cases
  SharedImage mapping_;
  std::span<uint8_t> image_;
};

}  // namespace ulpgate
