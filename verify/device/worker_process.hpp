// One running worker.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "verify/cases/random.hpp"
#include "verify/worker/protocol.hpp"

namespace ulpgate {

// From the operating system, for what a kernel must not be able to foresee.
uint64_t secret_seed();

class WorkerProcess {
 public:
  // `command` starts with the program, which is looked for on the PATH. `image_file` is the shared memory.
  // Throws InputError if the program cannot be started.
  WorkerProcess(std::vector<std::string> command, int image_file);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  // After kCrashed or kTimedOut the process is gone, and the message says how it ended.
  protocol::Reply ask(protocol::Request request, double timeout_seconds);

 private:
  // Gives it `grace_seconds` to end by itself, then kills it. Returns its wait status.
  int stop(double grace_seconds);

  pid_t pid_ = 0;
  int socket_ = -1;
  Random serials_;
};

}  // namespace ulpgate
