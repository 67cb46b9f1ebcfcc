#include "verify/worker/protocol.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>

namespace ulpgate::protocol {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ConfigInfo, name, domain)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ScriptInfo, remarks, probe, repacks_weights)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelInfo, library, name, op, target, profile, domain, assumptions, flags, configs,
                                   script)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceInfo, description, memory_bytes, peak_flops_per_second, has_graphs, cold_bytes,
                                   count, peak_bytes_per_second)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorInfo, name, format, shape, strides, is_weight, is_output)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Problem, kernel, config, params, tensors)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Address, allocation, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Extent, image_offset, address, bytes, copy)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Placement, allocations, extents, copies, image_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Simulation, schedule, threads, harsh_sums, warns_on_lds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, kind, text, is_warning)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Traffic, loaded_bytes, stored_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Work, counts, buffers, reached)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallRequest, copy, is_replay)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, verb, backend, simulator, device_index, libraries, problem, releases_memory,
                                   placement, warm_up_seconds, floor_bytes, simulation, calls, serial)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, status, message, device, kernels, workspace_bytes, prepared_bytes,
                                   state_bytes, kernel_us, floor_us, findings, work, serial)

namespace {

using nlohmann::json;
using Clock = std::chrono::steady_clock;

constexpr uint64_t kMostMessageBytes = 256 << 20;

// A frame is an 8-byte length and then MessagePack, which carries a plug-in's text whatever its encoding.
bool send_frame(int socket, const json& message) {
  std::vector<uint8_t> frame(sizeof(uint64_t));
  json::to_msgpack(message, frame);
  const uint64_t length = frame.size() - sizeof length;
  std::memcpy(frame.data(), &length, sizeof length);
  for (size_t sent = 0; sent < frame.size();) {
    const ssize_t count = ::send(socket, &frame[sent], frame.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    sent += std::max<ssize_t>(count, 0);
  }
  return true;
}

class FrameReader {
 public:
  FrameReader(int socket, double timeout_seconds) : socket_(socket), timeout_seconds_(timeout_seconds) {}

  template <class Message>
  Status read(Message& message) {
    uint64_t length = 0;
    if (const Status status = fill(&length, sizeof length); status != Status::kOk) return status;
    if (length > kMostMessageBytes) return Status::kCrashed;
    std::vector<uint8_t> bytes(length);
    if (const Status status = fill(bytes.data(), bytes.size()); status != Status::kOk) return status;
    try {
      json::from_msgpack(bytes).get_to(message);
    } catch (const json::exception&) {
      return Status::kCrashed;
    }
    return Status::kOk;
  }

 private:
  Status fill(void* to, size_t bytes) const {
    for (size_t filled = 0; filled < bytes;) {
      const double left = timeout_seconds_ - std::chrono::duration<double>(Clock::now() - start_).count();
      pollfd readable{socket_, POLLIN, 0};
      if (poll(&readable, 1, static_cast<int>(std::clamp(left * 1000 + 1, 0.0, 60000.0))) <= 0) {
        if (left <= 0) return Status::kTimedOut;
        continue;
      }
      const ssize_t count = recv(socket_, static_cast<char*>(to) + filled, bytes - filled, 0);
      if (count == 0 || (count < 0 && errno != EINTR)) return Status::kCrashed;
      filled += std::max<ssize_t>(count, 0);
    }
    return Status::kOk;
  }

  int socket_;
  double timeout_seconds_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace

bool send(int socket, const Request& request) { return send_frame(socket, request); }
bool send(int socket, const Reply& reply) { return send_frame(socket, reply); }

std::optional<Request> receive_request(int socket) {
  Request request;
  if (FrameReader(socket, std::numeric_limits<double>::infinity()).read(request) != Status::kOk) return std::nullopt;
  return request;
}

Reply receive_reply(int socket, double timeout_seconds) {
  Reply reply;
  const Status status = FrameReader(socket, timeout_seconds).read(reply);
  return status == Status::kOk ? reply : Reply{.status = status};
}

}  // namespace ulpgate::protocol
