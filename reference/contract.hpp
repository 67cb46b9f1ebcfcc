// An operator's contract: its parameters and tensors as data, and its CPU model.
// Nothing outside reference/operators/ and verify/workloads/ knows an operator by name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reference/condition.hpp"
#include "reference/expectation.hpp"
#include "reference/formats/layout.hpp"
#include "reference/params.hpp"
#include "reference/profile.hpp"
#include "reference/tensor.hpp"

namespace ulpgate {

inline constexpr int64_t kLargestSize = (int64_t{1} << 31) - 1;
inline constexpr int64_t kLargestGap = int64_t{1} << 36;

struct ParamSpec {
  enum class Kind : uint8_t {
    kSize,    // the length of an axis
    kGap,     // unused items between the rows of a tensor
    kChoice,  // one of `choices`
    kList,    // some of `choices`, with commas between
    kReal,    // a positive number; `choices` are those that generators try
    kTrait,   // a choice that only steers the values: kernels are not told it, and take all unless they name it
    kExtent,  // a length that follows from the parameters before it, except in a file, whose tensors show it
  };

  std::string name;
  Kind kind;
  std::string default_value;  // the contest's
  std::vector<std::string> choices{};
  // It exists only where this holds, on the parameters listed before it. A name may recur under other conditions.
  Condition when{};
  int64_t usual_limit = 0;                             // of a size, for generators; of a gap, all that they try
  int64_t (*derive)(const Params& earlier) = nullptr;  // of an extent
  bool is_often_default = false;                       // of a size: generators leave half of their cases at the default

  static ParamSpec size(std::string name, int64_t default_value, int64_t usual_limit, Condition when = {});
  static ParamSpec gap(std::string name, Condition when = {}, int64_t usual_length = 0);
  static ParamSpec choice(std::string name, std::vector<std::string> default_first, Condition when = {});
  static ParamSpec real(std::string name, std::vector<std::string> default_first, Condition when = {});
  static ParamSpec trait(std::string name, std::vector<std::string> default_first, Condition when = {});
  static ParamSpec extent(std::string name, int64_t (*derive)(const Params&), Condition when = {});

  ParamSpec often_default() const;

  bool is_number() const { return kind == Kind::kSize || kind == Kind::kGap || kind == Kind::kExtent; }
  // A kernel whose domain does not name such a parameter takes only its default.
  bool is_opt_in() const { return !is_number() && kind != Kind::kTrait; }
  std::string default_under(const Params& earlier) const;
};

// Where `when` holds, so must `require`.
struct Rule {
  Condition when;
  Condition require;
  std::string reason;
};

struct ItemRange {
  int64_t begin;
  int64_t end;
};

// Items of an input on which no output depends, as the case's index tables have it.
struct UnreadItems {
  std::vector<ItemRange> (*ranges)(const Tensors& inputs, const Tensor& tensor) = nullptr;  // ascending
  bool hold_junk = false;  // they belong to nothing, so a kernel finds poison there
};

struct TensorSpec {
  enum class Role : uint8_t {
    kInput,
    kWeight,  // an input that a kernel may repack beforehand
    kOutput,
    kOtherOutput,  // the model gives it and `compare` takes it, but this case does not ask a kernel for it
  };

  std::string name;
  Role role;
  Format format;
  Shape shape;
  int64_t row_gap = 0;                      // items between rows, in a kernel's memory
  std::optional<formats::Layout> padded{};  // the layout of a tensor that holds padding
  std::string stands_for{};                 // of a kOtherOutput: the output that it can replace in `compare`
  UnreadItems unread{};
  // In a kernel's memory only: the first axis starts with this many unused entries, and a table's indices are this
  // much higher. So a small case reaches offsets past 2^32.
  int64_t leading_gap = 0;
  int64_t index_shift = 0;

  bool is_input() const { return role == Role::kInput || role == Role::kWeight; }
  double bytes() const { return item_count(shape) * info(format).item_bytes; }
  Tensor zeros() const { return {format, shape}; }
};

using TensorSpecs = std::vector<TensorSpec>;

struct ModelRequest {
  const Params& params;
  const Tensors& inputs;
  Profile profile{};
  bool all_outputs = false;       // the kOtherOutput ones too
  bool zero_mean_inputs = false;  // independent and symmetric, so that the noise and slope tests apply
  bool noise_is_advice = false;   // then it is wanted even for rows whose errors are not random

  bool wants(const TensorSpec& spec) const {
    return spec.role == TensorSpec::Role::kOutput || (all_outputs && !spec.is_input());
  }
};

struct Contract {
  std::string name;
  std::string summary;
  std::vector<ParamSpec> params;
  std::vector<Rule> rules;

  // Inputs first. Sizes may be far too large to allocate, but they do not overflow.
  TensorSpecs (*tensors)(const Params& params);
  // The parameters that the inputs' shapes and dtypes show. `choices` holds the file's, with defaults for the rest.
  Params (*infer)(const Params& choices, const Tensors& inputs);
  Expectations (*model)(const ModelRequest& request);
  // Arithmetic on the matrix units, and the model's memory beyond its tensors. Null where there is none.
  double (*flops)(const Params& params) = nullptr;
  double (*model_bytes)(const Params& params) = nullptr;
  // Where the index tables decide the arithmetic, `flops` is the most and this is the case's own.
  double (*needed_flops)(const Params& params, const Tensors& inputs) = nullptr;
  // What the rules cannot say, and what the index tables of a file must keep. Both throw InputError.
  void (*check_params)(const Params& params) = nullptr;
  void (*check_inputs)(const Params& params, const Tensors& inputs) = nullptr;

  std::vector<std::string> param_names() const;
  // The specs that exist under these complete parameters.
  std::vector<const ParamSpec*> params_of(const Params& complete) const;

  // Canonical values, with defaults for what is omitted. Throws InputError on anything unknown or illegal.
  Params complete(const Params& given) const;
  // `params` less those that no longer exist after a change, with defaults for new ones and extents derived anew.
  Params rederive(const Params& changed) const;
  // The same as complete() for a case whose inputs are given. Checks them, and gives each its format.
  Params complete(const Params& given, Tensors& inputs) const;
};

// Gives a tensor from a file the spec's format and shape. Leading axes may be merged or split. Throws InputError.
void conform(Tensor& tensor, const TensorSpec& spec);

// The input of that name, for `infer`. Throws InputError if it is missing.
const Tensor& required_input(const Tensors& inputs, const std::string& name);

// The least traffic: each input read once and each output written once. Padding in inputs need not be read.
double least_bytes(const TensorSpecs& specs);
// The same for these inputs, whose unread items do not count.
double least_bytes(const TensorSpecs& specs, const Tensors& inputs);

// The bytes of an input that hold junk.
std::vector<ItemRange> junk_bytes(const TensorSpec& spec, const Tensors& inputs);

// The runs of items whose flag is 0, where each flag stands for `items` items.
std::vector<ItemRange> unflagged_ranges(const std::vector<uint8_t>& flags, int64_t items);

}  // namespace ulpgate
