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
  // A problem with its memory.
  struct Placed {
    protocol::Problem problem;
    protocol::Placement placement;
    std::vector<DeviceMemory> allocations;
    uint64_t arena_bytes = 0;  // the size of allocations[0], where that is kept between cases
    Launch graph;              // of the first copy's call, once it has been captured
  };

  // What a round of timed calls is made of.
  struct Rotation {
    size_t calls = 0;
    Launch graph{};  // empty where calls are timed one by one
    std::vector<Launch> floors{};
    Launch flush{};
  };

  protocol::Reply open(const protocol::Request& request);
  protocol::Reply plan() const;
  void release_memory();
  void map_image();
  void place();
  void set_aside(const protocol::CallRequest& call);
  protocol::Reply run(const std::vector<protocol::CallRequest>& calls);
  protocol::Reply simulate(const protocol::Request& request);
  Launch work_of(const protocol::CallRequest& call);

  protocol::Reply time(double warm_up_seconds, uint64_t floor_bytes);
  Rotation make_rotation(uint64_t floor_bytes) const;
  std::vector<Launch> floor_graphs(size_t calls, uint64_t bytes) const;
  double time_per_call(const Launch& lead_in, const Launch& graph) const;
  // The mean of single calls between events, each after a flush. The last replay has every copy, and every stream.
  double time_one_by_one(bool is_last) const;
  void reload();
  protocol::Reply audit();

  const ulpgate_kernel& kernel() const { return *kernels_.at(current_.problem.kernel).entry; }
  const ScriptKernel* script() const { return kernels_.at(current_.problem.kernel).script; }
  void require_success(int status, const char* callback) const;
  uint8_t* pointer(protocol::Address address) const;
  // `scratch` is the copy whose workspace and state it uses.
  std::vector<void*> buffers(size_t copy, size_t scratch) const;
  std::span<const protocol::Extent> extents(size_t copy) const;
  // These two only queue their work.
  void upload_and_prepare(size_t copy, size_t scratch);
  void download(size_t copy);
  void set_defined(size_t copy, size_t first_buffer, size_t end_buffer, bool is_defined) const;
  // `around_run`, if given, gets the part that is the kernel's own work, and must call it.
  void launch(size_t copy, size_t scratch, const std::function<void(const Launch&)>& around_run = nullptr) const;

  const ScriptHost* script_host_;
  std::optional<Simulator> simulator_;
  std::unique_ptr<Backend> backend_;
  std::vector<LoadedKernel> kernels_;
  Placed current_;
  Placed aside_;
  Rotation rotation_;
  SharedImage mapping_;
  std::span<uint8_t> image_;
  DeviceMemory locked_pages_;
  uint64_t locked_bytes_ = 0;
};

}  // namespace ulpgate
