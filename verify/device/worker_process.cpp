#include "verify/device/worker_process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>

#include "reference/error.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

// Time for a clean exit, in which a sanitizer or a profiler that is attached writes its report.
constexpr double kGraceSeconds = 10;

std::string describe_end(int status) {
  if (WIFSIGNALED(status)) {
    return fmt::format("the worker died of signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  }
  return fmt::format("the worker exited with status {}", WEXITSTATUS(status));
}

}  // namespace

uint64_t secret_seed() {
  uint64_t seed = 0;
  if (getentropy(&seed, sizeof seed) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot draw a seed");
  return seed;
}

// posix_spawn, since a fork after OpenMP has started threads hangs.
WorkerProcess::WorkerProcess(std::vector<std::string> command, int image_file) : serials_(secret_seed()) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a socket for the worker");
  }
  // Moved up first, so that putting one in its place cannot close the other.
  const int far_socket = fcntl(ends[1], F_DUPFD_CLOEXEC, protocol::kImageFd + 1);
  const int far_image = fcntl(image_file, F_DUPFD_CLOEXEC, protocol::kImageFd + 1);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, far_socket, protocol::kSocketFd);
  posix_spawn_file_actions_adddup2(&actions, far_image, protocol::kImageFd);
  const std::string& path = command.front();
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  const int error = posix_spawnp(&pid_, path.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  for (const int file : {ends[1], far_socket, far_image}) close(file);
  socket_ = ends[0];
  if (error != 0) {
    close(socket_);
    throw InputError("cannot start " + printable(path) + ": " + std::generic_category().message(error));
  }
}

WorkerProcess::~WorkerProcess() {
  if (pid_ != 0) stop(kGraceSeconds);
}

protocol::Reply WorkerProcess::ask(protocol::Request request, double timeout_seconds) {
  using protocol::Status;
  request.serial = serials_.bits();
  protocol::Reply reply = protocol::send(socket_, request) ? protocol::receive_reply(socket_, timeout_seconds)
                                                           : protocol::Reply{.status = Status::kCrashed};
  if (reply.status == Status::kTimedOut) {
    stop(0);
    reply.message = fmt::format("no result within {:.3g} s", timeout_seconds);
  } else if (reply.status == Status::kCrashed) {
    reply.message = describe_end(stop(kGraceSeconds));
  } else if (reply.serial != request.serial) {
    stop(0);
    return {.status = Status::kCrashed, .message = "something other than the worker wrote a reply"};
  }
  return reply;
}

int WorkerProcess::stop(double grace_seconds) {
  close(socket_);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(grace_seconds);
  int status = 0;
  while (waitpid(pid_, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() >= deadline) kill(pid_, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  pid_ = 0;
  return status;
}

}  // namespace ulpgate
