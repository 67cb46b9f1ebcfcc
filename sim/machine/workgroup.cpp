#include "sim/machine/workgroup.hpp"

#include <algorithm>

#include "sim/isa/decoder.hpp"
#include "sim/isa/floats.hpp"
#include "sim/machine/launch.hpp"

namespace ulpgate::sim {
namespace {

using Status = Wave::Status;

constexpr uint64_t kStepsInSlice = 1 << 16, kLongestCircle = 256;

// The instruction with its operands moved by m0, as s_set_gpr_idx_on and s_movrel* ask.
Instruction indexed(Wave& wave, Instruction in) {
  const uint32_t m0 = wave.registers.scalar(kM0);
  const auto move = [&](Operand& operand, uint32_t by) {
    const uint32_t end = operand.reg >= kFirstAgpr ? kRegisters : operand.is_vector() ? kFirstAgpr : kVcc;
    if (uint64_t{by} + operand.reg + operand.count > end) {
      wave.stop(Fault::kOutOfBounds, wave.first_active_lane(),
                "the index " + std::to_string(by) + " leaves the registers");
    }
    operand.reg += by;
  };
  if (in.opcode->unit == Unit::kScalar) {
    move(in.operands[(in.traits & kIndexesDest) != 0 ? 0 : 1], m0);
  } else {
    for (int i = 0; i < in.operand_count; ++i) {
      const int enable = i < in.opcode->dests ? 15 : 12 + i - in.opcode->dests;
      if (in.operands[i].is_vector() && (m0 >> enable & 1) != 0) move(in.operands[i], m0 & 0xFF);
    }
  }
  list_registers(in);
  return in;
}

void apply_doubts(Wave& wave, const Instruction& in) {
  wave.has_doubts = false;
  for (int i = 0; i < in.opcode->dests; ++i) {
    if (!in.operands[i].is_vector()) continue;
    Lanes undefined = wave.registers.undefined_bits(in.operands[i].reg);
    for (int lane = 0; lane < kLanes; ++lane) undefined[lane] |= wave.doubts[lane];
    wave.registers.set_undefined(in.operands[i].reg, undefined.data());
  }
}

inline void execute(Wave& wave, const Instruction& in) {
  uint64_t states = 0;
  for (int i = 0; i < in.span_count; ++i) states |= wave.registers.states(in.spans[i]);
  states == 0 ? in.opcode->run(wave, in) : run_with_checks(wave, in);
  if (wave.has_doubts) apply_doubts(wave, in);
}

}  // namespace

Stamp Wave::issue(Counter counter, const Operand& dest) {
  const Stamp stamp = group->next_stamp();
  scoreboard.issue(counter, stamp, dest, registers);
  return stamp;
}

bool Wave::should_report(Fault fault) const { return group->launch().is_first(fault, last_pc); }

void Wave::report(Fault fault, int lane, const std::string& cause) const {
  group->launch().add(make_finding(fault, cause, group->site(*this, lane)));
}

void Wave::stop(Fault fault, int lane, const std::string& cause) const {
  if (group->launch().stop(fault)) report(fault, lane, cause);
  throw Stopped{};
}

void Wave::stop_unsupported(const char* what) const {
  stop(Fault::kUnsupported, first_active_lane(), std::string("the simulator does not run ") + what);
}

Site Workgroup::site(const Wave& wave, int lane) const {
  return {launch_->module.object(), &launch_->kernel, code_address(wave), launch_->index_of(number_), wave.index, lane};
}

std::string Workgroup::describe_code(uint64_t address) const {
  const std::string line = launch_->module.object()->source_line(address);
  return hex(address) + (line.empty() ? "" : " (" + line + ")");
}

void Workgroup::start_wave(Wave& wave, int index) {
  wave.group = this;
  wave.index = index;
  wave.status = Status::kRunning;
  wave.skips_vectors = wave.indexes_vgprs = wave.has_doubts = false;
  wave.polls = {};
  wave.scoreboard.reset(stamp_);
  launch_->set_up(wave, number_);
  wave.last_pc = wave.pc;
  if ((wave.mode & kModeRounding) != 0) wave.stop_unsupported("rounding other than to nearest");
}

void Workgroup::start(Launch& launch, uint32_t number) {
  launch_ = &launch;
  number_ = number;
  image_address_ = launch.module.address();
  steps_left_ = launch.settings.max_steps;
  const int count = launch.waves_in_workgroup();
  lds.reset(launch.lds_bytes(), count, stamp_);
  visibility.reset(launch.batches, number);
  waves_.clear();
  for (int index = 0; index < count; ++index) {
    if (std::ssize(storage_) == index) storage_.push_back(std::make_unique_for_overwrite<Wave>());
    waves_.push_back(storage_[index].get());
    start_wave(*waves_.back(), index);
  }
  random_ = mix(launch.settings.seed) + number;
  // Kernels with known races count on their waves keeping pace with one another.
  const bool keeps_pace = launch.settings.seed == 0 || launch.settings.warns_on_lds;
  longest_turn_ = keeps_pace ? 1 : 8U << draw() % 6;
  shuffle_waves();
}

void Workgroup::shuffle_waves() {
  if (launch_->settings.seed == 0) return;
  for (size_t i = waves_.size(); i > 1; --i) std::swap(waves_[i - 1], waves_[draw() % i]);
}

inline const Instruction& Workgroup::fetch(Wave& wave) {
  const uint64_t address = wave.pc - image_address_;
  const Instruction* in = launch_->module.decoded(address);
  if (in == nullptr && launch_->module.object()->code_at(address).empty()) {
    wave.stop(Fault::kOutOfBounds, wave.first_active_lane(),
              "the program goes on at " + hex(address) + ", outside its code");
  }
  wave.last_pc = wave.pc;
  try {
    return in != nullptr ? *in : launch_->module.decode(address);
  } catch (const Unsupported& unsupported) {
    wave.stop_unsupported(unsupported.what.c_str());
  }
}

inline void Workgroup::step(Wave& wave) {
  const Instruction& in = fetch(wave);
  const Unit unit = in.opcode->unit;
  wave.pc += in.size;
  ++work.instructions[static_cast<int>(unit)];
  if (wave.skips_vectors && unit != Unit::kScalar) return;
  if ((wave.indexes_vgprs && unit == Unit::kVector) || (in.traits & (kIndexesSource | kIndexesDest)) != 0) {
    return execute(wave, indexed(wave, in));
  }
  execute(wave, in);
}

inline uint32_t Workgroup::run_turn(Wave& wave) {
  const uint32_t length = longest_turn_ == 1 ? 1 : 1 + (draw() & (longest_turn_ - 1));
  uint32_t steps = 0;
  for (; steps < length && wave.status == Status::kRunning; ++steps) step(wave);
  return steps;
}

// Runs on, to see whether the wave comes back to this very state without a store. If all do, none can free another.
bool Workgroup::runs_in_circles(Wave& wave, uint64_t& steps) {
  if (wave.status != Status::kRunning) return wave.status != Status::kPolling;
  const uint64_t pc = wave.pc;
  const std::vector<uint32_t> values = wave.registers.values();
  for (uint64_t i = 0; i < kLongestCircle && wave.status == Status::kRunning; ++i) {
    const Instruction& in = fetch(wave);
    if ((in.traits & kAccessesMemory) != 0 && (in.operands[kStored].exists() || in.to_lds)) return false;
    step(wave);
    ++steps;
    if (wave.pc == pc) return wave.status == Status::kRunning && wave.registers.values() == values;
  }
  return false;
}

void Workgroup::pass_barrier() {
  for (Wave* wave : waves_) {
    lds.synchronize(*wave);
    if (wave->status == Status::kAtBarrier) wave->status = Status::kRunning;
  }
  visibility.pass_barrier();
  shuffle_waves();
}

Workgroup::Outcome Workgroup::run(uint64_t& total_steps) {
  const auto any = [&](Status status) {
    return std::ranges::any_of(waves_, [=](const Wave* wave) { return wave->status == status; });
  };
  for (Wave* wave : waves_) {
    if (wave->status == Status::kPolling) wave->status = Status::kRunning;
  }
  has_progressed = false;
  Outcome outcome = Outcome::kBusy;
  uint64_t steps = 0;
  bool has_passed_barrier = false;
  while (steps < std::min(kStepsInSlice, steps_left_) && outcome == Outcome::kBusy) {
    const uint64_t before = steps;
    for (Wave* wave : waves_) steps += run_turn(*wave);
    if (steps != before) continue;
    if (any(Status::kPolling)) {
      outcome = Outcome::kWaiting;
    } else if (any(Status::kAtBarrier)) {
      pass_barrier();
      has_passed_barrier = true;
    } else {
      outcome = Outcome::kFinished;
    }
  }
  if (outcome == Outcome::kBusy && !has_passed_barrier && any(Status::kRunning) &&
      std::ranges::all_of(waves_, [&](Wave* wave) { return runs_in_circles(*wave, steps); })) {
    stop_as_stuck("repeats itself without changing anything");
  }
  total_steps += steps;
  has_progressed |= outcome != Outcome::kWaiting;
  // How long it waits for others does not count against it.
  if (has_progressed) steps_left_ -= std::min(steps, steps_left_);
  if (steps_left_ == 0 && (any(Status::kRunning) || any(Status::kPolling) || any(Status::kAtBarrier))) {
    stop_as_stuck("has run " + std::to_string(launch_->settings.max_steps) + " instructions without ending");
  }
  return outcome;
}

void Workgroup::stop_as_stuck(const std::string& why) const {
  const auto first = [&](auto is_wanted) -> const Wave* {
    const auto found = std::ranges::find_if(waves_, is_wanted, &Wave::status);
    return found == waves_.end() ? nullptr : *found;
  };
  const Wave* held = first([](Status status) { return status == Status::kAtBarrier; });
  const Wave* looping = first([](Status status) { return status == Status::kRunning || status == Status::kPolling; });
  if (held == nullptr || looping == nullptr) {
    const Wave& wave = held != nullptr ? *held : *looping;
    wave.stop(Fault::kEndlessLoop, wave.first_active_lane(), "the workgroup " + why);
  }
  held->stop(Fault::kStuckBarrier, held->first_active_lane(),
             "wave " + std::to_string(looping->index) + " loops at " + describe_code(code_address(*looping)) +
                 " and does not reach the barrier, and the workgroup " + why);
}

void Workgroup::observe(Wave& wave, uint64_t address, const Transfer& transfer) {
  visibility.observe();
  uint64_t digest = address;
  for (const auto& lane : transfer.data) {
    digest = mix(digest + (lane[0] ^ std::rotl(lane[2], 7))) + (lane[1] ^ std::rotl(lane[3], 7));
  }
  auto poll = std::ranges::find(wave.polls, wave.last_pc, &Wave::Poll::pc);
  if (poll == wave.polls.end()) {
    std::shift_right(wave.polls.begin(), wave.polls.end(), 1);
    poll = wave.polls.begin();
  } else if (poll->digest == digest) {
    wave.status = Status::kPolling;
    return;
  }
  *poll = {wave.last_pc, digest};
  has_progressed = true;
}

}  // namespace ulpgate::sim
