// A mapping of the memory file through which tensors pass between the judge and the worker.
#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <cstdint>
#include <span>
#include <system_error>

namespace ulpgate {

class SharedImage {
 public:
  SharedImage() = default;
  SharedImage(const SharedImage&) = delete;
  SharedImage& operator=(const SharedImage&) = delete;
  ~SharedImage() { unmap(); }

  // The first `bytes` of the file, which must be that long. Earlier spans become invalid.
  std::span<uint8_t> map(int file, size_t bytes) {
    if (bytes > mapped_.size()) {
      unmap();
      void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
      if (start == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot map shared memory");
      mapped_ = {static_cast<uint8_t*>(start), bytes};
    }
    return mapped_.first(bytes);
  }

  // Frees the mapped part of the file in every process; it then reads as zeros. A system that refuses only keeps it.
  void discard_pages() {
    if (!mapped_.empty()) madvise(mapped_.data(), mapped_.size(), MADV_REMOVE);
  }

 private:
  void unmap() {
    if (!mapped_.empty()) munmap(mapped_.data(), mapped_.size());
    mapped_ = {};
  }

  std::span<uint8_t> mapped_;
};

}  // namespace ulpgate
