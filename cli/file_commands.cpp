// reference, compare and report.
#include "cli/commands.hpp"
#include "fuzz/merge.hpp"
#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/cases/case_file.hpp"
#include "verify/comparison.hpp"
#include "verify/io/files.hpp"
#include "verify/judge/golden.hpp"

namespace ulpgate::cli {
namespace {

void record_and_show(Context& context, Record record) {
  context.ledger.mark_if_known(record);
  context.console.show(record);
  context.ledger.add(std::move(record));
}

}  // namespace

void write_reference(Context& context) {
  const Options& options = context.options;
  if (options.output_file.empty()) throw InputError("reference needs -o FILE, or --check");
  if (options.cases.size() != 1) throw InputError("reference -o takes one case; put a case line in quotes");
  const Case subject = load_case(options.cases.front());
  require_writable(options.output_file);
  write_case_file(options.output_file, subject);
  context.console.line("wrote " + printable(options.output_file) + ": " + printable(subject.line()));
}

void check_references(Context& context) {
  for (const std::string& path : context.options.cases) {
    const CaseFile file = read_case_file(path);
    const Verdict verdict =
        file.expected.empty() ? Verdict::skipped("it has no expected.* tensor") : Verdict::of(check_model(file));
    Record record{"reference", "", path, verdict};
    record.line = file.stored.line();
    record.repeat_command = shell_word(context.options.program) + " reference --check -- " + shell_word(path);
    record_and_show(context, record);
  }
}

void compare(Context& context) {
  const Options& options = context.options;
  const Case subject = load_case(options.cases.front());
  const Profile profile = context.tolerances().profile(options.profile, subject.contract().name);
  const Tensors got = read_outputs(options.outputs, subject);

  Record record{"compare", "", subject.name(), compare_outputs(subject, profile, got)};
  record.line = subject.line();
  record.repeat_command = shell_word(options.program) + " compare --profile=" + shell_word(profile.name) +
                          (options.tolerances.empty() ? "" : " --tolerances=" + shell_word(options.tolerances)) +
                          " -- " + shell_word(subject.name()) + " " + shell_word(options.outputs);
  context.console.line("profile " + printable(profile.name));
  record_and_show(context, record);
}

void report(Context& context) {
  merge_logs(context.options.logs, context.options.partial, context.ledger, context.console);
}

}  // namespace ulpgate::cli
