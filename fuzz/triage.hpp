// What happens to a failure with a new cause: it is shrunk, confirmed in a fresh worker, and saved.
#pragma once

#include <filesystem>

#include "verify/session.hpp"

namespace ulpgate {

// Case files go into `folder`, which is made when the first is saved.
Session::Triage shrink_and_save(const Session& session, const std::filesystem::path& folder);

}  // namespace ulpgate
