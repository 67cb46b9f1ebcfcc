#include "reference/operators/operators.hpp"
#include "reference/text.hpp"
#include "verify/workloads/mla/conventions.hpp"
#include "verify/workloads/mla/families.hpp"
#include "verify/workloads/mla/fill.hpp"
#include "verify/workloads/workloads.hpp"

namespace ulpgate {
namespace {

void fill_mla(Tensors& inputs, const Params& params, const std::string& family, uint64_t seed) {
  (params.is("mode", "merge") ? mla::fill_partials : mla::fill_cache)(inputs, params, family, seed);
}

// Each line for each pair of dtypes.
std::vector<std::string> in_every_dtype(const std::vector<std::string>& lines) {
  std::vector<std::string> all;
  all.reserve(2 * lines.size());
  for (const std::string& line : lines) {
    all.push_back(line + " kv_dtype={bf16,e4m3fn,mxfp4}");
    all.push_back(line + " kv_dtype=e4m3fn q_dtype=e4m3fn");
  }
  return all;
}

std::vector<std::string> mla_edges() {
  std::vector<std::string> lines = in_every_dtype({
      "batch={0,2} kv_len={0,1,33} lse=1",
      "batch=2 kv_len=70 page_size={1,16} order=shuffled kv_gap=7456541",
      "batch=1 kv_len={1024,8192} values={normal,census,offset,ramp}",
      "batch=1 kv_len=1000 values=flat",
      "batch=2 kv_len=75 lengths=ragged lse=1 values=sunken",
      "batch=2 kv_len=200 values={outliers,dominant,positive,scaled,nonfinite}",
      "batch=5 kv_len=130 page_size={1,2,3,8,16,64} lengths=skewed order=shuffled values=census",
      "batch=3 kv_len=150 page_size=16 lengths=ragged order=shared lse=1 sm_scale=0.1352337788608801",
      "batch=2 heads={1,17,32,64,128} kv_len=70",
      "batch=3 heads=4 q_len={3,8} kv_len={5,67} causal={0,1} queries=ragged lengths=ragged lse=1 values=census",
      "batch=2 q_len=4 kv_len=258 page_size=2 values=census config=all",
      "batch=7 kv_len=400 page_size=8 lengths=skewed order=shuffled lse=1 values=offset config=all",
      "batch=2 heads=67 kv_len=420 page_size=4 lengths=ragged order=shuffled lse=1 values=census config=all",
      "batch=3 heads=9 kv_len=1000 page_size=16 lengths=ragged lse=1 values=ramp config=all",
  });
  lines.insert(
      lines.end(),
      {"batch=1 kv_len=40 kv_dtype=mxfp4 kv_gap=14913081", "batch=1100 heads=1 kv_len=2 lengths=ragged kv_dtype=mxfp4",
       "batch=1 heads=1 kv_len=33000 page_size=64 values=ramp",
       "batch=290 heads=1 kv_len=40 lengths=skewed order=shuffled values=census",
       "mode=split batch=3 heads=4 q_len={1,3} kv_len=90 page_size={1,8} lengths=ragged lse=1",
       "mode=merge batch={0,3} heads={1,16} q_len={1,3} splits={1,5} lse=1",
       "mode=merge batch=2 heads=3 splits={4,33,140} lse={0,1} values={census,offset,dominant,ramp}"});
  // Two groups of 64 rows may share the unpacking of each tile.
  lines.emplace_back(
      "batch=9 heads=128 q_len=2 kv_len=140 queries=ragged lengths=skewed kv_dtype=mxfp4 values=census config=all");
  lines.emplace_back("batch=1 heads=65 kv_len=1100 kv_dtype=mxfp4 values=scaled config=all");
  // The first, the second and the last sequence is empty.
  lines.emplace_back("batch=3 heads=2 kv_len=20 page_size=16 lengths=skewed seed={23,5,8}");
  lines.emplace_back("batch=1 heads=1 kv_len=3 others=160");
  return lines;
}

}  // namespace

const Workload& mla_workload() {
  static const Workload workload{
      .contract = mla_contract(),
      .families = names_of(mla::row_families()),
      .fill = fill_mla,
      .suites = {{"contest", {"kv_dtype={bf16,e4m3fn,mxfp4} batch={4,32,64,256} kv_len={1024,8192}"}},
                 {"contest_tests",
                  {"q_dtype=e4m3fn kv_dtype=e4m3fn batch={4,32} kv_len=1024",
                   "q_dtype=e4m3fn kv_dtype=e4m3fn batch={64,256} kv_len=8192"}},
                 {"edges", mla_edges()},
                 {"large", {"batch=64 kv_len=60000 page_size=64 lengths=skewed order=shuffled"}},
                 {"serving",
                  {"kv_dtype={bf16,e4m3fn,mxfp4} heads={16,128} batch=64 kv_len=8192 page_size=64 lengths=ragged "
                   "order=shuffled"}},
                 {"models", {"batch=2 heads={16,32,64,128} kv_len=2048 page_size={1,64}"}}},
      .conventions = mla::conventions,
      .terms = mla::tokens_or_splits,
      .fill_tables = mla::fill_tables,
      .fuzz_budget = 2,
  };
  return workload;
}

}  // namespace ulpgate
