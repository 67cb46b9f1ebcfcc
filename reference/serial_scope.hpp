// For callers that already keep every core busy with threads of their own.
#pragma once

#include <utility>

namespace ulpgate {

// While it lives, parallel_for starts no threads when this thread calls it.
class SerialScope {
 public:
  explicit SerialScope(bool is_serial = true) : was_open_(std::exchange(is_open_, is_serial)) {}
  SerialScope(const SerialScope&) = delete;
  SerialScope& operator=(const SerialScope&) = delete;
  ~SerialScope() { is_open_ = was_open_; }

  static bool is_open() { return is_open_; }

 private:
  static inline thread_local bool is_open_ = false;
  bool was_open_;
};

}  // namespace ulpgate
