// Runs the program as a user does, in a scratch folder.
#pragma once

#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "verify/io/files.hpp"
#include "verify/report/ledger.hpp"
#include "verify/tests/support.hpp"

namespace ulpgate {

class Cli : public WithScratchFolder {
 protected:
  // Runs a shell command in the scratch folder, and gives its exit status.
  int shell(const std::string& command) {
    const std::string line = "cd " + shell_word(folder.string()) + " && " + command + " >out 2>err";
    const int status = std::system(line.c_str());  // NOLINT(bugprone-command-processor): repeat lines are for a shell
    out = read_text(path("out"), 1 << 20);
    err = read_text(path("err"), 1 << 20);
    return WEXITSTATUS(status);
  }
  int ulpgate(const std::string& arguments) {
    return shell(shell_word(ULPGATE_BINARY_DIR "/ulpgate") + " " + arguments);
  }
  nlohmann::json report() const { return nlohmann::json::parse(read_text(path("r.json"), 1 << 24)); }
  static std::string planted(const std::string& name) { return " --kernel " + shell_word(kPlanted + ":" + name); }

  std::string out;
  std::string err;
};

}  // namespace ulpgate
