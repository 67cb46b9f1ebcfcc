// What the tests of verify/, fuzz/ and cli/ share.
#pragma once

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <string>

#include "reference/error.hpp"

namespace ulpgate {

using testing::HasSubstr;

inline const std::string kGolden = ULPGATE_SOURCE_DIR "/golden";
inline const std::string kPlanted = ULPGATE_BINARY_DIR "/tests/planted_kernels.so";

// The message of the InputError that `work` throws.
template <class Work>
std::string error_of(Work work) {
  try {
    work();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(no error)";
}

class WithScratchFolder : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder); }
  void TearDown() override { std::filesystem::remove_all(folder); }
  std::string path(const std::string& name) const { return (folder / name).string(); }

  std::filesystem::path folder = std::filesystem::temp_directory_path() / ("ulpgate-test-" + std::to_string(getpid()));
};

}  // namespace ulpgate
