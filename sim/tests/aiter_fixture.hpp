// Launching AITER's code objects as its own host code does, and judging what they write.
#pragma once

#include <map>
#include <sstream>

#include "reference/formats/layout.hpp"
#include "sim/tests/support.hpp"
#include "verify/cases/case.hpp"
#include "verify/io/files.hpp"
#include "verify/judge/judge.hpp"
#include "verify/judge/tolerances.hpp"
#include "verify/trial.hpp"

namespace ulpgate::sim {

using formats::ceil_div;
using formats::LayoutKind;
using Row = std::map<std::string, std::string>;

// Every argument has a slot of 16 bytes.
struct Slot {
  uint64_t bits = 0, padding = 0;

  Slot() = default;
  Slot(const void* pointer) : bits(reinterpret_cast<uint64_t>(pointer)) {}
  Slot(std::integral auto number) : bits(number) {}
  Slot(float number) : bits(std::bit_cast<uint32_t>(number)) {}
};

struct Problem {
  Case subject;
  ValueSet values;

  Problem(const std::string& line, const std::string& profile) : Problem(parse_case_line(line), profile) {}
  Problem(Case given, const std::string& profile)
      : subject(std::move(given)),
        values(own_values(subject, Tolerances::built_in().profile(profile, subject.contract().name), true)) {}
  int64_t size(const char* name) const { return subject.params.integer(name); }
  const Tensor& input(const std::string& name) const { return values.inputs->at(name); }
};

class AiterObjects : public Simulator {
 protected:
  void SetUp() override {
    const char* checkout = std::getenv("ULPGATE_AITER");
    if (checkout == nullptr) GTEST_SKIP() << "set ULPGATE_AITER to the path of an AITER checkout";
    folder_ = std::string(checkout) + "/hsa/gfx950/";
    configure({.seed = 0, .max_steps = 0, .threads = 0, .harsh_sums = 0, .warn_on_lds = 1});
  }

  // The rows of one of AITER's lists of kernels, with the object's path added.
  std::vector<Row> table(const std::string& folder, const std::string& name) const {
    std::istringstream text(read_text(folder_ + folder + "/" + name, 1 << 20));
    std::string header;
    text >> header;
    std::vector<Row> rows;
    for (std::string line; text >> line;) {
      std::istringstream keys(header), values(line);
      Row& row = rows.emplace_back();
      for (std::string key; std::getline(keys, key, ',');) std::getline(values, row[key], ',');
      row["path"] = folder_ + folder + "/" + row["co_name"];
    }
    return rows;
  }

  Row find(const std::string& folder, const std::string& name, const std::string& object) const {
    for (const Row& row : table(folder, name)) {
      if (row.at("co_name") == object + ".co") return row;
    }
    throw std::runtime_error("AITER lists no " + object);
  }

  const uint8_t* device(const Problem& problem, const std::string& name) { return upload(problem.input(name).bytes()); }

  const uint8_t* weights(const Tensor& plain) { return shuffled(LayoutKind::kWeight16x16, plain); }
  const uint8_t* scales(const Tensor& plain) { return shuffled(LayoutKind::kScaleE8m0, plain); }

  static void launch(const Row& row, dim3 grid, std::vector<Slot> slots) {
    size_t bytes = slots.size() * sizeof(Slot);
    std::array<void*, 5> extra{HIP_LAUNCH_PARAM_BUFFER_POINTER, slots.data(), HIP_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                               HIP_LAUNCH_PARAM_END};
    ok(hipModuleLaunchKernel(load(row.at("path"), row.at("knl_name")), grid.x, grid.y, grid.z, 256, 1, 1, 0, nullptr,
                             nullptr, extra.data()));
    ok(hipDeviceSynchronize());
  }

  static Tensor fetch(const void* from, Format format, const Shape& shape) {
    Tensor tensor(format, shape);
    ok(hipMemcpy(tensor.bytes().data(), from, tensor.bytes().size(), hipMemcpyDeviceToHost));
    return tensor;
  }

  static Sharpness judge(const Row& row, const Problem& problem, const Tensors& got) {
    const Judgement judgement = judge_outputs(problem.values.expected, got);
    EXPECT_FALSE(judgement.failure) << row.at("co_name") << ": " << judgement.failure->summary << "\n"
                                    << judgement.failure->detail;
    EXPECT_EQ(judgement.sharpness.unchecked, 0);
    const std::vector<std::string> found = findings();
    EXPECT_THAT(found, testing::Each(testing::StartsWith("warning: "))) << row.at("co_name");
    std::printf("%s: %s; %zu warnings\n", row.at("co_name").c_str(), judgement.sharpness.describe().c_str(),
                found.size());
    return judgement.sharpness;
  }

 private:
  const uint8_t* shuffled(LayoutKind kind, const Tensor& plain) {
    const formats::Layout layout{kind, plain.rows(), plain.columns()};
    std::vector<uint8_t> bytes(layout.shuffled_bytes());
    shuffle(layout, plain.bytes(), bytes);
    return upload(bytes);
  }

  std::string folder_;
};

}  // namespace ulpgate::sim
