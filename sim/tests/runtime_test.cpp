// The HIP runtime: bad code objects, bad calls, graphs, and whole programs under `ulpgate sim`.
#include <elf.h>

#include <fstream>

#include "cli/tests/cli_fixture.hpp"
#include "sim/tests/support.hpp"
#include "verify/cases/random.hpp"

namespace ulpgate::sim {
namespace {

using testing::AllOf;

class Runtime : public Simulator {
 protected:
  static std::string object(const std::string& name) { return read_text(kTestFolder + name + ".co", 1 << 24); }

  // The finding that loading these bytes gives, or "" if they load.
  static std::string refusal(const std::string& bytes) {
    const std::string path = testing::TempDir() + "ulpgate-object-" + std::to_string(getpid());
    std::ofstream(path, std::ios::binary) << bytes;
    hipModule_t module = nullptr;
    const hipError_t error = hipModuleLoad(&module, path.c_str());
    std::filesystem::remove(path);
    if (error == hipSuccess) return ok(hipModuleUnload(module)), "";
    EXPECT_EQ(error, hipErrorInvalidImage);
    return findings().at(0);
  }

  static hipFunction_t planted(const char* name) { return load(kTestFolder + "sim_planted.co", name); }
};

TEST_F(Runtime, RunsBundlesAndPreloadedArguments) {
  for (const char* name : {"sim_bundled", "sim_compressed"}) {
    hipModule_t module = nullptr;
    hipFunction_t function = nullptr;
    ok(hipModuleLoadData(&module, object(name).data()));
    EXPECT_EQ(hipModuleGetFunction(&function, module, "absent"), hipErrorNotFound);
    ok(hipModuleGetFunction(&function, module, "looks_up"));
    uint32_t* out = allocate(3);
    ok(run(function, 3, 1, out, 100));
    EXPECT_THAT(download(out, 3), ElementsAre(111, 122, 111));
    ok(hipModuleUnload(module));
    EXPECT_EQ(queue(function, 1, 1, nullptr, out, 0), hipErrorInvalidHandle);
  }
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(Runtime, NamesWhatIsWrongWithACodeObject) {
  EXPECT_THAT(refusal(object("sim_gfx942")), HasSubstr("the bundle has no code for gfx950, only for gfx942"));
  const std::string foreign = object("sim_gfx942");
  EXPECT_THAT(refusal(foreign.substr(foreign.find("\177ELF"))),
              AllOf(testing::StartsWith("bad-code-object: cannot load /"), HasSubstr("it is for gfx942")));
  EXPECT_THAT(refusal(read_text(kTestFolder + "../lib/ulpgate/simulator_redirect.so", 1 << 24)),
              HasSubstr("not one for an AMD GPU"));
  EXPECT_THAT(refusal(""), HasSubstr("neither an ELF file nor an offload bundle"));
  for (const char* name : {"sim_planted", "sim_bundled", "sim_compressed"}) {
    const std::string whole = object(name);
    for (size_t size = 24; size < whole.size(); size += 1 + size / 8) {
      EXPECT_THAT(refusal(whole.substr(0, size)), HasSubstr("truncated")) << name << " " << size;
    }
    EXPECT_THAT(refusal(whole.substr(0, whole.size() - 1)), HasSubstr("truncated"));
  }
  hipModule_t module = nullptr;
  EXPECT_EQ(hipModuleLoad(&module, "/no/such/file"), hipErrorFileNotFound);
}

TEST_F(Runtime, SurvivesDamagedCodeObjects) {
  const std::string bundle = object("sim_bundled"), whole = bundle.substr(bundle.find("\177ELF"));
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::string damaged = whole;
    for (int i = 0; i < 8; ++i) {
      const int64_t at = random.between(0, std::ssize(whole) - 1);
      damaged[at] = static_cast<char>(random.bits());
    }
    refused += refusal(damaged).empty() ? 0 : 1;
  }
  EXPECT_THAT(refused, AllOf(testing::Gt(100), testing::Lt(500)));
}

TEST_F(Runtime, ASmallFileCannotCostMuch) {
  std::string packed = object("sim_compressed");
  packed[packed[4] == 2 ? 15 : 19] = 0x38;  // the top byte of the unpacked size, by the bundle's version
  EXPECT_THAT(refusal(packed), HasSubstr("bytes unpack to"));

  // The file, with these sections in place of its own.
  const std::string elf = object("sim_planted");
  const auto with_notes = [&](const std::string& body, uint32_t type, uint16_t count) {
    const Elf64_Nhdr note{0, static_cast<uint32_t>(body.size()), type};
    const Elf64_Shdr section{0, SHT_NOTE, 0, 0, elf.size(), sizeof note + body.size(), 0, 0, 0, 0};
    std::string file = elf + std::string(reinterpret_cast<const char*>(&note), sizeof note) + body;
    auto& header = *reinterpret_cast<Elf64_Ehdr*>(file.data());
    header.e_shoff = file.size();
    header.e_shnum = count;
    for (int i = 0; i < count; ++i) file.append(reinterpret_cast<const char*>(&section), sizeof section);
    return file;
  };
  const std::string arrays_in_arrays(1 << 20, '\x91');
  EXPECT_THAT(refusal(with_notes(arrays_in_arrays, /*type=*/32, 1)), HasSubstr("nested more than 32 deep"));
  EXPECT_THAT(refusal(with_notes(arrays_in_arrays, 0, 1000)), HasSubstr("overlap too often"));
}

TEST_F(Runtime, RefusesBadCalls) {
  uint32_t* device = allocate(4);
  std::array<uint32_t, 5> host{};
  void* huge = nullptr;
  EXPECT_EQ(hipMemcpy(device, host.data(), 17, hipMemcpyHostToDevice), hipErrorInvalidValue);
  EXPECT_EQ(hipMemcpy(host.data(), host.data() + 1, 4, hipMemcpyDeviceToHost), hipErrorInvalidValue);
  EXPECT_EQ(hipMemset(device + 1, 0, 16), hipErrorInvalidValue);
  hipPointerAttribute_t attributes{};
  EXPECT_EQ(hipPointerGetAttributes(&attributes, host.data()), hipErrorInvalidValue);
  ok(hipPointerGetAttributes(&attributes, device + 1));
  EXPECT_EQ(attributes.devicePointer, device + 1);
  EXPECT_EQ(hipFree(device + 1), hipErrorInvalidValue);
  EXPECT_EQ(hipMalloc(&huge, SIZE_MAX), hipErrorOutOfMemory);
  EXPECT_EQ(hipSetDevice(1), hipErrorInvalidDevice);
  EXPECT_EQ(queue(planted("stores_past_end"), 0, 64, nullptr, device), hipErrorInvalidConfiguration);
  EXPECT_EQ(queue(planted("stores_past_end"), 1, 1025, nullptr, device), hipErrorInvalidConfiguration);
  EXPECT_EQ(hipGetLastError(), hipErrorInvalidConfiguration);
  EXPECT_EQ(hipGetLastError(), hipSuccess);
  EXPECT_THAT(findings(), IsEmpty());

  EXPECT_EQ(hipIpcCloseMemHandle(device), hipErrorNotSupported);
  EXPECT_THAT(findings(), ElementsAre("unsupported: the simulator's runtime has no hipIpcCloseMemHandle"));
}

TEST_F(Runtime, GraphsRunWhenLaunchedAndFollowForks) {
  hipFunction_t meets = planted("meets");
  uint32_t *counter = zeros(1), *copy = zeros(1);
  hipStream_t stream = nullptr, side = nullptr;
  hipEvent_t event = nullptr;
  hipGraph_t graph = nullptr;
  hipGraphExec_t instance = nullptr;
  ok(hipStreamCreate(&stream));
  ok(hipStreamCreate(&side));
  ok(hipEventCreate(&event));
  ok(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  ok(queue(meets, 3, 64, stream, counter, 0));
  ok(hipEventRecord(event, stream));
  ok(hipStreamWaitEvent(side, event, 0));
  ok(hipMemcpyAsync(copy, counter, 4, hipMemcpyDeviceToDevice, side));
  ok(hipEventRecord(event, side));
  ok(hipStreamWaitEvent(stream, event, 0));
  ok(hipStreamEndCapture(stream, &graph));
  ok(hipGraphInstantiate(&instance, graph, nullptr, nullptr, 0));
  ok(hipGraphDestroy(graph));
  EXPECT_THAT(download(counter, 1), ElementsAre(0));
  for (int i = 0; i < 2; ++i) ok(hipGraphLaunch(instance, stream));
  EXPECT_THAT(download(copy, 1), ElementsAre(6));

  void* memory = nullptr;
  ok(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  EXPECT_EQ(hipMalloc(&memory, 4), hipErrorStreamCaptureUnsupported);
  EXPECT_EQ(queue(meets, 1, 64, nullptr, counter, 0), hipErrorStreamCaptureImplicit);
  EXPECT_EQ(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);
  ok(hipStreamDestroy(stream));
  EXPECT_EQ(hipStreamSynchronize(stream), hipErrorInvalidHandle);
}

class SimCommand : public Cli {
 protected:
  static std::string program(const std::string& name) { return " " + shell_word(kTestFolder + name); }
};

TEST_F(SimCommand, RunsAProgramHoweverItWasLinked) {
  const std::string library = program("sim_program.so");
  for (const std::string& command :
       {program("sim_program"), program("sim_program_with_rpath"), " env LD_BIND_NOW=1" + program("sim_program"),
        program("sim_opener") + library, program("sim_opener") + " libamdhip64.so" + library,
        program("sim_opener") + " " + shell_word(ULPGATE_HIP_LIBRARY) + library}) {
    EXPECT_EQ(ulpgate("sim --seed 7 --threads 2 --accumulation harsh --" + command), 0) << command << err;
    EXPECT_EQ(out, "2160 of 2160 right, sum 44, 0 errors\n") << command;
    EXPECT_THAT(err, HasSubstr("launches 1, errors 0, warnings 0"));
  }
}

TEST_F(SimCommand, AFindingMakesItFailThoughTheProgramDoesNot) {
  EXPECT_EQ(ulpgate("sim --" + program("sim_program") + " --fault"), 1);
  EXPECT_THAT(err, AllOf(HasSubstr("error: out-of-bounds: a store of 4 bytes at offset 8640"),
                         HasSubstr("workgroup (1, 2, 3), wave 1, lane 25"), HasSubstr("program.hip:")));
  EXPECT_EQ(ulpgate("sim --max-steps 10 --" + program("sim_program")), 1);
  EXPECT_THAT(err, HasSubstr("endless-loop"));
}

TEST_F(SimCommand, OnlyAKnownFindingSparesTheStatus) {
  const auto run_knowing = [&](const std::string& keys) {
    write_text(folder / "known.toml", "version = 1\n[[known]]\nreason = 'being mended'\n" + keys);
    return ulpgate("sim --known known.toml --" + program("sim_program") + " --fault");
  };
  EXPECT_EQ(run_knowing("kind = 'out-of-bounds'\nkernel = '*(*)'\ntext = 'program.hip:'"), 0) << err;
  EXPECT_THAT(err,
              AllOf(HasSubstr("1 known at known.toml:2: being mended"), HasSubstr("errors 0, warnings 0, known 1")));
  for (const char* other :
       {"kind = 'lds-race'", "text = 'a load of'", "kind = 'out-of-bounds'\nkernel = 'other*'", "where = 'm >= 0'"}) {
    EXPECT_EQ(run_knowing(other), 1) << other;
    EXPECT_THAT(err, HasSubstr("no error matches known.toml:2"));
  }
  EXPECT_EQ(run_knowing("kind = 'unheard-of'"), 2);
  EXPECT_EQ(out, "");  // the program did not start
}

TEST_F(SimCommand, PassesOnStatusesAndRefusesBadUsage) {
  EXPECT_EQ(ulpgate("sim -- sh -c 'echo \"$1\"; exit 7' sh --help"), 7);
  EXPECT_EQ(out, "--help\n");
  EXPECT_EQ(ulpgate("sim -- ./absent"), 2);
  EXPECT_THAT(err, HasSubstr("cannot run"));
  for (const char* usage : {"sim", "sim --", "sim true", "sim --accumulation soft -- true"})
    EXPECT_EQ(ulpgate(usage), 2) << usage;
}

TEST_F(SimCommand, FunctionsAgreeOnTheHostAndOnGfx950) {
  EXPECT_EQ(ulpgate("sim --" + program("sim_differential")), 0) << out << err;
  EXPECT_THAT(out, testing::MatchesRegex("[0-9]{7} results compared, 0 wrong\n"));
}

}  // namespace
}  // namespace ulpgate::sim
