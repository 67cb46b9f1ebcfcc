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
  };

  std::string name;
  Kind kind;
  std::string default_value;  // the contest's
  std::vector<std::string> choices{};
  // It exists only where this holds, on the parameters listed before it. A name may recur under other conditions.
  Condition when{};
  int64_t usual_limit = 0;  // of a size, for generators

  static ParamSpec size(std::string name, int64_t default_value, int64_t usual_limit, Condition when = {});
  static ParamSpec gap(std::string name, Condition when = {});
  static ParamSpec choice(std::string name, std::vector<std::string> default_first, Condition when = {});

  bool is_number() const { return kind == Kind::kSize || kind == Kind::kGap; }
};

// Where `when` holds, so must `require`.
struct Rule {
  Condition when;
  Condition require;
  std::string reason;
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

  std::vector<std::string> param_names() const;
  // The specs that exist under these complete parameters.
  std::vector<const ParamSpec*> params_of(const Params& complete) const;

  // Canonical values, with defaults for what is omitted. Throws InputError on anything unknown or illegal.
  Params complete(const Params& given) const;
  // The same for a case whose inputs are given. Checks them, and gives each its format.
  Params complete(const Params& given, Tensors& inputs) const;
};

// Gives a tensor from a file the spec's format and shape. Leading axes may be merged or split. Throws InputError.
void conform(Tensor& tensor, const TensorSpec& spec);

// The input of that name, for `infer`. Throws InputError if it is missing.
const Tensor& required_input(const Tensors& inputs, const std::string& name);

// The least traffic: each input read once and each output written once. Padding in inputs need not be read.
double least_bytes(const TensorSpecs& specs);

}  // namespace ulpgate
