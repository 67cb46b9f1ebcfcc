// The state behind the HIP entry points. Work runs when it is queued, unless its stream is captured or held.
#pragma once

#include <hip/hip_runtime_api.h>

#include <functional>

#include "sim/interface.h"
#include "sim/machine/launch.hpp"

namespace ulpgate::sim {

// Thrown inside an entry point, which returns it.
struct HipError {
  hipError_t code;
};

inline void require(bool condition, hipError_t code = hipErrorInvalidValue) {
  if (!condition) throw HipError{code};
}

// The place for a result.
template <class T>
T& out(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// The objects behind one kind of handle, so that a stale handle is an error and not a crash.
template <class Handle, class Object>
class Handles {
 public:
  Handle add(Object object) {
    return std::bit_cast<Handle>(objects_.emplace(next_ += 16, std::move(object)).first->first);
  }
  Object& operator[](Handle handle) {
    const auto found = objects_.find(std::bit_cast<uintptr_t>(handle));
    require(found != objects_.end(), hipErrorInvalidHandle);
    return found->second;
  }
  void remove(Handle handle) { require(objects_.erase(std::bit_cast<uintptr_t>(handle)) > 0, hipErrorInvalidHandle); }

 private:
  std::map<uintptr_t, Object> objects_;
  uintptr_t next_ = 0;
};

using Operation = std::function<void()>;

struct LaunchRecord {
  std::string kernel;
  ulpgate_sim_launch counts;
  std::string reached{};
};

class Runtime {
 public:
  Runtime();

  void report(Finding finding);
  void record(LaunchRecord launch);
  // Throws the fault of a launch since the last call, if there was one.
  void synchronize();

  std::recursive_mutex mutex;
  Machine machine;
  Settings settings;
  hipError_t fault = hipSuccess;
  // Once a caller has configured the simulator, it takes these itself.
  bool is_configured = false;
  std::deque<Finding> findings;
  std::deque<LaunchRecord> launches;

 private:
  void tally(char event, const std::string& text = "") const;

  std::set<std::string> printed_;
  std::string tally_path_;
};

Runtime& runtime();

// Runs the body of an entry point under the lock, and turns what it throws into the thread's last error.
hipError_t run_entry_point(void (*body)(const void*), const void* context);

template <class Body>
hipError_t entry_point(const Body& body) {
  return run_entry_point([](const void* context) { (*static_cast<const Body*>(context))(); }, &body);
}

// Runs the operation, or adds it to the stream's capture.
void enqueue(hipStream_t stream, const Operation& operation);
// As in sim/interface.h.
void hold_streams(int32_t holds);
// Run what is held: for one stream, with all that it waits for, or for every stream.
void finish_stream(hipStream_t stream);
void finish_all_streams();
// For calls that no capture allows. It spoils a capture that is open.
void forbid_in_capture();

// The device address and size of a __device__ variable, by its host stand-in.
std::span<uint8_t> find_variable(const void* symbol);

}  // namespace ulpgate::sim
