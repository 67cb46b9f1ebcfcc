// How `ulpgate sim` talks to the simulator inside the program that it runs.
#pragma once

namespace ulpgate::sim {

// The fields of ulpgate_sim_settings in order, as decimal numbers with spaces between them.
inline constexpr const char* kSettingsVariable = "ULPGATE_SIM_SETTINGS";

// A file to which the simulator appends a line for each event: one of these letters, and then a finding's text.
inline constexpr const char* kTallyVariable = "ULPGATE_SIM_TALLY";
inline constexpr char kLaunchTally = 'L', kErrorTally = 'E', kWarningTally = 'W';

// The simulator's path, for the library that redirects the dynamic linker to it.
inline constexpr const char* kLibraryVariable = "ULPGATE_SIM_LIBRARY";
inline constexpr const char* kRedirectLibrary = "simulator_redirect.so";

}  // namespace ulpgate::sim
