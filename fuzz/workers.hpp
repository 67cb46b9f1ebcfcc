// How many workers a campaign starts, on which devices, and which cases each has room for.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace ulpgate {

struct WorkerSeat {
  std::string device;
  double most_span_bytes = std::numeric_limits<double>::infinity();  // of a case that it takes
};

struct WorkerDemand {
  std::string device;
  int gpus = 0;          // that the name stands for; 0 on the host and the simulator
  double gpu_bytes = 0;  // of each
  int threads = 1;
  double cases = 0;
  bool has_scripts = false;
  int workers = 0;  // 0: a few for each GPU, or on the host and the simulator one for each thread
};

// The first seat is for the device that is named. The first on each GPU takes every case.
std::vector<WorkerSeat> seat_workers(const WorkerDemand& demand);

}  // namespace ulpgate
