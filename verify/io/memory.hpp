// Refuses work that would not fit in memory, before anything is allocated.
#pragma once

#include <string>

namespace ulpgate {

// The least of the system's available memory, the control group's limit and the process's own.
double available_memory_bytes();

// Throws InputError, saying that `what` needs so much.
void require_memory(const std::string& what, double bytes);

// "1.5 GiB"
std::string format_bytes(double bytes);

}  // namespace ulpgate
