// What the judge and its worker say to each other. Both come from one build, so this is not a stored format.
// Tensor bytes travel apart, in a shared "image". Expected values, seeds and family names never reach the worker.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ulpgate::protocol {

// The worker's ends of the socket and of the shared memory.
inline constexpr int kSocketFd = 3;
inline constexpr int kImageFd = 4;

struct ConfigInfo {
  std::string name;
  std::string domain;
};

// A library that is FILE.py:FUNCTION, where the function may be left out.
inline bool is_script(const std::string& library) {
  return library.substr(0, library.rfind(':') + 1).ends_with(".py:");
}

// As in ScriptKernel.
struct ScriptInfo {
  std::string remarks;
  std::string probe;
  bool repacks_weights = false;
};

// A ulpgate_kernel, less its functions.
struct KernelInfo {
  std::string library;
  std::string name;
  std::string op;
  std::string target;
  std::string profile;
  std::string domain;
  uint32_t assumptions = 0;
  uint32_t flags = 0;
  std::vector<ConfigInfo> configs;
  ScriptInfo script{};
};

struct DeviceInfo {
  std::string description;
  uint64_t memory_bytes = 0;         // 0 where it is the host's
  double peak_flops_per_second = 0;  // for the floor; 0 where there is none
  bool has_graphs = false;
  uint64_t cold_bytes = 0;           // timed calls rotate over this much, so that no cache holds their inputs
  int count = 1;                     // of the GPUs that the runtime sees
  double peak_bytes_per_second = 0;  // of the fastest part of its kind
};

struct TensorInfo {
  std::string name;
  int32_t format = 0;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  bool is_weight = false;
  bool is_output = false;
};

// A kernel and a case, without any values.
struct Problem {
  size_t kernel = 0;
  int32_t config = -1;
  std::map<std::string, std::string> params;
  std::vector<TensorInfo> tensors;
};

struct Address {
  size_t allocation = 0;
  uint64_t offset = 0;
};

// Bytes of the image, and where they lie on the device.
struct Extent {
  uint64_t image_offset = 0;
  Address address;
  uint64_t bytes = 0;
  size_t copy = 0;
};

struct Placement {
  std::vector<uint64_t> allocations;  // their sizes
  std::vector<Extent> extents;
  // For each copy of the problem: its tensors, its workspace, its prepared weights, its state.
  std::vector<std::vector<Address>> copies;
  uint64_t image_bytes = 0;
};

// How the simulator runs a request.
struct Simulation {
  uint32_t schedule = 0;  // orders waves and workgroups; a short hash of the case's seed
  int threads = 0;
  bool harsh_sums = false;
  bool warns_on_lds = false;  // a missing wait or an LDS race is only a warning
};

struct Finding {
  std::string kind;  // as in sim/interface.h
  std::string text;
  bool is_warning = false;
};

struct Traffic {
  uint64_t loaded_bytes = 0;
  uint64_t stored_bytes = 0;
};

// What the simulator counted in one run.
struct Work {
  std::map<std::string, uint64_t> counts;  // sums over the launches; for resources, the worst of them
  std::vector<Traffic> buffers;            // in the order of Placement::copies
  // For each GPU function that was launched: as `reached` in sim/interface.h.
  std::map<std::string, std::string> reached;
};

enum class Verb : uint8_t {
  kOpen,      // load the back end and the libraries
  kPlan,      // ask the kernel for its plan; the problem stays current
  kPlace,     // allocate; the placement stays current
  kRun,       // upload, prepare, make the calls, download
  kSetAside,  // capture the calls that are replays, and keep the problem and its memory while others are current
  kTakeUp,    // make that problem current again
  kTime,      // upload, prepare, time the runs on all copies, download
  kReload,    // after kTime: upload and prepare again
  kAudit,     // after kReload: time one more round, download
};

struct CallRequest {
  size_t copy = 0;
  bool is_replay = false;  // of a graph that is captured before the upload
};

struct Request {
  Verb verb = Verb::kOpen;
  std::string backend{};    // a module's path; empty for the host
  std::string simulator{};  // likewise; empty for real hardware
  int device_index = 0;
  std::vector<std::string> libraries{};
  Problem problem{};
  bool releases_memory = false;  // before planning; the image then holds nothing
  Placement placement{};
  double warm_up_seconds = 0;
  uint64_t floor_bytes = 0;
  Simulation simulation{};
  std::vector<CallRequest> calls{{}};  // one, or two that may run side by side
  uint64_t serial = 0;                 // random; the reply repeats it
};

enum class Status : uint8_t {
  kOk,
  kBadInput,     // a library or a device that cannot be used
  kRefused,      // by plan
  kOutOfMemory,  // of the device
  kLaunchError,
  kException,  // in a script, whose worker can go on
  kDeviceFault,
  kFinding,   // of the simulator, and not a warning
  kCrashed,   // these two are the judge's own words,
  kTimedOut,  // for a worker that gave no reply
};

struct Reply {
  Status status = Status::kOk;
  std::string message{};
  DeviceInfo device{};
  std::vector<KernelInfo> kernels{};
  uint64_t workspace_bytes = 0;
  uint64_t prepared_bytes = 0;
  uint64_t state_bytes = 0;
  // Microseconds a call, one for each replay.
  std::vector<double> kernel_us{};
  std::vector<double> floor_us{};
  std::vector<Finding> findings{};
  Work work{};
  uint64_t serial = 0;
};

// False if the other side is gone.
bool send(int socket, const Request& request);
bool send(int socket, const Reply& reply);

// Nothing if the other side is gone.
std::optional<Request> receive_request(int socket);
// kCrashed if the other side is gone or talks nonsense, and kTimedOut if it takes too long.
Reply receive_reply(int socket, double timeout_seconds);

}  // namespace ulpgate::protocol
