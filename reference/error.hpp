// Errors in what a user gave us, and the helpers that word them.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ulpgate {

// Bad usage or bad input. The message is one line that names the cause and the place.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Runs `work`, and puts `place` in front of the message of any InputError.
template <class Work>
auto at_place(const std::string& place, Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError(place + ": " + error.what());
  }
}

// "unknown key 'rul'; did you mean 'rule'? (known: ...)"
std::string unknown_name(std::string_view what, std::string_view name, const std::vector<std::string>& known);

}  // namespace ulpgate
