#include "verify/faults/catalogue.hpp"

namespace ulpgate::faults {
namespace {

using enum Fault;

// A kernel without a fault. Faults are planted in it, and variants made of it.
struct Base {
  const char* op;
  std::string domain;
  const char* contest_op = "";
  Method method{};
  const char* profile = "";
  bool needs_gpu = false;

  Base only(const std::string& clauses) const {
    Base narrowed = *this;
    narrowed.domain += (domain.empty() ? "" : "; ") + clauses;
    return narrowed;
  }
  Base in_contest(const char* task) const {
    Base other = *this;
    other.contest_op = task;
    return other;
  }
  Base with(const Method& other_method, const char* other_profile = "") const {
    return {op, domain, contest_op, other_method, other_profile, needs_gpu};
  }
};

struct Row {
  const char* name;
  const Base& base;
  Fault fault;
  const char* summary;
  const char* witness = "";
};

constexpr Method kSplitK{.splits = 4, .tile = 256};
constexpr Method kSplitKeys{.splits = 4};
constexpr Method kAtomic{.has_bf16_atomics = true};

// The contest quantizes to MXFP4 in its GEMM task, and sorts in its MoE task.
const Base kQuant{"quant", "", "gemm"};
const Base kShuffledQuant = kQuant.only("scales == shuffled");
const Base kMxfp8{"quant", "format == e4m3fn; rule any"};
const Base kTensorQuant{"quant", "scheme == tensor"};
const Base kGemm{"gemm", "", "gemm", kSplitK, "f32"};
const Base kMla{"mla", "lse any; queries any", "mla", kSplitKeys};
const Base kFp8Mla{
    "mla", "q_dtype == e4m3fn; kv_dtype == e4m3fn", "mla", {.splits = 4, .has_fp8_weights = true}, "mla_e4m3"};
const Base kRoute{"route", "mode any; renormalize any; route_scale any"};
const Base kSort{"sort", "mask any; skips any"};
const Base kMoe{"moe", "skips any", "moe", kAtomic, "moe_bf16_atomic"};

// The simulator is slow, so these take small cases only.
const Base kGpuGemm{"gemm",
                    "variant in preshuffled,a16w4; out any; m >= 1; m <= 9; n >= 1; n <= 128; k >= 32; k <= 8192; "
                    "a_gap == 0; c_gap == 0",
                    "gemm",
                    {.splits = 4, .tile = 128},
                    "f32",
                    true};
const Base kGpuMla{"mla", "batch >= 1; batch <= 8; heads <= 16; q_len == 1; kv_len <= 256", "mla", {}, "", true};
const Base kGpuSort{"sort", "num_experts <= 64; topk <= 9", "", {}, "", true};

void add(std::vector<Planted>& all, Group group, std::initializer_list<Row> rows) {
  for (const Row& row : rows) {
    const Base& base = row.base;
    all.push_back({row.name, row.summary, base.op, base.domain, row.fault, base.method, base.profile, group,
                   base.needs_gpu, group == Group::kPublic ? base.contest_op : "", row.witness});
  }
}

// docs/faults.md credits the report of each.
void add_public_faults(std::vector<Planted>& all) {
  // clang-format off
  add(all, Group::kPublic, {
    {"fp4-ties-away", kQuant, kTiesAway, "e2m1 midpoints round away from zero"},
    {"scale-floor-after-divide", kQuant.only("rule == floor"), kFloorAfterDivide, "the scale is floor(log2(amax / 6))"},
    {"scale-rule-mismatch", kQuant, kOtherScaleRule, "scales are rounded up, whatever the rule"},
    {"e8m0-ends-misdecoded", kGemm, kScaleEndsMisdecoded, "scale byte 0 is read as zero, and 255 as Inf"},
    {"zero-block-scale", kQuant, kZeroBlockScale, "a block of zeros is divided by a zero scale"},
    {"tiny-block-nan", kMxfp8, kTinyBlockNan, "a scale that underflows has an infinite reciprocal"},
    {"nan-lost-in-amax", kQuant, kNanLostInAmax, "a block's maximum ignores NaN"},
    {"fp8-flavour-mixup", kTensorQuant.in_contest("mla"), kOtherFp8Flavour, "e4m3fnuz is taken for e4m3fn"},
    {"fp8-cast-unsaturated", kMxfp8, kUnsaturatedCast, "a scaled value above 464 becomes NaN"},
    {"scale-stride-unpadded", kShuffledQuant, kScaleStrideUnpadded, "shuffled scales step by the unpadded columns"},
    {"scale-pad-fill-one", kShuffledQuant, kScalePadIsOne, "the scales' padding columns hold 127"},
    {"scale-pad-uninitialised", kShuffledQuant, kScalePadUnwritten, "the scales' padding is never written"},
    {"nibble-order-swapped", kQuant, kNibblesSwapped, "the first element of a pair is the high nibble"},
    {"shuffle-state-mismatch", kMoe, kShuffledReadAsPlain, "shuffled weights are read as plain ones"},
    {"scale-interleave-skipped", {"shuffle", "layout == scale_128x4"}, kInterleaveSkipped,
     "scales are padded, but not interleaved"},

    {"splitk-scale-offset", kGemm, kSliceScalesFromStart, "each slice of K reads the first slice's scales"},
    {"splitk-bytes-vs-elements", kGemm, kSliceOffsetInElements, "a slice's offset in elements is taken for bytes"},
    {"k-tail-scale-overread", kGemm.only("variant == a4w4"), kTailScalesOverread,
     "the last tile of K masks its codes, but not its scales"},
    {"k-multiple-assumed", kGemm, kDepthTailDropped, "what follows the last whole 256 of K is left out"},
    {"offset-32-bit", kGemm, kSignedRowOffset, "a row's offset wraps at 2^31 elements"},
    {"stride-assumed-dense", kGemm, kDenseRowsAssumed, "the row stride is taken to be K"},
    {"zeroing-races-atomics", kGpuGemm, kZeroingRaces, "slice 0 clears the sums while others add to them"},
    {"splitk-counter-shared", kGpuGemm, kSharedCounter, "all streams share one arrival counter"},
    {"async-operand-race", kGpuGemm, kTileOverwritten, "the next tile of K overwrites one that is still being read"},
    {"fp16-accumulator-overflow", kGemm, kF16Overflow, "a running sum past 65504 becomes Inf"},
    {"atomic-order-nondeterminism", kGpuGemm, kAtomicOrder, "f32 atomics, in a kernel that is declared deterministic"},
    {"tile-remap-drops-tiles", kGemm, kTilesDropped, "tiles are lost from a last, partial group of 1024 rows"},

    {"empty-split-merged", kMla, kEmptySplitMerged, "the merge reads what a split without keys never wrote"},
    {"merge-all-empty-nan", Base{"mla", "mode == merge", "mla", kSplitKeys}, kMergesEmptyIntoNan,
     "merging empty states subtracts -Inf from -Inf"},
    {"empty-lse-sign", kMla, kEmptyLseSign, "an empty range reports an LSE of +Inf"},
    {"lse-base-mismatch", kMla, kBase2Merge, "the merge takes natural LSEs for base 2"},
    {"short-tail-nan", kFp8Mla, kShortTailNan, "a last split of under four keys gives NaN"},
    {"tail-slot-nan", kMla, kTailReadsSlotZero, "positions past the end read slot 0, with weight zero"},
    {"page-size-ignored", kMla, kPageSizeIgnored, "pages are addressed as if they held one token"},
    {"zero-length-sequence", kMla.only("kv_len >= 1"), kEmptySequenceLoads,
     "an empty sequence still loads its first page"},
    {"kv-scale-half-applied", kFp8Mla, kValueScaleLeftOut, "the cache's scale reaches the scores, but not the values"},
    {"kv-offset-32-bit", kMla, kSignedSlotOffset, "a slot's offset wraps at 2^31 elements"},
    {"replay-freed-metadata", kGpuMla, kFreedSplitTable, "a graph keeps a table that is freed 128 shapes later"},
    {"metadata-read-too-early", kGpuMla, kMetadataTooEarly, "lengths are loaded before the wait for their writer"},

    {"negative-expert-id", kMoe, kNegativeExpertId, "the id -1 is used as an index"},
    {"nan-logits-duplicate-ids", kRoute, kRepeatsOnNan, "NaN scores make one expert win again and again"},
    {"padded-column-wins", kRoute.with({.descends = true}), kPaddedColumnWins, "a padding column wins a tie at -Inf"},
    {"tie-break-unspecified", kRoute.with({.descends = true}), kNone,
     "a checker fails a kernel that gives ties to the higher id", "route tokens=19 topk=1 values=ties"},
    {"renorm-zero-sum", kRoute, kZeroSumDivided, "scores that all underflow are divided by their sum"},
    {"atomics-into-dirty-buffer", kMoe, kDirtyAtomics, "for one token and K from 4096, stage 1 adds into stale sums"},
    {"padding-token-nan", kMoe, kPaddingComputed, "padding tokens are computed with weight zero, which NaN survives"},
    {"empty-expert-or-batch", kMoe, kEmptyGroupLaunched, "an expert without tokens is launched, and that fails"},
    {"expert-scan-capped", kSort.in_contest("moe"), kExpertScanCapped, "the prefix sum stops at 512 experts"},
    {"sort-workspace-freed", kGpuSort, kFreedSortWorkspace, "above 1024 tokens, scratch is freed before the launch"},
    {"routed-scale-twice", kRoute, kRouteScaleTwice, "route_scale is applied twice"},
  });
  // clang-format on
}

void add_further_faults(std::vector<Planted>& all) {
  // clang-format off
  add(all, Group::kFurther, {
    {"double-rounding", kQuant.only("x_dtype == f32"), kRoundedThroughBf16, "f32 is rounded to bf16 on the way"},
    {"subnormals-flushed", kQuant, kSubnormalsFlushed, "subnormal inputs are read as zero"},
    {"negative-zero-lost", kQuant, kNegativeZeroLost, "-0 gets the code of +0"},
    {"amax-misses-tail", kTensorQuant, kAmaxMissesTail, "from 4096 elements, the maximum misses a last, partial vector"},
    {"grid-rows-capped", kQuant, kRowsPast16Bits, "rows past 65535 are left out"},
    {"offset-unsigned-32-bit", kGemm, kUnsignedRowOffset, "a row's offset wraps at 2^32 elements"},
    {"slices-in-bf16", kGemm, kBf16Slices, "the partial sums of split-K are stored as bf16"},
    {"k-slice-lost", kGemm, kSliceLost, "the third slice of K is never added"},
    {"depth-capped", kGemm, kDepthCapped, "K past 32768 is left out"},
    {"gemm-output-truncated", kGemm, kTruncatedOutput, "the output is cut to bf16, not rounded"},
    {"mla-bf16-output-truncated", kMla, kTruncatedOutput, "the same, in attention"},
    {"mla-fp8-output-truncated", kFp8Mla, kTruncatedOutput, "the same, under the noise of fp8 weights"},
    {"lse-in-base-2", kMla, kBase2Lse, "the LSE is written in base 2"},
    {"last-split-lost", kMla, kLastSplitLost, "the last of three or more splits is not merged"},
    {"one-token-lost-in-bf16", kMla, kTokenLost, "one token of more than 4096 is left out"},
    {"one-token-lost-in-fp8", kFp8Mla, kTokenLost, "the same, under the noise of fp8 weights"},
    {"softmax-scale-of-512", kFp8Mla, kScaleOf512, "scores are scaled by 1/sqrt(512)"},
    {"maximum-over-whole-page", kMla, kReadsWholePage, "the slots after a sequence's end take part in its maximum"},
    {"finite-mask", kMla, kFiniteMask, "positions past the end get the score -10000"},
    {"mask-from-start", kMla, kMaskFromStart, "the causal mask is aligned to the first token"},
    {"maximum-from-zero", kMla, kMaximumFromZero, "the running maximum starts at 0"},
    {"batch-capped", kMla, kBatchCapped, "sequences past 1024 are left out"},
    {"bias-in-weights", kRoute, kBiasInWeights, "the bias, which only steers the choice, enters the weights"},
    {"dropped-group-competes", kRoute, kDroppedKeyIsZero, "the keys of a dropped group become 0"},
    {"softmax-without-maximum", kRoute, kNoMaximum, "the largest logit is not subtracted"},
    {"scores-in-bf16", kRoute, kBf16Scores, "scores are rounded to bf16"},
    {"token-id-16-bit", kSort, kTokensIn16Bits, "token numbers wrap at 65536"},
    {"gate-and-up-swapped", kMoe, kGateAndUpSwapped, "the halves of w1 are swapped"},
    {"gate-and-up-alternate", kMoe, kGateAndUpAlternate, "the rows of w1 are taken to be gate and up in turn"},
    {"routing-weight-twice", kMoe, kWeightTwice, "the routing weight is applied in both stages"},
    {"one-expert-lost", kMoe, kExpertLost, "expert 3 is left out"},
    {"expert-capacity", kMoe, kExpertCapacity, "an expert takes at most 1024 tokens"},
    {"light-experts-skipped", kMoe, kLightExpertsSkipped, "a routing weight under 0.0001 is taken for padding"},
    {"activations-unquantized", kMoe, kActivationsUnquantized, "the activations stay bf16"},
    {"h-unrounded", kMoe.with({}), kUnroundedH, "h is quantized without its rounding to bf16"},
    {"h-scale-off-by-one", kMoe, kWrongScaleOfH, "expert 2's scales of h are one too high"},
  });
  // clang-format on
}

// Variants with one domain get the same cases, and those with one profile too share a run of the model.
void add_valid_variants(std::vector<Planted>& all) {
  using enum Unit;
  const Base cast{"cast", "mode any; format any; formats any; saturate any; rounding any; x_dtype any"};
  const Base quant{"quant",
                   "scheme in mx,tensor; format any; rule any; rounding any; scales any; x_dtype any; arith any"};
  const Base gemm{"gemm", "variant any; rule any; rounding any; out any"};
  const Base fp4_gemm{"gemm", "variant != a16w4; rule any; rounding any; out any"};
  const Base mla{"mla", "q_dtype any; kv_dtype any; causal any; sm_scale any; lse any; queries any"};
  const Base merge{"mla", "mode == merge; lse any"};
  const Base any_moe{"moe",
                     "layout any; activation any; swiglu_alpha any; swiglu_limit any; bias any; rounding any; "
                     "h_dtype any; mask any; skips any; expose any"};
  const Base moe = any_moe.only("act_quant any");
  // clang-format off
  add(all, Group::kValid, {
    {"cast-by-steps", cast, kNone, "counts the steps of a value's binade"},
    {"quant-by-carry", quant, kNone, "finds scales by a carry into the exponent"},
    {"shuffle-by-byte", {"shuffle", "layout any; inverse any; gate_up any"}, kNone, "moves one byte at a time"},

    {"gemm-forward", gemm.with({}, "f32"), kNone, "f32 adds from the start of K"},
    {"gemm-backward", gemm.with({.unit = kBackward}, "f32"), kNone, "f32 adds from the end"},
    {"gemm-interleaved", gemm.with({.unit = kInterleaved, .splits = 3}, "f32"), kNone, "four chains in each of 3 slices"},
    {"gemm-16-slices", gemm.with({.splits = 16}, "f32"), kNone, "split-K in 16 slices"},
    {"gemm-truncating", gemm.with({.unit = kTruncating}, "any_f32"), kNone, "adds that truncate and flush"},
    {"gemm-hopper", gemm.with({.unit = kHopper, .splits = 2}, "hopper_bf16"), kNone, "Hopper's bf16 unit, in 2 slices"},
    {"gemm-cdna-bf16", gemm.with({.unit = kCdnaBf16, .splits = 5}, "cdna4_bf16"), kNone, "CDNA's bf16 unit, in 5 slices"},
    {"gemm-cdna-fp4", fp4_gemm.with({.unit = kScaledFp4, .tile = 128}, "cdna4_fp4"), kNone,
     "a scaled fp4 unit that keeps 13 bits"},
    {"gemm-on-gpu", kGpuGemm, kNone, "split-K through the workspace"},

    {"mla-whole", mla.with({.tile = 128}), kNone, "one split, in tiles of 128"},
    {"mla-37-splits", mla.with({.splits = 37, .tile = 16, .exp_ulps = 2}), kNone, "37 splits and an approximate exp"},
    {"mla-lagging", mla.with({.splits = 3, .exp_ulps = 2, .lag = 7}), kNone, "a maximum that lags by up to 2^7"},
    {"mla-rounded-sum", mla.with({.unit = kBackward, .splits = 2, .tile = 64, .sums_rounded_weights = true}), kNone,
     "adds backward, and normalizes by the rounded weights"},
    {"mla-hopper", mla.with({.unit = kHopper, .splits = 2, .tile = 128, .exp_ulps = 2}), kNone, "Hopper's bf16 unit"},
    {"mla-fp8-weights", mla.with({.splits = 5, .exp_ulps = 2, .lag = 7, .has_fp8_weights = true}, "mla_e4m3"), kNone,
     "weights in e4m3"},
    {"mla-fp8-unit", kFp8Mla.only("lse any").with({.unit = kFp8, .splits = 2, .tile = 128, .has_fp8_weights = true}, "mla_e4m3"),
     kNone, "an fp8 unit that keeps 13 bits"},
    {"mla-on-gpu", kGpuMla, kNone, "one token at a time, with weights in f32"},
    {"merge-at-once", merge.with({.exp_ulps = 2}, "mla_merge_f32"), kNone, "one maximum, and an approximate exp"},
    {"merge-in-pairs", merge.with({.merges_in_pairs = true}), kNone, "a tree of merges"},

    {"route-lowest-first", kRoute, kNone, "gives ties to the lower id"},
    {"route-highest-first", kRoute.with({.exp_ulps = 2, .descends = true}), kNone,
     "gives ties to the higher id, with an approximate exp and sigmoid"},
    {"sort-by-lists", kSort, kNone, "keeps a list for each expert"},
    {"sort-on-gpu", kGpuSort, kNone, "counts, then scatters"},

    {"moe-forward", moe, kNone, "f32 adds from the start, and experts in ascending order"},
    {"moe-backward", moe.with({.unit = kBackward, .exp_ulps = 2, .descends = true}), kNone,
     "both from the end, with an approximate sigmoid"},
    {"moe-interleaved", moe.with({.unit = kInterleaved, .splits = 3, .exp_ulps = 2}), kNone,
     "four chains in each of 3 slices"},
    {"moe-hopper", moe.with({.unit = kHopper, .splits = 2, .exp_ulps = 1}), kNone, "Hopper's bf16 unit, in 2 slices"},
    {"moe-atomic", moe.with(kAtomic, "moe_bf16_atomic"), kNone, "bf16 atomics in ascending order"},
    {"moe-atomic-backward",
     moe.with({.unit = kBackward, .splits = 4, .exp_ulps = 2, .descends = true, .has_bf16_atomics = true}, "moe_bf16_atomic"),
     kNone, "bf16 atomics from the last expert, in 4 slices"},
    {"moe-cdna-fp4",
     any_moe.only("act_quant != none").with({.unit = kScaledFp4, .tile = 128, .has_bf16_atomics = true}, "moe_cdna4_atomic"),
     kNone, "bf16 atomics after a scaled fp4 unit"},
  });
  // clang-format on
}

}  // namespace

const std::vector<Planted>& catalogue() {
  static const std::vector<Planted> all = [] {
    std::vector<Planted> listed;
    add_public_faults(listed);
    add_further_faults(listed);
    add_valid_variants(listed);
    return listed;
  }();
  return all;
}

}  // namespace ulpgate::faults
