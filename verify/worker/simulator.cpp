#include "verify/worker/simulator.hpp"

#include <algorithm>

#include "verify/worker/plugins.hpp"

namespace ulpgate {
namespace {

void add_finding(const ulpgate_sim_finding* finding, void* context) {
  static_cast<std::vector<protocol::Finding>*>(context)->push_back(
      {finding->kind, finding->text, finding->is_warning != 0});
}

void add_launch(const ulpgate_sim_launch* launch, void* context) {
  std::map<std::string, uint64_t>& counts = static_cast<protocol::Work*>(context)->counts;
  const auto add = [&](const char* name, uint64_t count) { counts[name] += count; };
  const auto raise = [&](const char* name, uint64_t count) { counts[name] = std::max(counts[name], count); };
  static_cast<protocol::Work*>(context)->reached[launch->kernel] = launch->reached;
  add("launches", 1);
  add("workgroups", launch->workgroups);
  add("instructions", launch->instructions);
  add("scalar_instructions", launch->scalar_instructions);
  add("vector_instructions", launch->vector_instructions);
  add("matrix_instructions", launch->matrix_instructions);
  add("lds_instructions", launch->lds_instructions);
  add("memory_instructions", launch->memory_instructions);
  add("loaded_bytes", launch->loaded_bytes);
  add("stored_bytes", launch->stored_bytes);
  add("lds_conflict_cycles", launch->lds_conflict_cycles);
  raise("vgprs", launch->vgprs);
  raise("agprs", launch->agprs);
  raise("sgprs", launch->sgprs);
  raise("spills", launch->spills);
  raise("scratch_bytes", launch->scratch_bytes);
  raise("lds_bytes", launch->lds_bytes);
  uint64_t& occupancy = counts.try_emplace("waves_per_simd", launch->waves_per_simd).first->second;
  occupancy = std::min<uint64_t>(occupancy, launch->waves_per_simd);
}

}  // namespace

Simulator::Simulator(const std::string& path) : api_(load_simulator(path)) { configure({}); }

void Simulator::configure(const protocol::Simulation& simulation) const {
  ulpgate_sim_settings settings{};
  settings.seed = simulation.schedule;
  settings.threads = simulation.threads;
  settings.harsh_sums = simulation.harsh_sums ? 1 : 0;
  settings.warn_on_lds = simulation.warns_on_lds ? 1 : 0;
  api_->configure(&settings);
}

std::vector<protocol::Finding> Simulator::take_findings() const {
  std::vector<protocol::Finding> findings;
  api_->take_findings(add_finding, &findings);
  return findings;
}

protocol::Work Simulator::take_work(const std::vector<void*>& buffers) const {
  protocol::Work work;
  api_->take_launches(add_launch, &work);
  for (const void* buffer : buffers) {
    protocol::Traffic& traffic = work.buffers.emplace_back();
    if (buffer != nullptr) api_->take_traffic(buffer, &traffic.loaded_bytes, &traffic.stored_bytes);
  }
  return work;
}

}  // namespace ulpgate
