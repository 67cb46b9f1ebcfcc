#include "verify/judge/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "reference/error.hpp"
#include "verify/judge/judge.hpp"

namespace ulpgate {
namespace {

// Each convention costs a run of the model, so the largest cases go without. The search for lost terms costs dozens.
constexpr double kMostBytes = 64 << 20;
constexpr double kMostBytesToSearch = 4 << 20;
constexpr double kMostFlopsToSearch = 2.5e8;
constexpr size_t kMostRangesTried = 80;

// Wrong outputs, and the case that they are wrong for.
struct Evidence {
  const Workload& workload;
  const ModelRequest& request;
  const Expectations& expected;
  const Tensors& got;
};

// The case as a convention rewrites it. Its expectations may refer to its inputs.
class Hypothesis {
 public:
  Hypothesis(const Evidence& evidence, const Convention& convention) : inputs_(evidence.request.inputs) {
    const ModelRequest& request = evidence.request;
    const Contract& contract = evidence.workload.contract;
    Params params = request.params;
    if (convention.rewrite) convention.rewrite(params, inputs_);
    try {
      params = contract.complete(params);
    } catch (const InputError&) {
      return;  // not legal for this case
    }
    expected = contract.model({params, inputs_, request.profile, request.all_outputs, request.zero_mean_inputs});
    if (convention.restate) convention.restate(inputs_, expected);
  }
  Hypothesis(const Hypothesis&) = delete;
  Hypothesis& operator=(const Hypothesis&) = delete;
  ~Hypothesis() = default;

  Expectations expected;

 private:
  Tensors inputs_;
};

// A convention may pass wrong elements only because it leaves them unchecked, which explains nothing.
bool checks_a_wrong_element(const Evidence& evidence, const Expectations& other) {
  Tensors checked = evidence.got;
  for (auto& [name, tensor] : checked) {
    const Expectation& one = other.at(name);
    const Tensor right = evidence.expected.at(name).nominal();
    for (int64_t i = 0; i < tensor.size(); ++i) {
      if (one.is_unspecified(i) || (one.sums && std::isinf(one.sums->error[i]))) tensor.set_code(i, right.code(i));
    }
  }
  return judge_outputs(evidence.expected, checked).failure.has_value();
}

bool matches(const Evidence& evidence, const Convention& convention) {
  const Hypothesis other(evidence, convention);
  const auto is_expected = [&](const auto& output) { return other.expected.contains(output.first); };
  if (!std::ranges::all_of(evidence.got, is_expected)) return false;
  const Judgement judgement = judge_outputs(other.expected, evidence.got);
  return !judgement.failure && !judgement.sharpness.is_void() && checks_a_wrong_element(evidence, other.expected);
}

// Finds the run of terms whose loss moves one output in the direction in which it is wrong.
class LostTermSearch {
 public:
  LostTermSearch(const Evidence& evidence, const std::string& output)
      : evidence_(evidence),
        output_(output),
        terms_(evidence.workload.terms(evidence.request.params, evidence.request.inputs)) {}

  std::optional<Convention> run() {
    const int64_t piece = formats::ceil_div(terms_.count, 16);
    for (int64_t first = 0; first < terms_.count; first += piece) offer(first, std::min(first + piece, terms_.count));
    for (int64_t step = piece; step > 0 && likeness_ > 0.05 && likeness_ < 1 - 1e-6;) {
      const auto [begin, end] = best_;
      const bool has_moved =
          offer(begin - step, end) || offer(begin, end + step) || offer(begin + step, end) || offer(begin, end - step);
      if (!has_moved) step = step == 1 ? 0 : (step + 1) / 2;
    }
    // Where the loss is as small as the noise, a neighbouring run would pass as well.
    return likeness_ > 0.9 ? std::optional(terms_.without(best_.first, best_.second)) : std::nullopt;
  }

 private:
  bool offer(int64_t begin, int64_t end) {
    const std::pair range{std::max<int64_t>(begin, 0), std::min(end, terms_.count)};
    const int64_t length = range.second - range.first;
    if (length <= 0 || length == terms_.count || tried_.size() == kMostRangesTried) return false;
    if (std::ranges::count(tried_, range) > 0) return false;
    tried_.push_back(range);
    const double likeness = cosine(Hypothesis(evidence_, terms_.without(range.first, range.second)).expected);
    if (likeness <= likeness_) return false;
    likeness_ = likeness;
    best_ = range;
    return true;
  }

  // Between the error, and the change that the hypothesis makes.
  double cosine(const Expectations& other) const {
    if (!other.contains(output_)) return 0;
    const std::vector<double>& right = evidence_.expected.at(output_).sums->value;
    const std::vector<double>& changed = other.at(output_).sums->value;
    const Tensor& got = evidence_.got.at(output_);
    double products = 0;
    double errors = 0;
    double changes = 0;
    for (int64_t i = 0; i < got.size(); ++i) {
      const double error = got.value(i) - right[i];
      const double change = changed[i] - right[i];
      if (!std::isfinite(error) || !std::isfinite(change)) continue;
      products += error * change;
      errors += error * error;
      changes += change * change;
    }
    return products > 0 ? products / std::sqrt(errors) / std::sqrt(changes) : 0;
  }

  const Evidence& evidence_;
  const std::string& output_;
  Terms terms_;
  std::vector<std::pair<int64_t, int64_t>> tried_;
  std::pair<int64_t, int64_t> best_;
  double likeness_ = 0;
};

std::optional<Convention> matching_convention(const Evidence& evidence, const std::string& wrong_sums) {
  const Workload& workload = evidence.workload;
  const Params& params = evidence.request.params;
  const double bytes = least_bytes(workload.contract.tensors(params));
  if (workload.conventions != nullptr && bytes <= kMostBytes) {
    for (const Convention& convention : workload.conventions(params)) {
      if (matches(evidence, convention)) return convention;
    }
  }
  if (workload.terms == nullptr || wrong_sums.empty()) return std::nullopt;
  if (bytes > kMostBytesToSearch || workload.contract.flops(params) > kMostFlopsToSearch) return std::nullopt;
  const std::optional<Convention> lost = LostTermSearch(evidence, wrong_sums).run();
  return lost && matches(evidence, *lost) ? lost : std::nullopt;
}

// True if each element could be a sum within the bound, cut toward zero.
bool is_truncated(const Expectation& expected, const Tensor& got) {
  if (expected.format != Format::kBf16) return false;
  const auto cut = [](double value) {
    const double gap = ulp(formats::kBf16, value);
    return std::trunc(value / gap) * gap;
  };
  for (int64_t i = 0; i < got.size(); ++i) {
    const double y = expected.sums->value[i];
    const double d = expected.sums->error[i];
    if (std::isfinite(d) && !Interval{cut(y - d), cut(y + d)}.contains(got.value(i))) return false;
  }
  return true;
}

// A sentence if the wrong elements lie in a rectangle of zeros, as a tile that is cleared but never computed does.
std::string describe_zero_tile(const std::string& name, const Expectation& expected, const Tensor& got) {
  ItemRange rows{got.rows(), 0};
  ItemRange columns{got.columns(), 0};
  const auto take_in = [](ItemRange& range, int64_t at) {
    range = {std::min(range.begin, at), std::max(range.end, at + 1)};
  };
  for (int64_t i = 0; i < got.size(); ++i) {
    if (std::isinf(expected.sums->error[i]) || allowed_interval(expected, i).contains(got.value(i))) continue;
    take_in(rows, i / got.columns());
    take_in(columns, i % got.columns());
  }
  const int64_t height = rows.end - rows.begin;
  const bool has_whole_rows = columns.end - columns.begin == got.columns();
  const bool is_aligned = columns.begin % 16 == 0 && (columns.end % 16 == 0 || columns.end == got.columns());
  // A few rows of zeros are as likely to be sums that underflowed.
  if (height <= 0 || !is_aligned || (has_whole_rows && (height < 8 || height == got.rows()))) return {};
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      if (got.value(row * got.columns() + column) != 0) return {};
    }
  }
  return fmt::format("rows {} to {}, columns {} to {} of {} are zero, as if a tile were dropped", rows.begin,
                     rows.end - 1, columns.begin, columns.end - 1, name);
}

}  // namespace

std::string likely_cause(const Workload& workload, const ModelRequest& request, const Expectations& expected,
                         const Tensors& got) {
  std::string wrong_sums;  // the largest such output
  for (const auto& [name, tensor] : got) {
    const bool is_larger = wrong_sums.empty() || tensor.size() > got.at(wrong_sums).size();
    if (is_larger && expected.at(name).sums && judge_output(name, expected.at(name), tensor).failure) wrong_sums = name;
  }
  if (const auto convention = matching_convention({workload, request, expected, got}, wrong_sums))
    return "matches if " + convention->matches_if;
  if (wrong_sums.empty()) return {};
  if (is_truncated(expected.at(wrong_sums), got.at(wrong_sums)))
    return "matches if " + wrong_sums + " is cut toward zero, not rounded";
  return describe_zero_tile(wrong_sums, expected.at(wrong_sums), got.at(wrong_sums));
}

}  // namespace ulpgate
