// Holds a CPU model against the `expected.*` tensors of a case file, as golden/README.md says.
#pragma once

#include "verify/cases/case_file.hpp"
#include "verify/judge/judgement.hpp"

namespace ulpgate {

Judgement check_model(const CaseFile& file);

}  // namespace ulpgate
