#include "fuzz/log_format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "reference/contract.hpp"
#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/io/files.hpp"
#include "verify/report/json.hpp"

namespace ulpgate {
namespace {

constexpr std::string_view kFormat = "ulpgate-campaign";
constexpr std::string_view kFirstBytes = R"({"format":"ulpgate-campaign")";
constexpr int kMostNesting = 16;
constexpr int64_t kMostCases = int64_t{1} << 48;

std::string line_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"; }

Json parse(const std::string& line) {
  return Json::parse(line, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kMostNesting) throw InputError("the line is damaged");
    return true;
  });
}

int64_t integer_at(const Json& json, const char* key, int64_t least, int64_t most) {
  const int64_t value = json.at(key);
  if (value < least || value > most) throw InputError(fmt::format("'{}' is out of range", key));
  return value;
}

LogHeader read_header(const Json& json) {
  if (json.at("format") != kFormat) throw InputError("this is not a campaign's log");
  if (const int64_t version = json.at("version"); version < 1 || version > kLogVersion) {
    throw InputError(fmt::format("the log has version {}, and this ulpgate reads up to {}", version, kLogVersion));
  }
  LogHeader header{json.at("build"), text_at(json, "device_description"), json.at("seed"), json.at("size")};
  header.shards = integer_at(json, "shards", 1, kLargestSize);
  header.shard = integer_at(json, "shard", 0, header.shards - 1);
  for (const Json& kernel : json.at("kernels")) header.kernels.push_back({kernel, text_at(kernel, "library")});
  return header;
}

Tally read_tally(const Json& json) {
  Tally tally{integer_at(json, "next", 0, kMostCases), integer_at(json, "passed", 0, kMostCases),
              integer_at(json, "skipped", 0, kMostCases)};
  const std::string digest = json.at("digest");
  std::from_chars(digest.data(), digest.data() + digest.size(), tally.digest, 16);
  json.at("sharpness").get_to(tally.sharpness);
  tally.skip_reason = text_at(json, "skip_reason");
  json.at("coverage").get_to(tally.coverage);
  if (json.contains("known")) json["known"].get_to(tally.known);
  for (const Json& failure : json.value("failures", Json::array())) {
    Record& record = tally.failures[integer_at(failure, "index", 0, kMostCases)] = failure;
    if (!record.verdict.failure) throw InputError("the line is damaged");
  }
  return tally;
}

// Events of later releases are passed over.
void read_event(const Json& json, Log& log) {
  const std::string event = json.at("event");
  if (event == "start" || event == "end") log.is_finished = event == "end";
  log.seconds = json.value("seconds", log.seconds);
  if (event != "progress" && event != "triage") return;
  Tally& tally = log.tallies[integer_at(json, "kernel", 0, std::ssize(log.tallies) - 1)];
  if (event == "triage") {
    const auto failure = tally.failures.find(json.at("index"));
    Record record = json.at("check");
    if (failure == tally.failures.end() || !record.verdict.failure) throw InputError("it names no earlier failure");
    failure->second = std::move(record);
    return;
  }
  const Tally stretch = read_tally(json);
  const int64_t span = stretch.next - tally.next;
  if (json.at("from") != tally.next || span % log.header.shards != 0 ||
      stretch.counts().total() != span / log.header.shards) {
    throw InputError("its cases do not follow on from the lines before it; one is missing, repeated or changed");
  }
  tally.add(stretch);
}

void read_line(const std::string& line, Log& log) try {
  if (log.whole_bytes > 0) return read_event(parse(line), log);
  log.header = read_header(parse(line));
  log.tallies.assign(log.header.kernels.size(), {.next = log.header.shard});
} catch (const Json::exception&) {
  throw InputError(log.whole_bytes > 0 ? "the line is damaged" : "this is not a campaign's log");
}

// A writer that is killed leaves no newline. A machine that loses power may leave zeros.
bool is_torn(const std::string& line, std::istream& rest) {
  return rest.eof() || (rest.peek() == EOF && line.find('\0') != std::string::npos);
}

}  // namespace

std::string LogHeader::build_difference(const LogHeader& other) const {
  for (const auto& [name, value] : build) {
    if (!other.build.contains(name) || other.build.at(name) != value) return "the " + printable(name);
  }
  return {};
}

std::string LogHeader::campaign_difference(const LogHeader& other) const {
  if (seed != other.seed) return fmt::format("the seed ({} and {})", seed, other.seed);
  if (size != other.size) return fmt::format("--size ({} and {})", size, other.size);
  if (shards != other.shards) return fmt::format("the number of shards ({} and {})", shards, other.shards);
  const auto name = [](const LoggedKernel& kernel) { return kernel.summary.name; };
  if (!std::ranges::equal(kernels, other.kernels, {}, name, name)) return "the choice of kernels";
  const auto changed =
      std::ranges::mismatch(kernels, other.kernels, {}, &LoggedKernel::library, &LoggedKernel::library).in1;
  return changed != kernels.end() ? "the library of " + quote(name(*changed)) : build_difference(other);
}

std::string header_line(const LogHeader& header) {
  Json kernels = Json::array();
  for (const LoggedKernel& kernel : header.kernels) kernels.emplace_back(kernel.summary)["library"] = kernel.library;
  return line_of({{"format", kFormat},
                  {"version", kLogVersion},
                  {"build", header.build},
                  {"device_description", header.device_description},
                  {"seed", header.seed},
                  {"size", header.size},
                  {"shard", header.shard},
                  {"shards", header.shards},
                  {"kernels", kernels}});
}

std::string start_line() { return line_of({{"event", "start"}}); }

std::string progress_line(size_t kernel, int64_t from, const Tally& tally, double seconds) {
  Json json{{"event", "progress"},
            {"seconds", seconds},
            {"kernel", kernel},
            {"from", from},
            {"next", tally.next},
            {"passed", tally.passed},
            {"skipped", tally.skipped},
            {"digest", fmt::format("{:016x}", tally.digest)},
            {"sharpness", tally.sharpness},
            {"coverage", tally.coverage}};
  if (!tally.skip_reason.empty()) json["skip_reason"] = tally.skip_reason;
  if (!tally.known.empty()) json["known"] = tally.known;
  for (const auto& [index, record] : tally.failures) json["failures"].emplace_back(record)["index"] = index;
  return line_of(json);
}

std::string triage_line(size_t kernel, int64_t index, const Record& record) {
  return line_of({{"event", "triage"}, {"kernel", kernel}, {"index", index}, {"check", record}});
}

std::string end_line(double seconds) { return line_of({{"event", "end"}, {"seconds", seconds}}); }

std::optional<Log> read_log(const std::filesystem::path& path, LogPart part) {
  std::ifstream file = open_for_reading(path);
  Log log{path, {}};
  std::string line;
  for (int64_t number = 1; std::getline(file, line) && !is_torn(line, file); ++number) {
    at_place(fmt::format("{}:{}", printable(path.string()), number), [&] { read_line(line, log); });
    log.whole_bytes += line.size() + 1;
    if (part == LogPart::kHeader) break;
  }
  if (file.bad()) throw InputError("cannot read " + printable(path.string()));
  if (log.whole_bytes > 0) return log;
  if (kFirstBytes.starts_with(line.substr(0, std::min(line.find('\0'), kFirstBytes.size())))) return std::nullopt;
  throw InputError(printable(path.string()) + ":1: this is not a campaign's log");
}

}  // namespace ulpgate
