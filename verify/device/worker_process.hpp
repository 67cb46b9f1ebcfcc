// One running worker.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "verify/worker/protocol.hpp"

namespace ulpgate {

class WorkerProcess {
 public:
  // `command` starts with the program, which is looked for on the PATH. `image_file` is the shared memory.
  // Throws InputError if the program cannot be started.
  WorkerProcess(std::vector<std::string> command, int image_file);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  // After kCrashed or kTimedOut the process is gone, and the message says how it ended.
  protocol::Reply ask(const protocol::Request& request, double timeout_seconds);

 private:
  // Gives it `grace_seconds` to end by itself, then kills it. Returns its wait status.
  int stop(double grace_seconds);

  pid_t pid_ = 0;
  int socket_ = -1;
};

}  // namespace ulpgate
