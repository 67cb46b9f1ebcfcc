// A case made ready for kernels: two sets of inputs, and what the model expects of each under one profile.
#pragma once

#include <array>
#include <memory>

#include "verify/cases/case.hpp"

namespace ulpgate {

struct ValueSet {
  std::shared_ptr<const Tensors> inputs;
  Expectations expected;
  bool zero_mean = false;
};

// Those of its file, or else of its family and seed.
std::shared_ptr<const Tensors> own_inputs(const Case& subject);

// True if the noise and slope tests apply to the case's own values.
bool has_zero_mean_inputs(const Case& subject);

// The case's own values, and what the model expects of them.
ValueSet own_values(const Case& subject, const Profile& profile, bool all_outputs);

// Values of the case's family from any seed, as generate() gives them, and what the model expects of them.
ValueSet family_values(const Case& subject, const Profile& profile, std::shared_ptr<const Tensors> generated);

// False if an input holds NaN or Inf outside its padding.
bool has_finite_inputs(const Case& subject, const Tensors& inputs);

struct Trial {
  // Throws InputError, before allocating, if it would not fit in memory.
  Trial(const Case& of_case, Profile of_profile);

  // For a call that is not judged: it has the case's own inputs, and nothing else.
  static Trial without_expectations(const Case& subject);

  static void require_room(const Case& subject);
  // The least traffic for these tensors and the least arithmetic, as means over the two sets of values.
  double needed_bytes(const TensorSpecs& specs) const;
  double needed_flops() const;
  bool is_finite() const;
  // An upper limit of the memory that its inputs and expectations take.
  double held_bytes() const;

  Case subject;
  Profile profile;
  // The case's own, and others of the same family to put at the same addresses.
  std::array<ValueSet, 2> values;

 private:
  explicit Trial(Case of_case) : subject(std::move(of_case)) {}
};

}  // namespace ulpgate
