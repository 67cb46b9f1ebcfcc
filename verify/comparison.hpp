// Judges outputs that were made anywhere.
#pragma once

#include "verify/cases/case.hpp"
#include "verify/verdict.hpp"

namespace ulpgate {

// `got` has been conformed to the case. On inputs that no family made, the noise is advice and never a failure.
Verdict compare_outputs(const Case& subject, const Profile& profile, const Tensors& got);

}  // namespace ulpgate
