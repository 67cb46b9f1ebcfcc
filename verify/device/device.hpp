// A device with kernels loaded on it, behind a long-lived worker that is replaced whenever it cannot be trusted.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "verify/device/kernel.hpp"
#include "verify/device/worker_process.hpp"
#include "verify/worker/shared_image.hpp"

namespace ulpgate {

// A new device is a row of device_kinds(), a Backend module and a library of kernels.
struct DeviceKind {
  std::string name;
  std::string target;
  std::string backend;      // a file in the support folder; empty for the host
  std::string kernels;      // our own kernels, likewise
  std::string simulator{};  // likewise: it is loaded first, in place of the vendor's runtime
};

// In order of preference.
const std::vector<DeviceKind>& device_kinds();

// Where the worker and the modules are: lib/ulpgate beside the running program, or beside its folder.
std::filesystem::path support_folder();

// What a Python function that declares nothing is taken to be.
struct ScriptDefaults {
  std::string op{};
  std::string domain{};  // it narrows a declared one too
};

class Device {
 public:
  // `name` is like "host" or "cuda:1". Our own kernels are loaded first, then those of `libraries`.
  // Throws InputError if the device or a library cannot be used.
  Device(const std::string& name, const std::vector<std::string>& libraries, const ScriptDefaults& defaults = {});
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const std::string& name() const { return name_; }
  const DeviceKind& kind() const { return *kind_; }
  bool is_simulated() const { return !kind_->simulator.empty(); }
  const protocol::DeviceInfo& info() const { return info_; }
  // They may have any target; only those of kind().target can run.
  const std::vector<Kernel>& kernels() const { return kernels_; }
  bool is_built_in(const Kernel& kernel) const { return kernel.library == open_request_.libraries.front(); }

  // The shared memory, valid until the next call of this.
  std::span<uint8_t> image(uint64_t bytes);
  protocol::Reply ask(const protocol::Request& request, double timeout_seconds);
  // The simulator's, since the last call of this.
  std::vector<protocol::Finding> take_warnings();
  // As protocol::Work::reached, likewise.
  std::map<std::string, std::string> take_reached();
  bool has_worker() const { return worker_ != nullptr; }
  // The next request goes to a new worker.
  void retire_worker() { worker_.reset(); }

 private:
  protocol::Reply start_worker();

  std::string name_;
  const DeviceKind* kind_ = nullptr;
  std::vector<std::string> worker_command_;
  protocol::Request open_request_;
  protocol::DeviceInfo info_;
  std::vector<Kernel> kernels_;
  std::vector<protocol::Finding> warnings_;
  std::map<std::string, std::string> reached_;
  int image_file_ = -1;
  uint64_t image_file_bytes_ = 0;
  SharedImage mapping_;
  std::unique_ptr<WorkerProcess> worker_;
};

}  // namespace ulpgate
