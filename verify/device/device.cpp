#include "verify/device/device.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "reference/error.hpp"
#include "reference/text.hpp"
#include "sim/interface.h"

namespace ulpgate {
namespace {

namespace fs = std::filesystem;
using protocol::Status;

constexpr double kStartSeconds = 120;
constexpr const char* kWorkerProgram = "ulpgate-worker";

// Sealed, so that a kernel cannot cut the file short under the judge's mapping.
int make_image_file() {
  const int file = memfd_create("ulpgate-image", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (file < 0 || fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make shared memory");
  }
  return file;
}

}  // namespace

const std::vector<DeviceKind>& device_kinds() {
  static const std::vector<DeviceKind> kinds{
      {"cuda", "sm90", "cuda_backend.so", "sm90_kernels.so"},
      {"hip", "gfx950", "hip_backend.so", "gfx950_kernels.so"},
      {"sim", "gfx950", "hip_backend.so", "gfx950_kernels.so", ULPGATE_SIM_LIBRARY},
      {"host", "host", "", "host_kernels.so"},
  };
  return kinds;
}

fs::path support_folder() {
  const fs::path program_folder = fs::read_symlink("/proc/self/exe").parent_path();
  for (const fs::path& prefix : {program_folder, program_folder.parent_path()}) {
    if (fs::exists(prefix / "lib/ulpgate" / kWorkerProgram)) return prefix / "lib/ulpgate";
  }
  throw InputError("cannot find lib/ulpgate/ulpgate-worker near " + printable(program_folder.string()));
}

Device::Device(const std::string& name, const std::vector<std::string>& libraries, const ScriptDefaults& defaults)
    : name_(lowercase(name)) {
  const size_t colon = name_.find(':');
  const auto found = std::ranges::find(device_kinds(), name_.substr(0, colon), &DeviceKind::name);
  if (found == device_kinds().end()) throw InputError(unknown_name("device", name, names_of(device_kinds())));
  kind_ = &*found;
  const int64_t index = colon == std::string::npos ? 0 : parse_integer(name_.substr(colon + 1)).value_or(-1);
  if (index < 0 || index > (kind_->backend.empty() || is_simulated() ? 0 : 1023))
    throw InputError("there is no device " + quote(name));

  const fs::path folder = support_folder();
  if (!fs::exists(folder / kind_->kernels) || !fs::exists(folder / kind_->simulator)) {
    throw InputError("device " + name_ + ": ulpgate was built without it, as its compiler was not found");
  }
  open_request_ = {.backend = kind_->backend.empty() ? "" : (folder / kind_->backend).string(),
                   .simulator = is_simulated() ? (folder / kind_->simulator).string() : "",
                   .device_index = static_cast<int>(index),
                   .libraries = {(folder / kind_->kernels).string()}};
  for (const std::string& library : libraries) {
    if (library != open_request_.libraries.front()) open_request_.libraries.push_back(library);
  }
  worker_command_ = {(folder / kWorkerProgram).string()};
  if (std::ranges::any_of(libraries, protocol::is_script)) {
    const char* chosen = std::getenv("ULPGATE_PYTHON");
    worker_command_ = {chosen != nullptr ? chosen : "python3",
                       (folder / "python/serve.py").string(),
                       name_,
                       kind_->target,
                       lowercase(defaults.op),
                       defaults.domain};
  }

  image_file_ = make_image_file();
  try {
    const protocol::Reply opened = start_worker();
    info_ = opened.device;
    for (const protocol::KernelInfo& declared : opened.kernels) {
      kernels_.push_back(at_place(printable(declared.library) + ": kernel " + quote(declared.name),
                                  [&] { return Kernel(declared, kernels_.size()); }));
    }
  } catch (...) {
    close(image_file_);
    throw;
  }
}

Device::~Device() { close(image_file_); }

protocol::Reply Device::start_worker() {
  worker_ = std::make_unique<WorkerProcess>(worker_command_, image_file_);
  protocol::Reply reply = worker_->ask(open_request_, kStartSeconds);
  if (reply.status == Status::kOk) return reply;
  worker_.reset();
  const std::string context = reply.status == Status::kBadInput ? "" : "while loading the kernels, ";
  throw InputError("device " + name_ + ": " + context + printable(reply.message));
}

std::span<uint8_t> Device::image(uint64_t bytes) {
  if (bytes > image_file_bytes_) {
    if (ftruncate(image_file_, static_cast<off_t>(bytes)) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot grow shared memory");
    }
    image_file_bytes_ = bytes;
  }
  return mapping_.map(image_file_, bytes);
}

std::vector<protocol::Finding> Device::take_warnings() { return std::exchange(warnings_, {}); }

std::map<std::string, std::string> Device::take_reached() { return std::exchange(reached_, {}); }

protocol::Reply Device::ask(const protocol::Request& request, double timeout_seconds) {
  if (!worker_) start_worker();
  protocol::Reply reply = worker_->ask(request, timeout_seconds);
  for (const protocol::Finding& finding : reply.findings) {
    const bool is_new = std::ranges::count(warnings_, finding.kind, &protocol::Finding::kind) == 0;
    if (finding.is_warning && is_new) warnings_.push_back(finding);
  }
  for (const auto& [function, marks] : reply.work.reached) reached_[function] = marks;
  // A device fault is sticky, and an error may have left a capture open.
  if (reply.status != Status::kOk && reply.status != Status::kRefused && reply.status != Status::kException)
    retire_worker();
  return reply;
}

}  // namespace ulpgate
