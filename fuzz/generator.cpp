#include "fuzz/generator.hpp"

#include <rapidcheck.h>

#include <bit>
#include <set>

#include "fuzz/size_range.hpp"
#include "reference/error.hpp"
#include "verify/cases/families.hpp"
#include "verify/device/memory_plan.hpp"

namespace ulpgate {
namespace {

constexpr int kAttempts = 200;

// What one case may cost, so that a campaign's time goes to many cases.
struct Budget {
  double bytes;
  double flops;

  bool covers(const Case& subject) const {
    const TensorSpecs specs = subject.tensors();
    const double factor = subject.workload->fuzz_budget;
    return least_bytes(specs) <= factor * bytes && subject.flops() <= factor * flops &&
           MemoryPlan::span_bytes(specs) <= kMostDrawnSpanBytes;
  }
};

constexpr Budget kUsualBudget{0x1p19, 0x1p25};
constexpr Budget kRareBudget{0x1p24, 0x1p29};

// RapidCheck's generators, called directly: its `*generator` goes through a global stack, which threads cannot share.
// Compilers order operands differently, so a statement holds one draw.
class Dice {
 public:
  explicit Dice(const rc::Random::Key& key) : random_(key) {}

  int64_t between(int64_t least, int64_t most) {
    return rc::gen::inRange(least, most + 1)(random_.split(), rc::kNominalSize).value();
  }
  bool one_in(int64_t count) { return between(1, count) == 1; }

  template <class Item>
  Item pick(const std::vector<Item>& items) {
    return items[between(0, std::ssize(items) - 1)];
  }

  int64_t log_uniform(int64_t most) {
    const int64_t top = int64_t{1} << between(1, static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(most))));
    return between(std::min(top / 2, most), std::min(top, most));
  }

 private:
  rc::Random random_;
};

// One legal step below, on, or above a multiple of a likely tile.
int64_t beside_a_tile_edge(Dice& dice, const SizeRange& range, int64_t most) {
  const auto tile = dice.pick<int64_t>({8, 16, 32, 48, 64, 128, 192, 256, 512, 1024});
  const int64_t tiles = dice.log_uniform(std::max<int64_t>(most / tile, 1));
  const int64_t side = dice.between(-1, 1);
  return std::min(tile * tiles, most) + side * range.multiple;
}

int64_t draw_size(Dice& dice, const SizeRange& range, const ParamSpec& spec) {
  if (spec.is_often_default && dice.one_in(2)) return parse_integer(spec.default_value).value_or(1);
  const int64_t most = std::max(std::min(spec.usual_limit, range.most), std::min(2 * range.least, kLargestSize));
  const int64_t kind = dice.between(0, 39);
  if (kind == 0) return 0;
  if (kind < 5) return 1;
  return kind < 26 ? beside_a_tile_edge(dice, range, std::max<int64_t>(most, 1))
                   : dice.log_uniform(std::max<int64_t>(most, 1));
}

int64_t draw_gap(Dice& dice, const ParamSpec& spec) {
  if (spec.usual_limit > 0) return dice.one_in(40) ? spec.usual_limit : 0;
  const int64_t kind = dice.between(0, 79);
  if (kind < 56) return 0;
  if (kind < 68) return 16 * dice.between(1, 8);  // keeps rows aligned
  if (kind < 79) return dice.between(1, 17);
  return (int64_t{1} << 30) + dice.pick<int64_t>({0, 1, 16});  // offsets past 2^31 and 2^32, from a few rows
}

std::string draw_choice(Dice& dice, const Kernel& kernel, const ParamSpec& spec) {
  std::vector<std::string> taken = kernel.choices(spec);
  if (taken.empty()) return spec.default_value;
  return dice.one_in(4) ? taken.front() : dice.pick(taken);
}

std::string draw_family(Dice& dice, const Kernel& kernel) {
  std::vector<std::string> names = kernel.workload->families;
  std::erase_if(names, [&](const std::string& name) {
    const Family* family = find_family(name);
    return family != nullptr && !family->finite && kernel.assumes(ULPGATE_ASSUMES_FINITE_INPUTS);
  });
  return dice.one_in(8) ? names.front() : dice.pick(names);
}

std::vector<const ParamSpec*> sizes_of(const Case& subject) {
  std::vector<const ParamSpec*> sizes = subject.contract().params_of(subject.params);
  std::erase_if(sizes, [](const ParamSpec* spec) { return spec->kind != ParamSpec::Kind::kSize; });
  return sizes;
}

// Shrinks sizes at random until the case fits. Sizes that the domain pins are left as they are.
void fit(Dice& dice, Case& subject, const Kernel& kernel, const Budget& budget) {
  const std::vector<const ParamSpec*> sizes = sizes_of(subject);
  for (int attempt = 0; attempt < kAttempts && !budget.covers(subject); ++attempt) {
    const ParamSpec& spec = *dice.pick(sizes);
    const SizeRange range(kernel, subject, spec.name);
    const int64_t size = subject.params.integer(spec.name);
    // The usual value of such a size is worth more than a large value of another.
    if (spec.is_often_default && subject.params.is(spec.name, spec.default_value) && !dice.one_in(4)) continue;
    // Whole tiles come off first, which keeps the size beside its edge.
    const int64_t half = size >= 512 ? size - size / 512 * 256 : (size + 1) / 2;
    if (range.listed.empty()) subject.params.set(spec.name, range.snap(half));
    settle(subject);
  }
}

// One size goes far beyond its usual limit, past what 15 or 16 bits or one grid hold, and the others become small.
void stretch(Dice& dice, Case& subject, const Kernel& kernel, const Budget& budget) {
  const std::vector<const ParamSpec*> sizes = sizes_of(subject);
  const ParamSpec* stretched = dice.pick(sizes);
  for (const ParamSpec* spec : sizes) {
    const SizeRange range(kernel, subject, spec->name);
    if (spec != stretched && range.listed.empty()) subject.params.set(spec->name, range.snap(dice.between(1, 3)));
  }
  const SizeRange range(kernel, subject, stretched->name);
  const int64_t beyond = dice.between(1, 300);
  const Case small = subject;
  for (int64_t power = int64_t{1} << std::min<int64_t>(dice.between(10, 18), 16); power > 0; power /= 2) {
    subject = small;
    subject.params.set(stretched->name, range.snap(power + beyond));
    settle(subject);
    if (budget.covers(subject)) return;
  }
}

Case draw_case(Dice& dice, const Kernel& kernel, double size_factor) {
  Case subject{.workload = kernel.workload};
  subject.values = draw_family(dice, kernel);
  subject.seed = dice.between(1, 999999);
  if (!kernel.configs.empty() && !dice.one_in(4)) subject.config = dice.pick(names_of(kernel.configs));

  const Contract& contract = subject.contract();
  for (const ParamSpec& spec : contract.params) {
    if (!spec.is_number() && spec.when.holds(subject.params))
      subject.params.set(spec.name, draw_choice(dice, kernel, spec));
  }
  // Now and then a real model's shape, with one size drawn anew; and now and then just a larger case.
  const bool is_large = dice.one_in(100);
  const std::vector<Case> models =
      is_large && dice.one_in(2) ? suite_cases(*kernel.workload, "models") : std::vector<Case>{};
  Params model = models.empty() ? Params{} : dice.pick(models).params;
  bool is_first_size = true;
  for (const ParamSpec* spec : contract.params_of(subject.params)) {
    if (!spec->is_number() || spec->kind == ParamSpec::Kind::kExtent) continue;
    const SizeRange range(kernel, subject, spec->name);
    int64_t size = 0;
    if (spec->kind == ParamSpec::Kind::kGap) {
      size = draw_gap(dice, *spec);
    } else if (model.has(spec->name)) {
      size = is_first_size ? dice.log_uniform(model.integer(spec->name)) * 2 : model.integer(spec->name);
      is_first_size = false;
    } else {
      size = draw_size(dice, range, *spec);
    }
    subject.params.set(spec->name, range.snap(size));
  }
  settle(subject);
  const bool is_stretched = !is_large && dice.one_in(100);
  const Budget& usual = is_large || is_stretched ? kRareBudget : kUsualBudget;
  const Budget budget{size_factor * usual.bytes, size_factor * usual.flops};
  if (is_stretched) stretch(dice, subject, kernel, budget);
  fit(dice, subject, kernel, budget);
  if (!is_large && !is_stretched && !kernel.is_script() && dice.one_in(100)) subject.others = dice.between(1, 3);
  return subject;
}

bool is_legal(const Kernel& kernel, const Case& subject) {
  try {
    subject.contract().complete(subject.params);
  } catch (const InputError&) {
    return false;
  }
  return !kernel.objection(subject);
}

// Nothing if it is past a limit of the domain, or would cost far more inside it.
std::optional<Case> fitted(const Kernel& kernel, const Case& original) {
  Case subject = original;
  subject.config = kAutoConfig;
  for (const ParamSpec& spec : subject.contract().params) {
    if (spec.is_number() || !spec.when.holds(subject.params)) continue;
    const std::vector<std::string> taken = kernel.choices(spec);
    if (taken.empty() || std::ranges::count(taken, subject.params.text(spec.name)) > 0) continue;
    subject.params.set(spec.name, taken.front());
    subject.params = subject.contract().rederive(subject.params);
  }
  for (const ParamSpec* spec : sizes_of(subject)) {
    const SizeRange range(kernel, subject, spec->name);
    const int64_t size = subject.params.integer(spec->name);
    if (range.listed.empty()) subject.params.set(spec->name, std::max(size, range.snap(size)));
  }
  settle(subject);
  const Budget budget{std::max(4 * least_bytes(original.tensors()), kUsualBudget.bytes),
                      std::max(4 * original.flops(), kUsualBudget.flops)};
  if (!is_legal(kernel, subject) || !budget.covers(subject)) return std::nullopt;
  subject.config = original.config;
  return subject;
}

}  // namespace

void settle(Case& subject) {
  if (subject.workload->make_legal != nullptr) subject.workload->make_legal(subject.params);
  subject.params = subject.contract().rederive(subject.params);
}

std::optional<Case> generate_case(const Kernel& kernel, uint64_t seed, int64_t index, double size) {
  for (uint64_t attempt = 0; attempt < kAttempts; ++attempt) {
    Dice dice({seed, static_cast<uint64_t>(index), attempt, 0});
    Case subject = draw_case(dice, kernel, size);
    if (is_legal(kernel, subject)) return subject;
  }
  return std::nullopt;
}

std::vector<Case> fitted_cases(const std::vector<const Kernel*>& kernels, const std::vector<Case>& suite) {
  std::set<std::string> lines;
  for (const Case& subject : suite) lines.insert(subject.line());
  std::vector<Case> cases;
  for (const Kernel* kernel : kernels) {
    for (const Case& subject : suite) {
      const std::optional<Case> moved = subject.workload == kernel->workload ? fitted(*kernel, subject) : std::nullopt;
      if (moved && lines.insert(moved->line()).second) cases.push_back(*moved);
    }
  }
  return cases;
}

}  // namespace ulpgate
