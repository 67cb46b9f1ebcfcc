// The LDS's usual access, a whole wave at a time. lds.cpp has every other, and says what is wrong.
#include "sim/machine/lds.hpp"

namespace ulpgate::sim {
namespace {

using Four = uint32_t __attribute__((vector_size(16)));

Four four_at(const uint32_t* first) {
  Four four;
  std::memcpy(&four, first, sizeof four);
  return four;
}

}  // namespace

bool Lds::holds_dwords(uint64_t lanes, const Lanes& addresses, uint32_t bytes) const {
  if (bytes > bytes_) return false;
  const uint32_t last = bytes_ - bytes;
  Lanes is_odd;
  for (int lane = 0; lane < kLanes; ++lane)
    is_odd[lane] = addresses[lane] % 4 | static_cast<uint32_t>(addresses[lane] > last);
  return (lanes_with(is_odd.data()) & lanes) == 0;
}

// Reading again after a refusal does no harm.
template <int kDwords>
bool Lds::read_dwords(uint64_t lanes, const Lanes& addresses, Transfer& transfer) {
  if (!holds_dwords(lanes, addresses, 4 * kDwords)) return false;
  const Mark now = mark_ | 15, *writes = writes_.data();
  const size_t stride = read_stride_;
  Mark* reads = &reads_[wave_->index];
  const uint8_t *data = data_.data(), *undefined = undefined_.data();
  Mark harmless_write = 0;
  uint32_t undefined_bits = 0;
  for (; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    const size_t first = addresses[lane] / 4;
    std::memcpy(transfer.data_of(lane), data + 4 * first, sizeof(uint32_t) * kDwords);
    std::array<uint32_t, kDwords> bits;
    std::memcpy(bits.data(), undefined + 4 * first, sizeof bits);
    Mark others = 0;
    for (size_t i = 0; i < kDwords; ++i) {
      undefined_bits |= bits[i];
      others |= writes[first + i] ^ harmless_write;
      reads[(first + i) * stride] = now;
    }
    for (size_t i = 0; others != 0 && i < kDwords; ++i) {
      harmless_write = writes[first + i];
      if (harmless_write > harmless_[harmless_write % harmless_.size()]) return false;
    }
  }
  return undefined_bits == 0;
}

template <int kDwords>
bool Lds::write_dwords(uint64_t lanes, const Lanes& addresses, const Transfer& transfer) {
  if (transfer.has_undefined || !holds_dwords(lanes, addresses, 4 * kDwords)) return false;
  Mark* writes = writes_.data();
  const size_t stride = read_stride_;
  Four later{};
  for (size_t wave = 0; wave < stride; wave += 4) {
    const Four limits = four_at(&harmless_[wave]);
    Four latest{};
    for_each_lane(lanes, [&](int lane) {
      const Mark* reads = &reads_[addresses[lane] / 4 * stride + wave];
      for (size_t i = 0; i < kDwords; ++i) {
        const Four marks = four_at(reads + i * stride);
        latest = marks > latest ? marks : latest;
      }
    });
    later |= latest > limits;
  }
  bool is_suspect = (later[0] | later[1] | later[2] | later[3]) != 0;
  for_each_lane(lanes, [&](int lane) {
    const Mark* marks = writes + addresses[lane] / 4;
    for (size_t i = 0; i < kDwords; ++i) is_suspect |= marks[i] > harmless_[marks[i] % harmless_.size()];
  });
  if (is_suspect) return false;

  const Mark now = mark_ | wave_->index;
  uint8_t *data = data_.data(), *undefined = undefined_.data();
  for_each_lane(lanes, [&](int lane) {
    const size_t address = addresses[lane];
    std::memcpy(data + address, transfer.data[lane].data(), sizeof(uint32_t) * kDwords);
    std::memset(undefined + address, 0, sizeof(uint32_t) * kDwords);
    for (size_t i = 0; i < kDwords; ++i) writes[address / 4 + i] = now;
  });
  return true;
}

void Lds::read(uint64_t lanes, const Lanes& addresses, uint32_t bytes, Transfer& transfer) {
  const bool is_done = (bytes == 16 && read_dwords<4>(lanes, addresses, transfer)) ||
                       (bytes == 8 && read_dwords<2>(lanes, addresses, transfer)) ||
                       (bytes == 4 && read_dwords<1>(lanes, addresses, transfer));
  if (!is_done) for_each_lane(lanes, [&](int lane) { read_lane(lane, addresses[lane], bytes, transfer); });
}

void Lds::write(uint64_t lanes, const Lanes& addresses, uint32_t bytes, Transfer& transfer) {
  const bool is_done = (bytes == 16 && write_dwords<4>(lanes, addresses, transfer)) ||
                       (bytes == 8 && write_dwords<2>(lanes, addresses, transfer)) ||
                       (bytes == 4 && write_dwords<1>(lanes, addresses, transfer));
  if (!is_done) for_each_lane(lanes, [&](int lane) { write_lane(lane, addresses[lane], bytes, transfer); });
}

}  // namespace ulpgate::sim
