// The program as a user runs it.
#include "cli/tests/cli_fixture.hpp"
#include "verify/io/safetensors.hpp"

namespace ulpgate {
namespace {

using nlohmann::json;
using testing::Not;

struct Fault {
  const char* name;
  const char* kind;
  const char* shrunk;
};

class PlantedFault : public Cli, public testing::WithParamInterface<Fault> {};
INSTANTIATE_TEST_SUITE_P(Gemm, PlantedFault,
                         testing::Values(Fault{"host_gemm_faulty", "exact", "gemm m=1 n=48 k=64"},
                                         Fault{"drops_split_tail", "exact", "gemm m=1 n=16 k=320"},
                                         Fault{"writes_past_output", "guard", "gemm m=1 n=16 k=64"},
                                         Fault{"crashes", "crash", "gemm m=3 n=0 k=128"},
                                         Fault{"hangs", "hang", "gemm m=3 n=0 k=128"}),
                         [](const auto& test) { return std::string(test.param.name); });

TEST_P(PlantedFault, IsCaughtShrunkRepeatedAndNeverTimed) {
  const Fault& fault = GetParam();
  const bool is_example = std::string(fault.name) == "host_gemm_faulty";
  const std::string flags = (is_example ? " --kernel " + shell_word(ULPGATE_BINARY_DIR "/examples/host_gemm_faulty.so")
                                        : planted(fault.name)) +
                            (std::string(fault.kind) == "hang" ? " --timeout 2s" : "") +
                            " --max-failures 1 --json r.json";
  // The case itself passes, so it is the fuzz run that must stop the timing.
  ASSERT_EQ(ulpgate("bench 'gemm m=0 n=16 k=64'" + flags), 1) << out << err;
  EXPECT_THAT(out, HasSubstr("is not timed: it failed a check"));
  EXPECT_TRUE(report()["benchmarks"].empty());
  const json check = report()["checks"][1];
  EXPECT_EQ(check["case"], fault.shrunk);
  EXPECT_EQ(check["failure"]["kind"], fault.kind);

  EXPECT_EQ(shell(check["failure"]["repeat"]), 1);
  EXPECT_THAT(out, HasSubstr(fault.kind + std::string(":")));
  EXPECT_EQ(ulpgate("verify " + check["failure"]["file"].get<std::string>() + flags), 1);
  EXPECT_EQ(report()["checks"][0]["failure"]["kind"], fault.kind);
}

TEST_F(Cli, BenchTimesWhatPassedAndSaysWhenWeightsWereRepacked) {
  ASSERT_EQ(ulpgate("bench 'gemm m=2 n=16 k=64' --cases 100 --json r.json" + planted("repacks")), 0) << out << err;
  const json row = report()["benchmarks"].at(0);
  EXPECT_THAT(row["name"].get<std::string>(), testing::StartsWith("repacks/gemm m=2 n=16 k=64"));
  EXPECT_GT(row["real_time"], 0);
  EXPECT_THAT(row["label"].get<std::string>(), testing::StartsWith("repacked weights"));
  EXPECT_EQ(report()["summary"]["passed"].get<int>() + report()["summary"]["skipped"].get<int>(), 102);
}

TEST_F(Cli, BenchChecksTheOutputsOfTimedCalls) {
  EXPECT_EQ(ulpgate("bench 'gemm m=77 n=16 k=64' --cases 100 --json r.json" + planted("skips_work_when_timed")), 1);
  EXPECT_THAT(out, HasSubstr("in the timed calls"));
  EXPECT_EQ(report()["benchmarks"].at(0)["error_occurred"], true);
  EXPECT_THAT(out, HasSubstr("ulpgate bench --device host"));
}

TEST_F(Cli, GateReplaysTheCorpus) {
  ASSERT_EQ(ulpgate("reference 'shuffle rows=5 cols=3' -o corpus/a.safetensors"), 0);
  EXPECT_EQ(ulpgate("gate --cases 50" + planted("shuffles")), 0) << out << err;
  EXPECT_THAT(out, HasSubstr("corpus: 1 passed"));
  EXPECT_THAT(out, HasSubstr("shuffles/shuffle rows=7168"));
}

TEST_F(Cli, ASkipIsNeverAPass) {
  EXPECT_EQ(ulpgate("verify 'gemm m=1 n=16 k=64'" + planted("refuses")), 3);
  EXPECT_EQ(ulpgate("verify --device host 'quant m=1 k=32'"), 3);
  EXPECT_EQ(ulpgate("verify --device host 'gemm m=1 n=16 k=64'"), 0);
  EXPECT_EQ(ulpgate("verify --device host 'gemm m=1 n=16 k=64' --require 2"), 3);
}

TEST_F(Cli, CompareJudgesOutputsFromAnywhere) {
  const std::string line = "'gemm m=4 n=16 k=128' ";
  ASSERT_EQ(ulpgate("reference " + line + "-o case.safetensors"), 0);
  ASSERT_EQ(ulpgate("reference 'gemm m=4 n=16 k=128 rounding=away' -o away.safetensors"), 0);
  EXPECT_EQ(ulpgate("reference --check case.safetensors"), 0);
  for (const std::string name : {"c", "c_f32"}) {
    write_tensor_file(path("good"),
                      {{}, {{name, read_tensor_file(path("case.safetensors")).tensors.at("expected." + name)}}});
    EXPECT_EQ(ulpgate("compare case.safetensors good"), 0) << out << err;
  }
  write_tensor_file(path("bad"), {{}, {{"c", read_tensor_file(path("away.safetensors")).tensors.at("expected.c")}}});
  EXPECT_EQ(ulpgate("compare " + line + "bad --json r.json"), 1);
  EXPECT_THAT(out, HasSubstr("matches if ties round away from zero"));
  EXPECT_EQ(shell(report()["checks"][0]["failure"]["repeat"]), 1) << err;
  EXPECT_EQ(ulpgate("compare " + line + "case.safetensors"), 2);
  EXPECT_THAT(err, HasSubstr("'c' is missing"));
}

TEST_F(Cli, BadInputGetsStatusTwoAndOneLine) {
  write_text(path("t.toml"), "version = 1\nprofile = 1\n");
  for (const auto& [arguments, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "give a command"},
           {"verfy", "did you mean 'verify'"},
           {"fuzz --case 5", "did you mean '--cases'"},
           {"fuzz --cases -5", "--cases must be a whole number"},
           {"fuzz --time 5x", "--time must be a time"},
           {"fuzz --shard 4/4", "--shard must be I/N"},
           {"verify --device cude", "did you mean 'cuda'"},
           {"verify --device sim:1", "there is no device 'sim:1'"},
           {"verify --accumulation hrash", "did you mean 'harsh'"},
           {"verify --device host --warn-lds", "are for --device sim"},
           {"verify --device host --suite edge", "did you mean 'edges'"},
           {"verify --device host --kernel host_gem", "did you mean 'host_gemm'"},
           {"verify --device host 'gemm config=x'", "unknown config 'x'"},
           {"verify --kernel missing.so", "cannot load"},
           {"verify 'gemm m=1\nq=2'", "unknown key 'q'"},
           {"verify 'gemm m=2000000000'", "is too large"},
           {"verify missing.safetensors", "cannot read missing.safetensors"},
           {"verify --tolerances t.toml", "t.toml:2:1: unknown key 'profile'; did you mean 'profiles'"},
           {"verify --json t.toml/r.json", "cannot write t.toml/r.json"},
           {"reference 'gemm m=1 n=16 k=64' -o /dev/full", "No space left"}}) {
    EXPECT_EQ(ulpgate(arguments), 2) << arguments;
    EXPECT_THAT(err, HasSubstr(message));
    EXPECT_EQ(std::ranges::count(err, '\n'), 1) << err;
  }
}

TEST_F(Cli, APluginsNameStaysText) {
  EXPECT_EQ(ulpgate("verify 'gemm m=1 n=16 k=64' --json r.json --junit r.xml" + planted(R"(<b>&'$(x)\x1b\xff)")), 1)
      << err;
  EXPECT_THAT(out, Not(HasSubstr("\x1b")));
  const std::string xml = read_text(path("r.xml"), 1 << 20);
  EXPECT_THAT(xml, HasSubstr(R"(classname="cases.&#60;b&#62;&#38;&#39;$(x)\x1b\xff")"));
  EXPECT_THAT(xml, HasSubstr(R"(tests="1" failures="1")"));
  EXPECT_EQ(shell(report()["checks"][0]["failure"]["repeat"]), 1);
  EXPECT_EQ(err, "");
}

TEST_F(Cli, ListShowsEachKind) {
  EXPECT_EQ(ulpgate("list"), 0);
  for (const char* word : {"cuda", "kernel host_gemm", "variant=preshuffled|", "opposed", "hopper_bf16"})
    EXPECT_THAT(out, HasSubstr(word));
}

TEST_F(Cli, FaultsSaysHowEachWasCaughtAndWhatTheContestSees) {
  ASSERT_EQ(ulpgate("faults --cases 1 --json r.json --only Page-Size-Ignored,kv-scale-half-applied,routed-scale-twice,"
                    "tie-break-unspecified,sort-by-lists,input-mutation"),
            0)
      << out << err;
  std::map<std::string, nlohmann::json> entries;
  const nlohmann::json listed = report()["faults"];
  for (const nlohmann::json& entry : listed) entries[entry["name"]] = entry;
  EXPECT_EQ(report()["summary"]["passed"], 6);
  EXPECT_EQ(entries["page-size-ignored"]["contest"]["passes"], true);
  EXPECT_EQ(entries["kv-scale-half-applied"]["contest"]["passes"], false);
  EXPECT_TRUE(entries["routed-scale-twice"].at("contest").is_null());
  EXPECT_EQ(entries["routed-scale-twice"]["check"], "bound");
  EXPECT_THAT(entries["routed-scale-twice"]["case"], HasSubstr("route tokens=1 experts=2 topk=1"));
  EXPECT_THAT(entries["tie-break-unspecified"]["witness"], HasSubstr("topk_ids is not the model's"));
  EXPECT_EQ(entries["sort-by-lists"]["result"], "passed");
  EXPECT_EQ(entries["input-mutation"]["check"], "input-changed");
  const std::string repeat = entries["routed-scale-twice"]["repeat"];
  EXPECT_EQ(ulpgate(repeat.substr(std::string("ulpgate ").size())), 1) << out << err;
  EXPECT_EQ(ulpgate("faults --only fp4-tie-away"), 2);
  EXPECT_THAT(err, HasSubstr("did you mean 'fp4-ties-away'"));
}

TEST_F(Cli, FaultsFailsOnAMissAndOnAFalseAlarm) {
  const std::string command = "faults --cases 2 --only expert-scan-capped,sort-by-lists";
  EXPECT_EQ(ulpgate(command), 0) << out << err;
  EXPECT_EQ(ulpgate(command + " --fuzz-only"), 1) << out << err;
  EXPECT_THAT(out, HasSubstr("missed      expert-scan-capped"));
  write_text(path("tight.toml"), "version = 1\n[profiles.mla_bf16]\nprobability_bits = 24\n");
  EXPECT_EQ(ulpgate("faults --only mla-whole --tolerances tight.toml"), 1) << out << err;
  EXPECT_THAT(out, HasSubstr("false alarm mla-whole"));
}

TEST_F(Cli, FaultsCannotPassWithoutTheSimulator) {
  const std::string built = shell_word(ULPGATE_BINARY_DIR);
  ASSERT_EQ(shell("mkdir -p lib/ulpgate && cp " + built + "/ulpgate . && ln -s " + built +
                  "/lib/ulpgate/* lib/ulpgate && rm -f lib/ulpgate/planted_gpu.so"),
            0);
  EXPECT_EQ(shell("./ulpgate faults --only zeroing-races-atomics,routed-scale-twice"), 3) << out << err;
  EXPECT_THAT(out, HasSubstr("public: 1 caught, 1 skipped"));
}

}  // namespace
}  // namespace ulpgate
