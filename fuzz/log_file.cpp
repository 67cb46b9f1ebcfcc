#include "fuzz/log_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <system_error>

#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/io/files.hpp"

namespace ulpgate {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "shard-";
constexpr std::string_view kExtension = ".jsonl";

std::string name_before_run(const LogHeader& header) {
  return fmt::format("{}{}-of-{}.run-", kPrefix, header.shard, header.shards);
}

// Empty if the shard has not started yet.
fs::path log_to_resume(const fs::path& folder, const LogHeader& header) {
  std::vector<fs::path> paths = logs_in(folder);
  std::ranges::reverse(paths);
  std::ranges::stable_partition(
      paths, [&](const fs::path& path) { return path.filename().string().starts_with(name_before_run(header)); });
  std::string refusal;
  for (const fs::path& path : paths) {
    const std::optional<Log> log = read_log(path, LogPart::kHeader);
    if (!log) continue;
    const std::string difference = log->header.campaign_difference(header);
    if (difference.empty()) return log->header.shard == header.shard ? path : fs::path();
    if (!refusal.empty()) continue;
    refusal = fmt::format(
        "cannot resume {}: it is another campaign's log, and differs in {}; leave out --resume, or give "
        "another --out",
        printable(path.string()), difference);
  }
  if (!refusal.empty()) throw InputError(refusal);
  return {};
}

}  // namespace

std::vector<fs::path> logs_in(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kPrefix) && name.ends_with(kExtension)) paths.push_back(entry.path());
  }
  std::ranges::sort(paths, [](const fs::path& a, const fs::path& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  return paths;
}

LogFile::LogFile(const fs::path& folder, const LogHeader& header, bool resumes) {
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file sizes is an error like a full disk
  try {
    const fs::path earlier = resumes ? log_to_resume(folder, header) : fs::path();
    earlier.empty() ? create(folder, header) : reopen(earlier);
    append((earlier.empty() ? header_line(header) : "") + start_line());
  } catch (...) {
    if (file_ >= 0) close(file_);
    throw;
  }
}

LogFile::~LogFile() { close(file_); }

void LogFile::create(const fs::path& folder, const LogHeader& header) {
  const std::string prefix = name_before_run(header);
  int64_t run = 0;
  for (const fs::path& path : logs_in(folder)) {
    const std::string stem = path.stem();
    if (stem.starts_with(prefix)) run = std::max(run, parse_integer(stem.substr(prefix.size(), 9)).value_or(0));
  }
  opened_ = {{}, header, std::vector<Tally>(header.kernels.size(), {.next = header.shard})};
  while (file_ < 0) {
    opened_.path = folder / fmt::format("{}{}{}", prefix, ++run, kExtension);
    require_writable(opened_.path);
    file_ = open(opened_.path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file_ < 0 && errno != EEXIST) fail(errno);
  }
  lock();
}

void LogFile::reopen(const fs::path& path) {
  opened_.path = path;
  file_ = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file_ < 0) fail(errno);
  lock();
  opened_ = read_log(path).value();
  bytes_ = opened_.whole_bytes;
  if (ftruncate(file_, static_cast<off_t>(bytes_)) != 0) fail(errno);
}

// Some cluster file systems have no locks. There, read_log() finds the lines of a second writer.
void LogFile::lock() const {
  if (flock(file_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  throw InputError("cannot resume " + printable(opened_.path.string()) + ": another process is writing it");
}

void LogFile::append(const std::string& lines) {
  int error = 0;
  for (size_t written = 0; written < lines.size() && error == 0;) {
    const ssize_t count = write(file_, &lines[written], lines.size() - written);
    if (count < 0 && errno != EINTR) error = errno;
    written += std::max<ssize_t>(count, 0);
  }
  if (error == 0 && fdatasync(file_) != 0 && errno != EINVAL) error = errno;
  if (error != 0) {
    // If even this fails, the last line is torn, which readers allow for.
    [[maybe_unused]] const int status = ftruncate(file_, static_cast<off_t>(bytes_));
    fail(error);
  }
  bytes_ += lines.size();
}

void LogFile::fail(int error) const {
  throw InputError(fmt::format("cannot write {}: {}{}", printable(opened_.path.string()),
                               std::generic_category().message(error),
                               bytes_ > 0 ? "; the log is whole up to here, and --resume goes on from it" : ""));
}

}  // namespace ulpgate
