# enable_language(HIP) insists on this package at this path. Debian ships none; ulpgate_uses_hip links the runtime.
