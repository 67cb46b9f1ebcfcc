// Every planted kernel: those with one fault each, and the valid variants. The plug-ins declare their kernels from
// this list, and `ulpgate faults` reports by it. No generator and no check reads it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ulpgate::faults {

enum class Fault : uint8_t {
  kNone,
  // Quantization.
  kTiesAway,
  kFloorAfterDivide,
  kOtherScaleRule,
  kZeroBlockScale,
  kTinyBlockNan,
  kNanLostInAmax,
  kOtherFp8Flavour,
  kUnsaturatedCast,
  kRoundedThroughBf16,
  kSubnormalsFlushed,
  kNegativeZeroLost,
  kAmaxMissesTail,
  kRowsPast16Bits,
  // Layouts.
  kScaleStrideUnpadded,
  kScalePadIsOne,
  kScalePadUnwritten,
  kNibblesSwapped,
  kShuffledReadAsPlain,
  kInterleaveSkipped,
  // Products.
  kScaleEndsMisdecoded,
  kSliceScalesFromStart,
  kSliceOffsetInElements,
  kTailScalesOverread,
  kDepthTailDropped,
  kSignedRowOffset,
  kUnsignedRowOffset,
  kDenseRowsAssumed,
  kF16Overflow,
  kTilesDropped,
  kBf16Slices,
  kSliceLost,
  kDepthCapped,
  kTruncatedOutput,
  kZeroingRaces,
  kSharedCounter,
  kTileOverwritten,
  kAtomicOrder,
  // Attention.
  kEmptySplitMerged,
  kMergesEmptyIntoNan,
  kEmptyLseSign,
  kBase2Merge,
  kShortTailNan,
  kTailReadsSlotZero,
  kPageSizeIgnored,
  kEmptySequenceLoads,
  kValueScaleLeftOut,
  kSignedSlotOffset,
  kFreedSplitTable,
  kMetadataTooEarly,
  kBase2Lse,
  kLastSplitLost,
  kTokenLost,
  kScaleOf512,
  kReadsWholePage,
  kFiniteMask,
  kMaskFromStart,
  kMaximumFromZero,
  kBatchCapped,
  // Routing and sorting.
  kRepeatsOnNan,
  kPaddedColumnWins,
  kZeroSumDivided,
  kRouteScaleTwice,
  kBiasInWeights,
  kDroppedKeyIsZero,
  kNoMaximum,
  kBf16Scores,
  kExpertScanCapped,
  kFreedSortWorkspace,
  kTokensIn16Bits,
  // Experts.
  kNegativeExpertId,
  kDirtyAtomics,
  kPaddingComputed,
  kEmptyGroupLaunched,
  kGateAndUpSwapped,
  kGateAndUpAlternate,
  kWeightTwice,
  kExpertLost,
  kExpertCapacity,
  kLightExpertsSkipped,
  kActivationsUnquantized,
  kUnroundedH,
  kWrongScaleOfH,
};

// How a dot product is added up.
enum class Unit : uint8_t {
  kForward,      // f32 adds, from the start
  kBackward,     // and from the end
  kInterleaved,  // four chains that take turns, joined as a tree
  kTruncating,   // each add is cut toward zero, and subnormal results are flushed
  kHopper,       // steps of 16: products and accumulator are cut at 2^-25 of the largest, and the sum is cut to f32
  kCdnaBf16,     // steps of 8: products are cut at 2^-24 of the largest
  kFp8,          // steps of 128: products are cut at 2^-13 of the largest
  kScaledFp4,    // the same, aligned by the sums of the operands' exponents
};

// The choices that a kernel is free to make.
struct Method {
  Unit unit = Unit::kForward;
  int64_t splits = 1;     // of K, or of a sequence
  int64_t tile = 32;      // a split is whole tiles
  int exp_ulps = 0;       // how far exp, and so a sigmoid, may be off
  bool descends = false;  // takes experts from the last, and gives a tie to the higher id
  // Attention.
  float lag = 0;  // the maximum moves only when a score passes it by this much, in base 2
  bool sums_rounded_weights = false;
  bool has_fp8_weights = false;
  bool merges_in_pairs = false;
  // Experts.
  bool has_bf16_atomics = false;
};

enum class Group : uint8_t {
  kPublic,   // reported of a public kernel
  kFurther,  // of other kinds, to probe the generators
  kValid,
};

struct Planted {
  std::string name;
  std::string summary;
  std::string op;
  std::string domain;
  Fault fault = Fault::kNone;
  Method method{};
  std::string profile{};  // empty for the operator's default
  Group group = Group::kPublic;
  bool needs_gpu = false;  // its target is gfx950, and else the host
  // The contest's task that holds the faulty code, if one does. Where that is not `op`, a second kernel does the task.
  std::string contest_op{};
  // A fault of checkers: the kernel is right, though on this case its bits are not the model's.
  std::string witness{};

  std::string contest_name() const { return contest_op == op ? name : name + ".contest"; }
};

const std::vector<Planted>& catalogue();

}  // namespace ulpgate::faults
