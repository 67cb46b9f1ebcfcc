// Turns --device, --kernel and --op into an open device and the kernels to run on it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "verify/device/device.hpp"

namespace ulpgate {

struct SelectionRequest {
  std::string device{};                // empty: the plug-ins' target, else the first device that works
  std::vector<std::string> kernels{};  // NAME, FILE.so[:NAME] or FILE.py[:FUNCTION]; empty: all of our own
  std::vector<std::string> ops{};      // empty: all
  std::string domain{};                // for Python functions
};

struct Selection {
  std::unique_ptr<Device> device;
  std::vector<const Kernel*> kernels;
  std::string fallback_note;  // why a preferred device was passed over
};

// Throws InputError.
Selection select_kernels(const SelectionRequest& request);

// The --kernel argument that selects exactly this one.
std::string kernel_argument(const Device& device, const Kernel& kernel);

}  // namespace ulpgate
