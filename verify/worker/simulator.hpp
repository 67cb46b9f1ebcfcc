// The worker's handle on the gfx950 simulator, which stands in for the vendor's HIP runtime under the hip back end.
#pragma once

#include <string>
#include <vector>

#include "sim/interface.h"
#include "verify/worker/protocol.hpp"

namespace ulpgate {

class Simulator {
 public:
  // Call it before anything that links HIP is loaded. Throws WorkerError.
  explicit Simulator(const std::string& path);

  void configure(const protocol::Simulation& simulation) const;
  void set_defined(const void* data, uint64_t bytes, bool is_defined) const {
    api_->set_defined(data, bytes, is_defined ? 1 : 0);
  }
  void hold_streams(bool holds) const { api_->hold_streams(holds ? 1 : 0); }

  // Each gives what has gathered since it was last called.
  std::vector<protocol::Finding> take_findings() const;
  protocol::Work take_work(const std::vector<void*>& buffers) const;

 private:
  const ulpgate_sim* api_;
};

}  // namespace ulpgate
