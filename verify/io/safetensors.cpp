#include "verify/io/safetensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>
#include <set>

#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/io/files.hpp"
#include "verify/io/memory.hpp"

namespace ulpgate {
namespace {

static_assert(std::endian::native == std::endian::little);

using nlohmann::json;

constexpr uint64_t kMostHeaderBytes = 1 << 20;
constexpr int kMostDepth = 3;  // the header, an entry, its shape
constexpr size_t kMostRank = 8;
constexpr uint64_t kMostLength = uint64_t{1} << 48;
constexpr std::string_view kMetadataKey = "__metadata__";

struct Entry {
  std::string name;
  Format format = Format::kBytes;
  Shape shape{};
  uint64_t begin = 0;
  uint64_t end = 0;
};

json parse_header(const std::string& text) {
  std::vector<std::set<std::string>> keys(kMostDepth + 2);
  const auto inspect = [&](int depth, json::parse_event_t event, const json& parsed) {
    if (depth > kMostDepth) throw InputError("the header is nested too deeply");
    if (event == json::parse_event_t::object_start) keys[depth + 1].clear();
    if (event == json::parse_event_t::key && !keys[depth].insert(parsed.get<std::string>()).second) {
      throw InputError("the header has the key " + quote(parsed.get<std::string>()) + " twice");
    }
    return true;
  };
  try {
    json header = json::parse(text, inspect);
    if (!header.is_object()) throw InputError("the header is not a JSON object");
    return header;
  } catch (const json::parse_error& error) {
    throw InputError(fmt::format("the header is not valid JSON, at byte {} of the file", error.byte + 7));
  } catch (const json::out_of_range&) {
    throw InputError("the header holds a number that is out of range");
  }
}

Format format_of_dtype(const json& dtype) {
  const std::string name = dtype.is_string() ? dtype.get<std::string>() : dtype.dump();
  if (name.starts_with("F8_")) return Format::kBytes;
  for (const Format format : {Format::kBytes, Format::kI32, Format::kBf16, Format::kF32}) {
    if (info(format).dtype == name) return format;
  }
  throw InputError("the dtype " + quote(name) + " is not one of U8, I32, BF16, F32 and F8_*");
}

Shape lengths(const json& entry, const char* key) {
  const json list = entry.value(key, json());
  const auto is_length = [](const json& item) { return item.is_number_unsigned() && item <= kMostLength; };
  if (!list.is_array() || list.size() > kMostRank || !std::all_of(list.begin(), list.end(), is_length)) {
    throw InputError(fmt::format("'{}' must list at most {} whole numbers from 0 to 2^48", key, kMostRank));
  }
  return list.get<Shape>();
}

Entry parse_entry(const std::string& name, const json& fields, uint64_t data_bytes) {
  if (!fields.is_object()) throw InputError("its entry is not a JSON object");
  const Shape offsets = lengths(fields, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) throw InputError("'data_offsets' must be [begin, end]");
  Entry entry{name, format_of_dtype(fields.value("dtype", json())), lengths(fields, "shape"),
              static_cast<uint64_t>(offsets[0]), static_cast<uint64_t>(offsets[1])};
  if (entry.end > data_bytes) {
    throw InputError(fmt::format("it ends at byte {} of the data, but the file holds only {}; is it cut short?",
                                 entry.end, data_bytes));
  }
  const double bytes = item_count(entry.shape) * info(entry.format).item_bytes;
  if (bytes != static_cast<double>(entry.end - entry.begin)) {
    throw InputError(fmt::format("its shape {} takes {:.0f} bytes, but its offsets span {}", to_string(entry.shape),
                                 bytes, entry.end - entry.begin));
  }
  return entry;
}

Metadata parse_metadata(const json& fields) {
  if (!fields.is_object()) throw InputError("__metadata__ is not a JSON object");
  Metadata metadata;
  for (const auto& [key, value] : fields.items()) {
    if (!value.is_string()) throw InputError("the metadata value of " + quote(key) + " is not a string");
    metadata[key] = value.get<std::string>();
  }
  return metadata;
}

void require_disjoint(std::vector<Entry>& entries) {
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  for (size_t i = 1; i < entries.size(); ++i) {
    if (entries[i].begin < entries[i - 1].end) {
      throw InputError("the tensors " + quote(entries[i - 1].name) + " and " + quote(entries[i].name) + " overlap");
    }
  }
}

void read_bytes(std::istream& in, void* to, size_t count) {
  if (!in.read(static_cast<char*>(to), static_cast<std::streamsize>(count))) throw InputError("cannot read it all");
}

TensorFile read_contents(std::istream& in) {
  const std::streamoff file_bytes = in.seekg(0, std::ios::end).tellg();
  if (file_bytes < 0) throw InputError("not a regular file");
  uint64_t header_bytes = 0;
  if (file_bytes < 8) throw InputError(fmt::format("not a safetensors file: it has only {} bytes", file_bytes));
  read_bytes(in.seekg(0), &header_bytes, sizeof header_bytes);
  const uint64_t rest = static_cast<uint64_t>(file_bytes) - sizeof header_bytes;
  if (header_bytes > std::min(rest, kMostHeaderBytes)) {
    throw InputError(fmt::format("not a safetensors file, or cut short: bytes 0 to 7 give a header of {} bytes, but {}",
                                 header_bytes,
                                 header_bytes > rest ? fmt::format("only {} follow", rest) : "the limit is 1 MiB"));
  }
  std::string text(header_bytes, '\0');
  read_bytes(in, text.data(), text.size());

  TensorFile file;
  std::vector<Entry> entries;
  const json header = parse_header(text);
  for (const auto& item : header.items()) {
    if (item.key() == kMetadataKey) {
      file.metadata = parse_metadata(item.value());
    } else {
      entries.push_back(at_place("tensor " + quote(item.key()),
                                 [&] { return parse_entry(item.key(), item.value(), rest - header_bytes); }));
    }
  }
  require_disjoint(entries);
  require_memory("the file", entries.empty() ? 0 : static_cast<double>(entries.back().end));
  for (const Entry& entry : entries) {
    Tensor& tensor = file.tensors[entry.name] = Tensor(entry.format, entry.shape);
    in.seekg(static_cast<std::streamoff>(sizeof header_bytes + header_bytes + entry.begin));
    read_bytes(in, tensor.bytes().data(), tensor.bytes().size());
  }
  return file;
}

}  // namespace

TensorFile read_tensor_file(const std::filesystem::path& path) {
  std::ifstream in = open_for_reading(path);
  return at_place(printable(path.string()), [&] { return read_contents(in); });
}

void write_tensor_file(const std::filesystem::path& path, const TensorFile& file) {
  // Wide items first, so that each tensor is aligned for readers that map the file.
  std::vector<const Tensors::value_type*> order;
  for (const auto& named : file.tensors) order.push_back(&named);
  std::ranges::stable_sort(order, {}, [](const auto* named) { return -info(named->second.format()).item_bytes; });

  json header = json::object();
  if (!file.metadata.empty()) header[kMetadataKey] = file.metadata;
  uint64_t offset = 0;
  for (const auto* named : order) {
    const Tensor& tensor = named->second;
    header[named->first] = {{"dtype", info(tensor.format()).dtype},
                            {"shape", tensor.shape()},
                            {"data_offsets", {offset, offset + tensor.bytes().size()}}};
    offset += tensor.bytes().size();
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');

  write_file(path, [&](std::ostream& out) {
    const auto put = [&](const void* data, size_t count) {
      out.write(static_cast<const char*>(data), static_cast<std::streamsize>(count));
    };
    const uint64_t header_bytes = text.size();
    put(&header_bytes, sizeof header_bytes);
    out << text;
    for (const auto* named : order) put(named->second.bytes().data(), named->second.bytes().size());
  });
}

}  // namespace ulpgate
