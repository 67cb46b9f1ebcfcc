// The simulator against binaries that others ship for the hardware: AITER's hand-written kernels, judged by the CPU
// models. ULPGATE_AITER names a checkout of github.com/ROCm/aiter.
#include <cmath>
#include <numeric>

#include "sim/tests/aiter_fixture.hpp"

namespace ulpgate::sim {
namespace {

class Aiter : public AiterObjects {
 protected:
  void check_gemm(const Row& row, const Problem& problem);
  void check_mla(const std::string& object);
  void check_moe(const std::string& object);
};

void Aiter::check_gemm(const Row& row, const Problem& problem) {
  const int64_t m = problem.size("m"), n = problem.size("n"), k = problem.size("k");
  const int64_t scale_columns = formats::round_up(k / 32, 8);
  // The one kernel for plain weights stores whole tiles of 256 rows, whatever m is.
  const bool is_shuffled = row.at("bpreshuffle") == "1";
  auto* c = allocate<uint16_t>((is_shuffled ? m : formats::round_up(m, 256)) * n);
  const uint8_t* b = is_shuffled ? weights(problem.input("b_q")) : device(problem, "b_q");
  launch(row, dim3(ceil_div(n, std::stoi(row.at("tile_N"))), ceil_div(m, std::stoi(row.at("tile_M")))),
         {c,
          {},
          device(problem, "a_q"),
          b,
          1.0F,
          0.0F,
          {},
          {},
          n,
          1,
          k,
          1,
          k,
          1,
          m,
          n,
          k,
          scales(problem.input("a_scale")),
          scales(problem.input("b_scale")),
          scale_columns,
          1,
          scale_columns,
          1,
          0});
  EXPECT_EQ(judge(row, problem, {{"c", fetch(c, Format::kBf16, {m, n})}}).exact, m * n);
}

TEST_F(Aiter, EveryF4GemmIsExact) {
  const std::vector<Row> rows = table("f4gemm", "f4gemm_bf16_per1x32Fp4.csv");
  EXPECT_EQ(rows.size(), 35);
  for (const Row& row : rows) {
    const int m = std::stoi(row.at("tile_M")) + 13, n = 2 * std::stoi(row.at("tile_N"));
    check_gemm(row,
               {"gemm variant=a4w4 values=codes k=1280 m=" + std::to_string(m) + " n=" + std::to_string(n), "f32"});
  }
}

TEST_F(Aiter, CountsWorkOnTheContestsShapes) {
  const Row row = find("f4gemm", "f4gemm_bf16_per1x32Fp4.csv", "f4gemm_bf16_per1x32Fp4_BpreShuffle_32x128");
  for (const char* shape : {"m=4 n=2880 k=512", "m=16 n=2112 k=7168", "m=32 n=4096 k=512", "m=32 n=2880 k=512",
                            "m=64 n=7168 k=2048", "m=256 n=3072 k=1536"}) {
    check_gemm(row, {std::string("gemm variant=a4w4 ") + shape, "f32"});
    const ulpgate_sim_launch work = last_launch();
    std::printf(
        "%s: %lu workgroups, %lu instructions (%lu matrix), %lu bytes loaded, %lu stored, %lu conflict cycles\n", shape,
        work.workgroups, work.instructions, work.matrix_instructions, work.loaded_bytes, work.stored_bytes,
        work.lds_conflict_cycles);
  }
}

TEST_F(Aiter, EveryTopkSoftmaxIsWithinItsBound) {
  for (const Row& row : table("topksoftmax", "topksoftmax.csv")) {
    for (const int renormalize : {0, 1}) {
      Case subject = parse_case_line("route tokens=37 experts=" + row.at("num_experts") + " topk=" + row.at("topk") +
                                     " renormalize=" + std::to_string(renormalize));
      // Logits that bf16 holds serve both kinds of kernel.
      Tensors inputs = subject.generate(1);
      Tensor& logits = inputs.at("logits");
      Tensor narrow(Format::kBf16, logits.shape());
      for (int64_t i = 0; i < logits.size(); ++i) {
        narrow.set_value(i, logits.value(i));
        logits.set_value(i, narrow.value(i));
      }
      subject.stored_inputs = std::make_shared<const Tensors>(inputs);
      const Problem problem(subject, "route_f32");

      const int64_t tokens = problem.size("tokens"), topk = problem.size("topk");
      const uint32_t *ids = allocate(tokens * topk), *weights = allocate(tokens * topk);
      launch(row, dim3(ceil_div(tokens, std::stoi(row.at("subm")))),
             {ids, weights, upload((row.at("dtype") == "fp32" ? logits : narrow).bytes()), tokens,
              problem.size("experts"), topk, renormalize, 4 * topk});
      judge(row, problem,
            {{"topk_ids", fetch(ids, Format::kI32, {tokens, topk})},
             {"topk_weights", fetch(weights, Format::kF32, {tokens, topk})}});
    }
  }
}

// The splits' outputs [batch, splits, heads, 512], weighted by their log-sum-exps [batch, splits, heads].
Tensors merge_splits(const Tensor& outputs, const Tensor& lses) {
  const int64_t batch = outputs.shape()[0], splits = outputs.shape()[1], heads = outputs.shape()[2];
  Tensor out(Format::kBf16, {batch, heads, 512}), lse(Format::kF32, {batch, heads});
  for (int64_t row = 0; row < batch * heads; ++row) {
    const auto part = [&](int64_t split) { return (row / heads * splits + split) * heads + row % heads; };
    const auto weight = [&](int64_t split) { return std::exp(double{lses.value(part(split))}); };
    double total = 0;
    for (int64_t split = 0; split < splits; ++split) total += weight(split);
    lse.set_value(row, std::log(total));
    for (int64_t i = 0; i < 512; ++i) {
      double sum = 0;
      for (int64_t split = 0; split < splits; ++split) sum += weight(split) * outputs.value(part(split) * 512 + i);
      out.set_value(row * 512 + i, sum / total);
    }
  }
  return {{"out", out}, {"lse", lse}};
}

void Aiter::check_mla(const std::string& object) {
  constexpr int32_t kBatch = 2, kSplits = 2, kTokens = 421;
  const Row row = find("mla", "mla_asm.csv", object);
  const bool is_fp8 = row.at("qType") == "fp8", is_persistent = row.at("ps") == "1";
  const Problem problem(
      "mla lse=1 batch=2 kv_len=421 heads=" + row.at("Gqa") + (is_fp8 ? " q_dtype=e4m3fn kv_dtype=e4m3fn" : ""),
      is_fp8 ? "mla_e4m3" : "mla_bf16");
  const int64_t heads = problem.size("heads"), row_bytes = is_fp8 ? 576 : 2 * 576;
  const auto *outputs = allocate<float>(kBatch * kSplits * heads * 512),
             *lses = allocate<float>(kBatch * kSplits * heads);

  // A work item: sequence, partial slot, first and end query, first and end token, tokens after it.
  std::vector<int32_t> items;
  for (int32_t slot = 0; slot < kBatch * kSplits; ++slot) {
    const int32_t b = slot / kSplits, first = b * kTokens + slot % kSplits * 256;
    const int32_t end = std::min(first + 256, (b + 1) * kTokens);
    items.insert(items.end(), {b, slot, b, b + 1, first, end, (b + 1) * kTokens - end, 0});
  }
  const std::vector<uint64_t> work{Slot(upload(std::vector{0, 1, 4})).bits, Slot(upload(items)).bits};
  const Slot splits = is_persistent ? Slot(upload(work)) : Slot(upload(std::vector{0, kSplits, 2 * kSplits}));
  launch(row, is_persistent ? dim3(2) : dim3(1, kBatch, kSplits),
         {outputs,
          lses,
          device(problem, "q"),
          device(problem, "kv"),
          device(problem, "kv_indptr"),
          device(problem, "kv_indices"),
          device(problem, "kv_last_page_len"),
          static_cast<float>(problem.subject.params.real("sm_scale")),
          heads,
          kSplits,
          heads * row_bytes,
          row_bytes,
          0,
          device(problem, "qo_indptr"),
          splits,
          is_persistent ? allocate<uint16_t>(kBatch * heads * 512) : nullptr,
          is_fp8 ? device(problem, "q_scale") : nullptr,
          is_fp8 ? device(problem, "kv_scale") : nullptr,
          is_persistent ? kSplits : 0,
          {},
          {},
          1,
          0});
  judge(row, problem,
        merge_splits(fetch(outputs, Format::kF32, {kBatch, kSplits, heads, 512}),
                     fetch(lses, Format::kF32, {kBatch, kSplits, heads})));
}

TEST_F(Aiter, MlaDecodeIsWithinItsBound) {
  for (const char* object : {"mla_dec_stage1_bf16_a16w16_subQ16_mqa16", "mla_a16w16_qh8_qseqlen1_gqaratio8_v3",
                             "mla_a16w16_qh64_qseqlen1_gqaratio64_v3", "mla_a16w16_qh64_qseqlen1_gqaratio64_v3_ps",
                             "mla_a8w8_qh8_qseqlen1_gqaratio8_v3", "mla_a8w8_qh16_qseqlen1_gqaratio16",
                             "mla_a8w8_qh16_qseqlen1_gqaratio16_ps", "mla_a8w8_qh32_qseqlen1_gqaratio32_ps"}) {
    check_mla(object);
  }
}

formats::MxBlock quantize(const Problem& problem, const formats::BlockValues& values) {
  const bool is_nearest = problem.subject.params.is("act_quant", "nearest");
  return quantize_block(values, formats::kE2m1, is_nearest ? formats::ScaleRule::kNearest : formats::ScaleRule::kRceil);
}

// The tokens' codes in their own order, and each expert's pairs in blocks of 32 with their scales beside them.
struct SortedTokens {
  std::vector<uint8_t> codes;
  std::vector<int32_t> ids, experts;
  std::vector<float> weights;
  Tensor scales;

  explicit SortedTokens(const Problem& problem) {
    const Tensor &x = problem.input("x"), &choices = problem.input("topk_ids");
    const int64_t tokens = x.rows(), topk = choices.columns(), blocks = x.columns() / 32;
    for (int32_t expert = 0; expert < problem.size("experts"); ++expert) {
      for (int64_t pair = 0; pair < choices.size(); ++pair) {
        if (choices.integer(pair) != expert) continue;
        ids.push_back(pair / topk + (pair % topk << 24));
        weights.push_back(problem.input("topk_weights").value(pair));
      }
      experts.resize(ceil_div(std::ssize(ids), 32), expert);
      ids.resize(32 * experts.size(), tokens + (topk << 24));
      weights.resize(ids.size());
    }
    codes.resize(x.size() / 2);
    scales = Tensor(Format::kE8m0, {std::ssize(ids), blocks});
    for (int64_t i = 0; i < scales.size(); ++i) {
      const int64_t token = ids[i / blocks] & 0xFFFFFF;
      if (token == tokens) continue;
      const auto block = quantize(problem, x.block_values(token, i % blocks));
      pack_fp4(block, std::span(codes).subspan((token * blocks + i % blocks) * 16, 16));
      scales.set_code(i, block.scale);
    }
  }
};

// These kernels quantize the intermediate from f32, where the contract rounds it to bf16 first. So stage 2 is done
// here, on the model's stage 1. Each of J terms, and each sum so far, rounds to bf16: J * 2^-8 * sum |term| in all.
Expectation expected_output(const Problem& problem) {
  const Tensor &ids = problem.input("topk_ids"), &codes = problem.input("w2_q"), &scales = problem.input("w2_scale");
  const int64_t hidden = problem.size("d_hidden"), blocks = scales.columns(), topk = ids.columns();
  Tensor h(Format::kF32, {ids.size(), 32 * blocks});
  for (int64_t i = 0; i < h.size(); ++i) h.set_value(i, problem.values.expected.at("h").sums->value[i]);

  Sums out{std::vector<double>(ids.rows() * hidden), std::vector<float>(ids.rows() * hidden), {}};
  for (int64_t pair = 0; pair < ids.size(); ++pair) {
    std::vector<double> terms(hidden);
    for (int64_t block = 0; block < blocks; ++block) {
      const auto x = dequantize_block(quantize(problem, h.block_values(pair, block)), formats::kE2m1);
      for (int64_t i = 0; i < hidden; ++i) {
        const int64_t at = (ids.integer(pair) * hidden + i) * blocks + block;
        const auto w =
            dequantize_block(formats::unpack_fp4(scales.code(at), codes.bytes().subspan(at * 16, 16)), formats::kE2m1);
        terms[i] = std::inner_product(x.begin(), x.end(), w.begin(), terms[i]);
      }
    }
    for (int64_t i = 0; i < hidden; ++i) {
      const double term = terms[i] * problem.input("topk_weights").value(pair);
      out.value[pair / topk * hidden + i] += term;
      out.error[pair / topk * hidden + i] += static_cast<float>(topk * 0x1p-8 * std::abs(term));
    }
  }
  return {.format = Format::kBf16, .shape = {ids.rows(), hidden}, .sums = std::make_shared<const Sums>(std::move(out))};
}

void Aiter::check_moe(const std::string& object) {
  const Row row = find("fmoe/silu", "fmoe_bf16_pertokenMXfp4_g1u1_silu.csv", "fmoe_bf16_pertokenMXfp4_g1u1_" + object);
  // A flat kernel sorts and quantizes for itself. Its workgroups wait on 8 bytes after the output, until one has zeroed
  // it.
  const bool is_flat = row.at("flat") == "1";
  const int64_t width = std::stoi(row.at("subGU_n"));
  Problem problem(
      "moe layout=plain experts=4 topk=3 d_expert=" + std::to_string(width) +
          (is_flat ? " tokens=5 d_hidden=4096 act_quant=rceil" : " tokens=45 d_hidden=1024 act_quant=nearest"),
      "moe_bf16_atomic");
  const int64_t tokens = problem.size("tokens"), hidden = problem.size("d_hidden");
  const SortedTokens sorted(problem);
  const uint32_t* out =
      is_flat ? upload(std::vector<uint32_t>(tokens * hidden / 2 + 2, 0x7F7F7F7F)) : zeros(tokens * hidden / 2);
  launch(row, is_flat ? dim3(1, problem.size("topk"), tokens) : dim3(1, sorted.experts.size()),
         {out,
          is_flat ? device(problem, "x") : upload(sorted.codes),
          weights(problem.input("w1_q")),
          upload(std::vector<int32_t>{static_cast<int32_t>(sorted.ids.size()), static_cast<int32_t>(tokens)}),
          weights(problem.input("w2_q")),
          scales(sorted.scales),
          scales(problem.input("w1_scale")),
          scales(problem.input("w2_scale")),
          {},
          is_flat ? Slot(device(problem, "topk_ids")) : upload(sorted.ids),
          is_flat ? Slot(device(problem, "topk_weights")) : upload(sorted.weights),
          upload(sorted.experts),
          hidden,
          width,
          tokens,
          problem.size("experts"),
          is_flat ? 2 * hidden : hidden / 2,
          hidden / 2,
          width / 2,
          2 * hidden,
          width * hidden,
          width * hidden / 2,
          width * hidden / 16,
          width * hidden / 32,
          4 * width,
          problem.size("topk"),
          0,
          1});
  problem.values.expected.at("out") = expected_output(problem);
  judge(row, problem, {{"out", fetch(out, Format::kBf16, {tokens, hidden})}});
}

TEST_F(Aiter, FusedMoeIsWithinItsBound) {
  for (const char* object : {"vs_silu_2tg_32x256", "novs_silu_2tg_32x256", "vs_silu_1tg_32x512", "novs_silu_1tg_32x512",
                             "flat_novs_silu_16x256"}) {
    check_moe(object);
  }
}

}  // namespace
}  // namespace ulpgate::sim
