// SIGINT and SIGTERM ask a campaign to stop, so that it can still write its log and its reports.
#pragma once

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace ulpgate {

inline std::atomic<bool> interrupt_flag = false;

inline bool is_interrupted() { return interrupt_flag; }

// A second Ctrl-C ends the program at once. SIGTERM often comes twice: for the process, and for its group.
inline void catch_interrupts() {
  for (const int number : {SIGINT, SIGTERM}) {
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    action.sa_handler = [](int /*number*/) { interrupt_flag = true; };
    action.sa_flags = static_cast<int>(SA_RESTART | (number == SIGINT ? SA_RESETHAND : 0));
    sigaction(number, &action, nullptr);
  }
}

}  // namespace ulpgate
