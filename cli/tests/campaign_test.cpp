// Campaigns, their logs and the reports, as a user runs them.
#include <spawn.h>

#include <csignal>
#include <thread>

#include "cli/tests/cli_fixture.hpp"
#include "verify/cases/random.hpp"
#include "verify/report/reports.hpp"

namespace ulpgate {
namespace {

using nlohmann::json;
using testing::Not;

const std::string kProgram = shell_word(ULPGATE_BINARY_DIR "/ulpgate");
const std::string kFirstLog = "shard-0-of-1.run-1.jsonl";
const std::string kHostileName = R"(</pre><script>"`touch run`'$(touch run)|[a](b)@all\x0a```)";

class Campaigns : public Cli {
 protected:
  // Small cases of a cheap operator, about one in twenty of which fails.
  static std::string faulty(const std::string& flags) {
    return "fuzz --size 0.02 --max-failures 9999 --json r.json " + flags + planted("has_two_faults");
  }
  static std::string honest(const std::string& flags) {
    return "fuzz --size 0.02 --json r.json " + flags + planted("shuffles");
  }

  std::string text(const std::string& name) const { return read_text(path(name), 1 << 24); }

  // All that must not depend on how a campaign was cut up or run.
  json essence() const {
    const json whole = report();
    std::multiset<std::string> failed;
    for (const json& check : whole["checks"]) {
      if (check.contains("failure")) failed.insert(check["failure"]["line"].get<std::string>());
    }
    return {whole["summary"], whole["campaigns"], whole["coverage"], failed};
  }

  pid_t start(const std::string& arguments) const {
    std::string line =
        "cd " + shell_word(folder.string()) + " && exec " + kProgram + " " + arguments + " >started 2>&1";
    std::array<std::string, 2> words{"sh", "-c"};
    const std::array<char*, 4> argv{words[0].data(), words[1].data(), line.data(), nullptr};
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    pid_t child = 0;
    EXPECT_EQ(posix_spawnp(&child, "sh", nullptr, &attributes, argv.data(), environ), 0);
    return child;
  }

  uintmax_t bytes_of(const std::string& name) const {
    std::error_code missing;
    const uintmax_t bytes = std::filesystem::file_size(path(name), missing);
    return missing ? 0 : bytes;
  }

  // Or until it has ended.
  void wait_for_bytes(pid_t child, const std::string& name, uintmax_t bytes) const {
    for (siginfo_t ended{}; bytes_of(name) < bytes && ended.si_pid == 0;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT);
    }
  }

  // Its workers get the signal too, as under Slurm. Gives the wait status.
  static int stop(pid_t child, int signal) {
    kill(-child, signal);
    int status = 0;
    waitpid(child, &status, 0);
    return status;
  }

  void expect_refusal(const std::string& arguments, const std::string& message) {
    EXPECT_EQ(ulpgate(arguments), 2) << arguments;
    EXPECT_THAT(err, HasSubstr(message));
  }
};

TEST_F(Campaigns, NeitherShardsNorThreadsChangeTheResult) {
  ASSERT_EQ(ulpgate(faulty("--cases 150 --out whole --threads 1")), 1) << err;
  const json whole = essence();
  const json checks = report()["checks"];
  for (const char* flags : {"--threads 3", "--threads 5 --workers 1"}) {
    EXPECT_EQ(ulpgate(faulty(std::string("--cases 150 --out whole ") + flags)), 1);
    EXPECT_EQ(report()["checks"], checks) << flags;
  }
  for (const char* shard : {"0/4", "1/4", "3/4"}) ulpgate(faulty(std::string("--cases 150 --out a --shard ") + shard));
  expect_refusal("report a", "shard 2 of 4 (seed 1) is missing");
  EXPECT_EQ(ulpgate("report a --partial --json r.json"), 1);
  EXPECT_NE(essence(), whole);

  shell(
      "SLURM_ARRAY_TASK_ID=14 SLURM_ARRAY_TASK_MIN=10 SLURM_ARRAY_TASK_MAX=16 SLURM_ARRAY_TASK_STEP=2 "
      "SLURM_ARRAY_TASK_COUNT=4 " +
      kProgram + " " + faulty("--cases 150 --out b"));
  EXPECT_THAT(out, HasSubstr("shard 2/4"));
  EXPECT_EQ(ulpgate("report a b b --json r.json"), 1) << err;
  EXPECT_EQ(essence(), whole);
  EXPECT_EQ(ulpgate("report whole --json r.json"), 1) << err;  // three runs of one shard
  EXPECT_EQ(essence(), whole);
  expect_refusal("report whole a b", "different numbers of shards");

  EXPECT_EQ(shell("SLURM_ARRAY_TASK_ID=5 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_MAX=7 SLURM_ARRAY_TASK_COUNT=3 " +
                  kProgram + " " + honest("")),
            2);
  EXPECT_THAT(err, HasSubstr("do not describe one range"));
}

TEST_F(Campaigns, KilledAtRandomAndResumedItLosesNothingAndCountsNothingTwice) {
  ASSERT_EQ(ulpgate(faulty("--cases 600 --out whole")), 1) << err;
  const json whole = essence();
  const std::string log = "cut/" + kFirstLog;
  const uintmax_t most_bytes = bytes_of("whole/" + kFirstLog) / 12;
  for (uint64_t round = 0; round < 10; ++round) {
    const uintmax_t bytes = bytes_of(log) + mix(round + 1) % most_bytes;
    const pid_t child = start(faulty("--cases 600 --out cut --resume"));
    wait_for_bytes(child, log, bytes);
    stop(child, round % 2 == 0 ? SIGKILL : SIGTERM);
  }
  write_text(path(log), text(log) + R"({"event":"progress","kernel":0,"fr)");
  EXPECT_EQ(ulpgate("report cut"), 1) << err;
  ASSERT_EQ(ulpgate(faulty("--cases 600 --out cut --resume")), 1) << err;
  EXPECT_THAT(out, HasSubstr("resumed after"));
  EXPECT_EQ(essence(), whole);
  EXPECT_EQ(ulpgate("report cut --json r.json"), 1) << err;
  EXPECT_EQ(essence(), whole);
  for (const json& cause : report().at("causes").get<std::vector<json>>()) {
    EXPECT_EQ(report()["checks"][cause["check"].get<size_t>()]["failure"]["confirmed"], true);
  }
}

TEST_F(Campaigns, OneProcessWritesALogAndASignalLeavesItUnfinished) {
  const pid_t child = start(honest("--time 1h --out a"));
  wait_for_bytes(child, "a/" + kFirstLog, 1000);
  expect_refusal(honest("--cases 5 --out a --resume"), "another process is writing it");
  const int status = stop(child, SIGTERM);
  EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == 3) << text("started");
  const json stopped = essence();
  EXPECT_EQ(ulpgate("report a --json r.json"), 3);
  EXPECT_THAT(out, HasSubstr("shard 0 of 1 (seed 1) is unfinished"));
  EXPECT_EQ(essence(), stopped);
  EXPECT_EQ(ulpgate(honest("--time 1ms --out a --resume")), 0);  // the time is that of all its runs
  EXPECT_EQ(essence(), stopped);
  EXPECT_EQ(ulpgate("report a"), 0);
}

TEST_F(Campaigns, OtherCampaignsAndBuildsAreRefusedAndNeverOverwritten) {
  std::filesystem::copy(kPlanted, path("k.so"));
  const std::string fuzz = "fuzz --size 0.02 --cases 5 --kernel k.so:shuffles ";
  ASSERT_EQ(ulpgate(fuzz + "--out a"), 0) << err;
  const std::string first = text("a/" + kFirstLog);
  write_text(path("t.toml"), "version = 1\n");
  expect_refusal(fuzz + "--out a --resume --seed 2", "differs in the seed");
  expect_refusal(fuzz + "--out a --resume --shard 1/2", "differs in the number of shards");
  expect_refusal(fuzz + "--out a --resume --tolerances t.toml", "differs in the tolerances");
  expect_refusal(fuzz + "--out a --resume --exact-allocations", "differs in the flags");
  expect_refusal(fuzz + "--out a --resume --kernel k.so:refuses", "differs in the choice of kernels");
  EXPECT_EQ(ulpgate(fuzz + "--out a --seed 2"), 0);
  EXPECT_EQ(ulpgate("report a --require 10"), 0);
  EXPECT_EQ(ulpgate("report a --require 11"), 3);

  write_text(path("k.so"), text("k.so") + "rebuilt");
  EXPECT_EQ(ulpgate(fuzz + "--out b --seed 3"), 0);
  expect_refusal(fuzz + "--out a --resume --seed 2", "differs in the library of 'shuffles'");
  expect_refusal("report a b", "come from different builds");
  expect_refusal("report .", "holds no campaign's log");
  EXPECT_EQ(text("a/" + kFirstLog), first);
}

// A limit on file sizes cuts a write short and fails the next, as a full disk does. It also holds for the shared
// memory, so the log is first grown past all that these cases need, by an event that readers pass over.
TEST_F(Campaigns, AFullDiskIsAnErrorAndLeavesTheLogWhole) {
  ASSERT_EQ(ulpgate(faulty("--cases 300 --out whole")), 1);
  const json whole = essence();
  const std::string log = "a/" + kFirstLog;
  ulpgate(faulty("--cases 50 --out a"));
  const std::string earlier = text(log) + R"({"event":"filler"})" + std::string(8 << 20, ' ') + "\n";
  write_text(path(log), earlier);
  const std::string limit = "prlimit --fsize=" + std::to_string(earlier.size() + 5000) + " ";
  EXPECT_EQ(shell(limit + kProgram + " " + faulty("--cases 300 --out a --resume")), 2);
  EXPECT_THAT(err, HasSubstr("cannot write " + log + ": File too large; the log is whole"));
  EXPECT_THAT(report()["shortfalls"].dump(), HasSubstr("File too large"));
  EXPECT_TRUE(text(log).starts_with(earlier) && text(log).ends_with("}\n"));
  EXPECT_EQ(ulpgate(faulty("--cases 300 --out a --resume")), 1);
  EXPECT_EQ(essence(), whole);
}

TEST_F(Campaigns, FailuresAreGroupedByCauseAndReplayedByTheGate) {
  ASSERT_EQ(ulpgate(faulty("--cases 300")), 1);
  const json causes = report()["causes"];
  ASSERT_EQ(causes.size(), 2) << out;
  EXPECT_EQ(causes[0]["count"].get<int>() + causes[1]["count"].get<int>(), report()["summary"]["failed"]);
  EXPECT_THAT(out, HasSubstr("shuffle rows=3 cols=1 "));
  EXPECT_EQ(ulpgate("gate --cases 0" + planted("has_two_faults")), 1);
  EXPECT_THAT(out, HasSubstr("corpus: 0 passed, 2 failed"));
}

TEST_F(Campaigns, AFailureThatDoesNotRepeatIsFlakyAndStillFails) {
  const std::string fuzz =
      "fuzz --size 0.02 --workers 1 --max-failures 1 --out a --json r.json" + planted("stumbles_once");
  for (const std::string& command : {fuzz, std::string("report a --json r.json")}) {
    EXPECT_EQ(ulpgate(command), 1);
    EXPECT_THAT(out, HasSubstr("flaky: it did not repeat in a fresh worker"));
    EXPECT_EQ(report()["checks"][0]["failure"]["flaky"], true);
  }
}

TEST_F(Campaigns, KnownFailuresSpareTheStatusAndHideNoOther) {
  const std::string launch =
      "\xEF\xBB\xBFversion = 1\r\n[[known]]\r\nkernel = 'has_*'\nkind = 'Launch'\nreason = 'an old driver'\n";
  write_text(path("one.toml"), launch);
  write_text(path("both.toml"),
             launch +
                 "[[known]]\nwhere = 'op == shuffle && rows >= 3'\ntext = 'are wrong'\nreason = 'a'\n"
                 "[[known]]\nkind = 'hang'\nreason = 'gone'\n");
  EXPECT_EQ(ulpgate(faulty("--cases 300 --out a --known one.toml")), 1) << err;
  const json summary = report()["summary"];
  EXPECT_GT(summary["known"], 0);
  EXPECT_EQ(ulpgate("report a --known both.toml --json r.json --junit r.xml"), 0) << out;
  EXPECT_THAT(out, HasSubstr("no failure matches both.toml:10"));
  EXPECT_EQ(report()["summary"]["known"], summary["known"].get<int>() + summary["failed"].get<int>());
  EXPECT_THAT(text("r.xml"), HasSubstr(R"(failures="0")"));

  EXPECT_EQ(ulpgate("bench 'shuffle rows=1 cols=1' --known both.toml" + planted("has_two_faults")), 0) << out;
  EXPECT_THAT(out, HasSubstr("is not timed"));
  EXPECT_EQ(ulpgate("verify 'shuffle rows=7 cols=1' --known both.toml" + planted("has_two_faults")), 3);
  EXPECT_EQ(ulpgate("verify 'gemm m=1 n=16 k=64' --known one.toml" + planted("fails_to_launch")), 1);
  for (const auto& [entry, message] : {std::pair{"kind = 'hang'", "bad.toml:2:1: a known failure needs a 'reason'"},
                                       {"reason = 'x'", "would accept every failure"},
                                       {"where = 'rowz >= 1'", "did you mean 'rows'"},
                                       {"kernal = 'x'", "did you mean 'kernel'"}}) {
    write_text(path("bad.toml"), std::string("version = 1\n[[known]]\n") + entry);
    expect_refusal("report a --known bad.toml", message);
  }
}

// The fixture is never written again: every later release must open it.
TEST_F(Campaigns, LogsOfVersionOneOpenAndDamageIsFound) {
  const std::string log = read_text(ULPGATE_SOURCE_DIR "/cli/tests/campaign_v1.jsonl", 1 << 20);
  write_text(path("log"), log + R"({"event":"of a later release"})" + "\n" + std::string(9, '\0'));
  ASSERT_EQ(ulpgate("report log --json r.json --html r.html"), 1) << err;
  EXPECT_EQ(report()["summary"], json::parse(R"({"passed": 86, "failed": 1, "skipped": 0, "known": 3})"));
  EXPECT_EQ(report()["campaigns"][0]["digest"], "dab73e671758527d");
  EXPECT_THAT(out, HasSubstr("shuffle rows=3 cols=1\n"));
  EXPECT_THAT(text("r.html"), HasSubstr(R"(<path d="M0 0H1v1H0")"));

  for (const auto& [edit, message] : {std::pair{"5d", "do not follow on"},
                                      {"3p", "do not follow on"},
                                      {"3s/:/;/", "damaged:3: the line is damaged"},
                                      {R"(1s/"version":1/"version":2/)", "the log has version 2"},
                                      {"1d", "not a campaign's log"}}) {
    shell("(sed " + shell_word(edit) + " log > damaged)");
    expect_refusal("report damaged", message);
  }
}

TEST_F(Campaigns, ReportsShowErrorsAgainstBoundsAndWhatWasCovered) {
  const std::string line = "verify 'gemm m=2 n=16 k=320 values=wide' --json r.json --html r.html";
  ASSERT_EQ(ulpgate(line + planted("repacks")), 0) << out << err;
  EXPECT_LE(report()["checks"][0]["sharpness"]["used_bound"], 1);
  const json coverage = report()["coverage"]["repacks"];
  EXPECT_EQ(coverage["sizes"], json::parse(R"({"m": {"other": 1}, "n": {"other": 1}, "k": {"64n": 1}})"));
  EXPECT_EQ(coverage["choices"]["values"]["wide"], 1);
  EXPECT_EQ(coverage["choices"]["values"]["ties"], 0);
  ASSERT_EQ(ulpgate(line + planted("drops_split_tail")), 1);
  EXPECT_GT(report()["checks"][0]["sharpness"]["used_bound"], 1);
  EXPECT_THAT(text("r.html"), HasSubstr("times its bound"));
}

TEST(Reports, ShowTimesAgainstFloors) {
  const std::vector<BenchmarkRow> rows = benchmark_rows(R"({"benchmarks": [{"name": "k/b", "error_occurred": true},
      {"name": "k/a/iterations:1/manual_time", "real_time": 6, "floor_us": 1.5, "floor_ratio": 4}]})");
  ASSERT_EQ(rows.size(), 1);
  EXPECT_THAT(markdown_report({}, rows, ""), HasSubstr("| `k/a` | 6.00 | 1.50 | 4.00 |"));
  EXPECT_THAT(html_report({}, rows, ""), HasSubstr(R"(<i style="width:100.0%"></i><u style="left:25.0%">)"));
}

TEST_F(Campaigns, WhatAPluginSaysStaysTextInEveryPage) {
  const std::string pages = " --html r.html --markdown r.md --junit r.xml --json r.json";
  for (const std::string& command :
       {"fuzz --max-failures 2" + planted(kHostileName), std::string("report ulpgate-out")}) {
    ASSERT_EQ(ulpgate(command + pages), 1) << err;
    for (const char* page : {"r.html", "r.xml"}) {
      EXPECT_THAT(text(page), Not(HasSubstr("<script")));
      EXPECT_THAT(text(page), HasSubstr("&#60;script&#62;"));
      EXPECT_THAT(text(page), Not(HasSubstr("\x1b")));
    }
    std::istringstream lines(text("r.md"));
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("    ")) continue;
      EXPECT_THAT(line, Not(testing::ContainsRegex(R"(<script|\]\(|`touch|@all)")));
    }
    EXPECT_EQ(shell(report()["checks"][0]["failure"]["repeat"]), 1) << err;
    EXPECT_FALSE(std::filesystem::exists(path("run")));
  }
}

}  // namespace
}  // namespace ulpgate
