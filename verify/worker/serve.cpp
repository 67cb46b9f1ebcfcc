// The worker's loop.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>

#include "verify/worker/server.hpp"

namespace {

using ulpgate::protocol::Reply;
using ulpgate::protocol::Status;

Reply answer(ulpgate::Server& server, ulpgate::protocol::Request request) {
  try {
    return server.serve(std::move(request));
  } catch (const ulpgate::WorkerError& error) {
    return {.status = error.status(), .message = error.what()};
  } catch (const std::exception& error) {
    return {.status = Status::kLaunchError, .message = std::string("an exception was thrown: ") + error.what()};
  }
}

}  // namespace

int ulpgate::ulpgate_serve(const ScriptHost* host) try {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // a hung kernel must not outlive the judge
  // Ctrl-C and Slurm signal every process. The judge ends the worker, and must not take this for a crash.
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_IGN);
  const rlimit no_core_files{0, 0};  // shrinking a crash repeats it a hundred times
  setrlimit(RLIMIT_CORE, &no_core_files);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // a kernel's own printing stays out of reports

  Server server(host);
  while (auto request = ulpgate::protocol::receive_request(ulpgate::protocol::kSocketFd)) {
    const uint64_t serial = request->serial;
    Reply reply = answer(server, std::move(*request));
    reply.serial = serial;
    std::fflush(stdout);
    if (!ulpgate::protocol::send(ulpgate::protocol::kSocketFd, reply)) break;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "ulpgate-worker: %s\n", error.what());
  return 1;
}
