// list.
#include <fmt/core.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/cases/families.hpp"
#include "verify/device/selection.hpp"

namespace ulpgate::cli {
namespace {

void list_kernels(Console& console, const Selection& selection) {
  const Device& device = *selection.device;
  console.line(fmt::format("  {}: {}", device.name(), printable(device.info().description)));
  for (const Kernel* kernel : selection.kernels) {
    console.line(fmt::format("    kernel {}: {}, profile {}{}{}", kernel->name, kernel->workload->contract.name,
                             kernel->profile.empty() ? "by default" : printable(kernel->profile),
                             kernel->has(ULPGATE_DETERMINISTIC) ? ", deterministic" : "",
                             kernel->has(ULPGATE_CAPTURABLE) ? ", capturable" : ""));
    console.line("      takes " + kernel->describe_limits());
    if (!kernel->configs.empty()) console.line("      configs " + join(names_of(kernel->configs), " "));
  }
}

void list_devices(Context& context) {
  const Options& options = context.options;
  if (!options.device.empty() || !options.kernels.empty()) {
    list_kernels(context.console, select_kernels({options.device, options.kernels, options.ops, options.domain}));
    return;
  }
  for (const DeviceKind& kind : device_kinds()) {
    try {
      list_kernels(context.console, select_kernels({kind.name, {}, options.ops}));
    } catch (const InputError& error) {
      context.console.line(fmt::format("  {}: not available ({})", kind.name, error.what()));
    }
  }
}

void list_operator(Console& console, const Workload& workload) {
  console.line(fmt::format("  {}: {}", workload.contract.name, workload.contract.summary));
  for (const ParamSpec& spec : workload.contract.params) {
    const std::string when = spec.when.text();
    const bool is_listed = !spec.is_number() && spec.kind != ParamSpec::Kind::kReal;
    console.line(fmt::format("    {}={}{}", spec.name, is_listed ? join(spec.choices, "|") : spec.default_value,
                             when.empty() ? "" : "  (where " + when + ")"));
  }
  console.line("    values=" + join(workload.families, "|"));
  std::vector<std::string> suites;
  suites.reserve(workload.suites.size());
  for (const auto& [name, lines] : workload.suites) {
    suites.push_back(fmt::format("{} ({})", name, suite_cases(workload, name).size()));
  }
  console.line("    suites: " + join(suites, ", "));
}

}  // namespace

void list(Context& context) {
  Console& console = context.console;
  const Tolerances tolerances = context.tolerances();
  std::vector<const Workload*> shown;
  shown.reserve(context.options.ops.size());
  for (const std::string& op : context.options.ops) shown.push_back(&workload_named(op));

  console.line("Devices and their kernels");
  list_devices(context);
  console.line("Operators (the first value of each key is its default)");
  for (const Workload* workload : shown.empty() ? workloads() : shown) list_operator(console, *workload);
  console.line("Value families");
  for (const Family& family : families()) console.line(fmt::format("  {:<12}{}", family.name, family.summary));
  console.line("Profiles");
  for (const auto& [name, profile] : tolerances.profiles()) {
    console.line(fmt::format("  {:<11} {}", printable(name), profile.description));
  }
}

}  // namespace ulpgate::cli
