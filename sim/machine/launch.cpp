#include "sim/machine/launch.hpp"

#include <algorithm>
#include <utility>

#include "sim/isa/floats.hpp"

namespace ulpgate::sim {
namespace {

constexpr uint32_t kLdsGranule = 1280, kSimds = 4;
constexpr uint32_t kDynamicStackBytes = 16 * 1024;
constexpr size_t kMostFindings = 100;

// The part of HSA's dispatch packet that kernels read.
struct DispatchPacket {
  uint16_t header, dimensions;
  std::array<uint16_t, 4> workgroup_size;
  Dim3 grid_size;
  uint32_t scratch_bytes, lds_bytes;
  std::array<uint64_t, 4> rest;
};

uint32_t divide_up(uint32_t value, uint32_t step) { return (value + step - 1) / step; }

uint16_t dimensions(const Geometry& geometry) {
  const auto is_used = [&](int axis) { return geometry.grid[axis] > 1 || geometry.block[axis] > 1; };
  return is_used(2) ? 3 : is_used(1) ? 2 : 1;
}

// Remainders, offsets, and the buffers of services that the simulator lacks are 0.
uint64_t hidden_value(const std::string& kind, const Geometry& geometry) {
  if (kind.starts_with("hidden_block_count_")) return geometry.grid.at(kind.back() - 'x');
  if (kind.starts_with("hidden_group_size_")) return geometry.block.at(kind.back() - 'x');
  if (kind == "hidden_grid_dims") return dimensions(geometry);
  return kind == "hidden_dynamic_lds_size" ? geometry.dynamic_lds_bytes : 0;
}

}  // namespace

uint32_t resident_workgroups(const Kernel& kernel, uint32_t work_items, uint32_t dynamic_lds_bytes) {
  const uint32_t waves_per_simd = std::min(8U, 512 / kernel.descriptor.vector_registers());
  const uint32_t granules = divide_up(kernel.descriptor.lds_bytes + dynamic_lds_bytes, kLdsGranule);
  return std::min(kSimds * waves_per_simd / divide_up(work_items, kLanes),
                  kMostLdsBytes / kLdsGranule / std::max(granules, 1U));
}

Launch::Launch(Machine& machine, const Settings& given_settings, Module& given_module, const Kernel& given_kernel,
               const Geometry& geometry, std::span<const uint8_t> arguments)
    : settings(given_settings),
      memory(machine.memory),
      batches(machine.batches),
      module(given_module),
      kernel(given_kernel),
      machine_(machine),
      geometry_(geometry) {
  ++machine.launches;
  batches.reset();
  write_arguments(arguments);
}

Launch::~Launch() { memory.free(arguments_->address()); }

// The dispatch packet comes first, then the arguments, then room for the compiler's widest scalar load.
void Launch::write_arguments(std::span<const uint8_t> arguments) {
  const Descriptor& descriptor = kernel.descriptor;
  const size_t preloaded_end = size_t{4} * (descriptor.preload_offset() + descriptor.preload_length());
  const size_t bytes = std::max({arguments.size(), size_t{kernel.argument_bytes}, preloaded_end});
  arguments_ = &memory.allocate(sizeof(DispatchPacket) + bytes + 64, true);

  DispatchPacket packet{0, dimensions(geometry_), {}, {}, descriptor.scratch_bytes, lds_bytes(), {}};
  for (int axis = 0; axis < 3; ++axis) {
    packet.workgroup_size[axis] = geometry_.block[axis];
    packet.grid_size[axis] = geometry_.block[axis] * geometry_.grid[axis];
  }
  std::memcpy(arguments_->data(), &packet, sizeof packet);
  uint8_t* segment = arguments_->data() + sizeof packet;
  std::ranges::copy(arguments, segment);
  for (const Argument& argument : kernel.arguments) {
    if (!argument.is_hidden()) continue;
    const uint64_t value = hidden_value(argument.kind, geometry_);
    std::memcpy(segment + argument.offset, &value, std::min<size_t>(argument.size, sizeof value));
  }
  list_user_sgprs(arguments_->address());
}

void Launch::list_user_sgprs(uint64_t packet_address) {
  const Descriptor& descriptor = kernel.descriptor;
  // By enable bit: scratch descriptor, dispatch, queue and argument pointers, dispatch id, flat scratch, scratch size.
  const std::array<std::pair<int, uint64_t>, 7> fields{{{4, 0},
                                                        {2, packet_address},
                                                        {2, 0},
                                                        {2, packet_address + sizeof(DispatchPacket)},
                                                        {2, machine_.launches},
                                                        {2, 0},
                                                        {1, descriptor.scratch_bytes}}};
  for (size_t bit = 0; bit < fields.size(); ++bit) {
    if ((descriptor.user_sgpr_enables >> bit & 1) == 0) continue;
    for (int i = 0; i < fields[bit].first; ++i) user_sgprs_.push_back(fields[bit].second >> 32 * (i % 2));
  }
  const auto* dwords = reinterpret_cast<const uint32_t*>(arguments_->data() + sizeof(DispatchPacket));
  std::copy_n(dwords + descriptor.preload_offset(), descriptor.preload_length(), std::back_inserter(user_sgprs_));
}

Dim3 Launch::index_of(uint32_t workgroup) const {
  const Dim3& grid = geometry_.grid;
  return {workgroup % grid[0], workgroup / grid[0] % grid[1], workgroup / grid[0] / grid[1]};
}

void Launch::set_up(Wave& wave, uint32_t workgroup) const {
  const Descriptor& descriptor = kernel.descriptor;
  Registers& registers = wave.registers;
  const uint32_t vgprs = std::min(descriptor.vgprs(), descriptor.vector_registers());
  registers.reset(static_cast<int>(vgprs), static_cast<int>(std::min(descriptor.vector_registers() - vgprs, 256U)));
  const auto set = [&](uint32_t reg, uint32_t value) {
    registers.scalar(static_cast<int>(reg)) = value;
    registers.define(static_cast<int>(reg));
  };
  for (size_t i = 0; i < user_sgprs_.size(); ++i) set(i, user_sgprs_[i]);
  uint32_t next = descriptor.user_sgprs();
  const Dim3 index = index_of(workgroup);
  for (int axis = 0; axis < 3; ++axis) {
    if (descriptor.has_workgroup_id(axis)) set(next++, index[axis]);
  }

  const Dim3& block = geometry_.block;
  const uint32_t first = wave.index * kLanes, count = std::min<uint32_t>(work_items() - first, kLanes);
  Dim3 item{first % block[0], first / block[0] % block[1], first / block[0] / block[1]};
  for (uint32_t lane = 0; lane < count; ++lane) {
    registers.vector(kFirstVgpr)[lane] = item[0] | item[1] << 10 | item[2] << 20;
    for (int axis = 0; axis < 3 && ++item[axis] == block[axis]; ++axis) item[axis] = 0;
  }
  const uint64_t exec = kAllLanes >> (kLanes - count);
  registers.define(kFirstVgpr, exec);
  set(kExec, exec);
  set(kExec + 1, exec >> 32);

  // The first 256 bytes of a kernel that preloads do the same for firmware that cannot.
  wave.pc = module.address() + kernel.entry + (descriptor.preload_length() > 0 ? 256 : 0);
  const uint32_t rsrc1 = descriptor.rsrc1;
  wave.mode = (rsrc1 >> 12 & 0xFF) | (rsrc1 >> 21 & 1) * kModeDx10Clamp | (rsrc1 >> 23 & 1) * kModeIeee |
              (rsrc1 >> 26 & 1) * kModeSaturates;
  wave.has_harsh_sums = settings.has_harsh_sums;
  const size_t scratch =
      size_t{kLanes} * (descriptor.scratch_bytes + (descriptor.has_dynamic_stack() ? kDynamicStackBytes : 0));
  wave.scratch.assign(scratch, 0xFF);
  wave.scratch_undefined.assign(scratch, 0xFF);
}

bool Launch::is_first(Fault fault, uint64_t pc) {
  // A kernel with a fault asks in every lane of every pass.
  thread_local std::array<uint64_t, 3> last{};
  const std::array<uint64_t, 3> question{machine_.launches, pc, static_cast<uint64_t>(fault)};
  if (std::exchange(last, question) == question) return false;
  const std::lock_guard lock(mutex_);
  const auto first = reported_.lower_bound({fault, 0});
  if (reported_.contains({fault, pc})) return false;
  const auto of_this_fault = std::distance(first, reported_.upper_bound({fault, ~uint64_t{0}}));
  return static_cast<size_t>(of_this_fault) < kMostFindings && reported_.emplace(fault, pc).second;
}

void Launch::add(Finding finding) {
  finding.is_warning =
      settings.warns_on_lds && (finding.fault == Fault::kMissingWait || finding.fault == Fault::kLdsRace);
  const std::lock_guard lock(mutex_);
  result_.findings.push_back(std::move(finding));
}

bool Launch::stop(Fault fault) {
  if (is_stopped_.exchange(true)) return false;
  result_.stopped_by = fault;
  return true;
}

}  // namespace ulpgate::sim
