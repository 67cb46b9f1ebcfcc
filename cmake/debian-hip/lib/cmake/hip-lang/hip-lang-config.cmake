# enable_language(HIP) insists on this package at this path, and Debian ships none. ulpgate_uses_hip does its job.
