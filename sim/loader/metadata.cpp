#include <nlohmann/json.hpp>

#include "sim/loader/code_object.hpp"

namespace ulpgate::sim {
namespace {

using nlohmann::json;

constexpr uint32_t kMostArgumentBytes = 1 << 20;
constexpr int kMostDepth = 32;

// The library's reader recurses once for each level, and has no limit of its own.
class DepthCheck final : public json::json_sax_t {
 public:
  bool start_object(size_t /*count*/) override { return descend(); }
  bool start_array(size_t /*count*/) override { return descend(); }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(json::binary_t& /*value*/) override { return true; }
  bool key(std::string& /*value*/) override { return true; }
  bool parse_error(size_t /*at*/, const std::string& /*token*/, const json::exception& /*error*/) override {
    return false;
  }

 private:
  bool descend() {
    if (++depth_ > kMostDepth) throw BadCodeObject("its metadata is nested more than 32 deep");
    return true;
  }

  int depth_ = 0;
};

Kernel parse_kernel(const json& item) {
  const auto number = [&](const char* key, uint32_t otherwise = 0) { return item.value(key, otherwise); };
  Kernel kernel;
  kernel.name = item.at(".name").get<std::string>();
  kernel.symbol = item.at(".symbol").get<std::string>();
  kernel.argument_bytes = number(".kernarg_segment_size");
  kernel.most_work_items = number(".max_flat_workgroup_size", 1024);
  // .vgpr_count includes the AGPRs.
  kernel.agprs = number(".agpr_count");
  kernel.vgprs = number(".vgpr_count") - std::min(number(".vgpr_count"), kernel.agprs);
  kernel.sgprs = number(".sgpr_count");
  kernel.spills = number(".vgpr_spill_count") + number(".sgpr_spill_count");
  uint64_t end = kernel.argument_bytes;
  for (const json& entry : item.value(".args", json::array())) {
    const Argument argument{entry.at(".offset").get<uint32_t>(), entry.at(".size").get<uint32_t>(),
                            entry.at(".value_kind").get<std::string>()};
    end = std::max(end, uint64_t{argument.offset} + argument.size);
    kernel.arguments.push_back(argument);
  }
  if (end > kMostArgumentBytes) {
    throw BadCodeObject("kernel " + kernel.name + " states " + std::to_string(end) + " bytes of arguments");
  }
  kernel.argument_bytes = end;
  return kernel;
}

}  // namespace

std::vector<Kernel> parse_metadata(std::span<const uint8_t> note) try {
  DepthCheck check;
  json::sax_parse(note.data(), note.data() + note.size(), &check, json::input_format_t::msgpack, /*strict=*/false);
  const json metadata = json::from_msgpack(note.data(), note.data() + note.size(), /*strict=*/false);
  std::vector<Kernel> kernels;
  for (const json& item : metadata.at("amdhsa.kernels")) kernels.push_back(parse_kernel(item));
  return kernels;
} catch (const json::exception& error) {
  throw BadCodeObject(std::string("its metadata is damaged: ") + error.what());
}

}  // namespace ulpgate::sim
