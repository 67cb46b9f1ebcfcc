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
  // Throws WorkerError.
  protocol::Reply serve(protocol::Request request);

 private:
  protocol::Reply open(const protocol::Request& request);
  protocol::Reply plan() const;
  void place();
  protocol::Reply run(bool through_graph);
  protocol::Reply simulate(const protocol::Simulation& simulation, bool through_graph);
  protocol::Reply time(double warm_up_seconds, uint64_t floor_bytes);

  const ulpgate_kernel& kernel() const { return *kernels_.at(problem_.kernel).entry; }
  uint8_t* pointer(protocol::Address address) const;
  std::vector<void*> buffers(size_t copy) const;
  void upload_and_prepare();
  void download();
  void set_defined(size_t first_buffer, size_t end_buffer, bool is_defined) const;
  void launch(size_t copy) const;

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
