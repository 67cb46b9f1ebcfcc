// What `ulpgate faults` does not show of docs/trust.md.
#include <bit>

#include "bench/measure.hpp"
#include "cli/tests/cli_fixture.hpp"
#include "verify/io/safetensors.hpp"

namespace ulpgate {
namespace {

using Trust = Cli;

TEST_F(Trust, AFileWhoseAnswerSharesTheBugClearsNoKernel) {
  ASSERT_EQ(ulpgate("reference 'gemm m=2 n=16 k=64' -o case.safetensors"), 0) << err;
  TensorFile file = read_tensor_file(path("case.safetensors"));
  for (uint8_t& pair : file.tensors.at("b_shuffled").bytes()) pair = std::rotl(pair, 4);
  write_tensor_file(path("case.safetensors"), file);
  const std::string cheat = ULPGATE_BINARY_DIR "/lib/ulpgate/host_cheats.so:reference-shares-the-bug";
  EXPECT_EQ(ulpgate("verify case.safetensors --kernel " + shell_word(cheat)), 1) << out << err;
  EXPECT_EQ(ulpgate("verify case.safetensors --device host --op gemm"), 0) << out << err;
  EXPECT_EQ(ulpgate("reference --check case.safetensors"), 1) << out << err;
}

TEST(HardwareBound, FailsWhatTheFloorOrThePeakRulesOut) {
  const auto fails = [](const char* line, double us, double floor_us) {
    const Timing timing{.median_us = us, .floor_us = floor_us, .bytes = 100e6, .sharpness = {.exact = 1}};
    return require_possible({.description = "", .peak_bytes_per_second = 5e12}, parse_case_line(line), timing)
        .has_value();
  };
  EXPECT_FALSE(fails("gemm", 30, 34));
  EXPECT_TRUE(fails("gemm", 15, 34));
  EXPECT_TRUE(fails("gemm", 0.03, 0.034));  // the floor's clock was patched too
  EXPECT_FALSE(fails("gemm values=zeros", 15, 34));
}

}  // namespace
}  // namespace ulpgate
