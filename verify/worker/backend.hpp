// What the worker needs from a device. Each GPU back end is a module of its own, so that the rest links no runtime.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "verify/worker/protocol.hpp"

namespace ulpgate {

// Ends a request with this status.
class WorkerError : public std::runtime_error {
 public:
  WorkerError(protocol::Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  protocol::Status status() const { return status_; }

 private:
  protocol::Status status_;
};

// Queues work on the back end's stream.
using Launch = std::function<void()>;
using DeviceMemory = std::shared_ptr<uint8_t>;

// Every method throws WorkerError on failure.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual protocol::DeviceInfo info() const = 0;
  // Everything below is queued on this.
  virtual void* stream() const = 0;

  // Aligned to 256 bytes, and of exactly this size as far as a sanitizer can tell.
  virtual DeviceMemory allocate(uint64_t bytes) = 0;
  // Makes copies from and to this host memory faster, while the result lives. It may do nothing.
  virtual DeviceMemory lock_pages(uint8_t* /*host*/, uint64_t /*bytes*/) { return nullptr; }
  // Copies are complete after synchronize().
  virtual void upload(void* device, const void* host, uint64_t bytes) = 0;
  virtual void download(void* host, const void* device, uint64_t bytes) = 0;
  // Waits for the whole device, not for one stream.
  virtual void synchronize() = 0;
  virtual void wait_for_stream() = 0;
  // stream() is another while `second` is queued, and the two start together. The host takes them in turn.
  virtual void side_by_side(const Launch& first, const Launch& second) = 0;

  // A graph of what `work` launches, which is not run here. Without graphs, `work` itself.
  virtual Launch capture(const Launch& work) = 0;
  // The microseconds that `work` takes. `lead_in` keeps the device busy while it is queued.
  virtual double time_us(const Launch& lead_in, const Launch& work) = 0;
  // The same for the whole device: no stream starts before the clock does, and the clock waits for them all.
  virtual double time_all_streams_us(const Launch& lead_in, const Launch& work) = 0;
  // Undoes what a kernel may have done to keep its data in the cache.
  virtual void unpin_cache() = 0;
  // Kernels that do nothing but read `bytes` from `data`, in several geometries. None on the host.
  virtual std::vector<Launch> readers(const void* data, uint64_t bytes) = 0;
};

std::unique_ptr<Backend> make_host_backend();

// A module's entry point. The caller owns the result.
extern "C" __attribute__((visibility("default"))) Backend* ulpgate_make_backend(int device_index);

}  // namespace ulpgate
