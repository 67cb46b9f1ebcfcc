// One kernel and one case in the worker: what goes into its memory before a call, and the judgement after it.
#pragma once

#include <functional>
#include <optional>
#include <variant>

#include "verify/device/device.hpp"
#include "verify/device/memory_plan.hpp"
#include "verify/trial.hpp"
#include "verify/verdict.hpp"

namespace ulpgate {

struct CheckOptions {
  double timeout_seconds = 0;  // for one call; 0 allows 10 s and more for large cases
  Allocation allocation = Allocation::kGuarded;
  bool diagnose = true;
  protocol::Simulation simulation{};  // but for its schedule, which follows the case
  bool releases_memory = false;       // the worker first gives back what it has kept from earlier cases
};

// A kernel on a case that is planned and placed in the worker. Only one is current on a device at a time.
class Staging {
 public:
  // A verdict instead, if the kernel refuses the case or fails in plan.
  static std::variant<Staging, Verdict> begin(Device& device, const Kernel& kernel, const Trial& trial,
                                              const std::string& config, const CheckOptions& options,
                                              size_t copies = 1);

  void stage(size_t copy, const ValueSet& values, Poison poison) const;
  // Sends a request that stands for this many calls. A reply that is not ok becomes a failure.
  std::variant<protocol::Reply, Failure> ask(protocol::Request request, double calls = 1) const;
  // Lets `meanwhile` stage other cases, and then makes this one current again. Replays among `calls` are captured
  // first. After a verdict, no call can follow.
  std::optional<Verdict> set_aside(const std::vector<protocol::CallRequest>& calls,
                                   const std::function<std::optional<Verdict>()>& meanwhile);
  // Guards, inputs and outputs. Outputs with the bits of `accepted` are not judged again.
  Judgement judge(size_t copy, const ValueSet& values, Poison poison, std::optional<Tensors>& accepted) const;
  // The two halves of judge(). The second needs neither the device nor its image.
  Inspection inspect(size_t copy, const ValueSet& values, Poison poison) const;
  Judgement judge(Inspection inspection, const ValueSet& values, Poison poison, std::optional<Tensors>& accepted) const;

  uint64_t image_bytes() const { return image_.size(); }
  bool keeps_state() const { return plan_.state_bytes() > 0; }
  bool repacks_weights() const { return repacks_weights_; }

 private:
  Staging(Device& device, const Kernel& kernel, const Trial& trial, const CheckOptions& options, MemoryPlan plan,
          bool repacks_weights);

  Device* device_;
  const Kernel* kernel_;
  const Trial* trial_;
  CheckOptions options_;
  MemoryPlan plan_;
  std::span<uint8_t> image_;
  bool repacks_weights_;
  mutable uint64_t requests_ = 0;
};

std::optional<Failure> failure_in(const std::variant<protocol::Reply, Failure>& answer);

}  // namespace ulpgate
