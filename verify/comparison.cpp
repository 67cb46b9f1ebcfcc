#include "verify/comparison.hpp"

#include "reference/text.hpp"
#include "verify/io/memory.hpp"
#include "verify/judge/diagnosis.hpp"
#include "verify/judge/judge.hpp"
#include "verify/trial.hpp"

namespace ulpgate {

Verdict compare_outputs(const Case& subject, const Profile& profile, const Tensors& got) {
  require_memory("case " + quote(subject.name()), subject.memory_bytes(1));
  const auto inputs = own_inputs(subject);
  const bool is_random = has_zero_mean_inputs(subject);
  const Expectations expected = subject.contract().model({subject.params, *inputs, profile, /*all_outputs=*/true,
                                                          /*zero_mean_inputs=*/true, /*noise_is_advice=*/!is_random});
  Judgement judgement = judge_outputs(expected, got, is_random ? NoiseUse::kTest : NoiseUse::kAdvice);
  if (judgement.failure) {
    judgement.failure->likely_cause =
        likely_cause(*subject.workload, {subject.params, *inputs, profile, true, is_random}, expected, got);
  }
  return Verdict::of(std::move(judgement));
}

}  // namespace ulpgate
