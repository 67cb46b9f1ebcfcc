// The log that a running shard appends to. No run ever replaces another's, and only one process writes each.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "fuzz/log_format.hpp"

namespace ulpgate {

// The logs in a folder, by shard and then from the oldest run on. None if there is no such folder.
std::vector<std::filesystem::path> logs_in(const std::filesystem::path& folder);

class LogFile {
 public:
  // Starts a new log in `folder`; or with `resumes`, goes on with this shard's latest, if it has one.
  // Throws InputError if that is being written, or if the folder holds only other campaigns.
  LogFile(const std::filesystem::path& folder, const LogHeader& header, bool resumes);
  LogFile(const LogFile&) = delete;
  LogFile& operator=(const LogFile&) = delete;
  ~LogFile();

  // What it held when it was opened.
  const Log& opened() const { return opened_; }

  // The lines are on the disk when this returns. If it throws InputError, the log is as it was.
  void append(const std::string& lines);

 private:
  void create(const std::filesystem::path& folder, const LogHeader& header);
  void reopen(const std::filesystem::path& path);
  void lock() const;
  [[noreturn]] void fail(int error) const;

  Log opened_;
  int file_ = -1;
  uint64_t bytes_ = 0;
};

}  // namespace ulpgate
