// The counted work of the gfx950 MLA kernel, which stands in for its times.
#include "cli/tests/cli_fixture.hpp"

namespace ulpgate {
namespace {

using SimMla = Cli;

TEST_F(SimMla, ReadsTheCacheOnceWithNoSpillOrConflict) {
  std::string cases;
  for (const char* dtype : {"bf16", "e4m3fn", "mxfp4"}) {
    for (const char* shape : {"kv_len=8192", "heads=32 kv_len=256", "heads=64 kv_len=256"}) {
      cases += " " + shell_word(std::string("mla batch=1 kv_dtype=") + dtype + " " + shape);
    }
  }
  ASSERT_EQ(ulpgate("bench --device sim --kernel gfx950_mla --cases 100 --json r.json" + cases), 0) << out << err;
  const nlohmann::json rows = report()["benchmarks"];
  ASSERT_EQ(rows.size(), 9);
  for (const nlohmann::json& row : rows) {
    const auto cache = [&](const std::string& counter) {
      return row.at(counter + ".kv").get<double>() + row.value(counter + ".kv_scale", 0.0);
    };
    EXPECT_LE(cache("bytes"), 1.05 * cache("least_bytes")) << row;
    for (const char* counter : {"spills", "scratch_bytes", "lds_conflict_cycles"}) EXPECT_EQ(row[counter], 0) << row;
  }
}

}  // namespace
}  // namespace ulpgate
