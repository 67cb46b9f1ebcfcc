#include "sim/machine/visibility.hpp"

#include <utility>

#include "sim/machine/allocation.hpp"

namespace ulpgate::sim {
namespace {

constexpr uint32_t kMostBatches = 1 << 22;

}  // namespace

Batches::Batches() : table_(map_pages(kMostBatches * sizeof(Batch))) {}

uint32_t Batches::open(uint32_t workgroup, bool is_coherent) {
  const uint32_t number = count_ < kMostBatches ? ++count_ : kMostBatches;
  if (number >= kMostBatches) return 0;
  new (&(*this)[number]) Batch{workgroup, is_coherent, is_coherent ? tick() : 0, 0};
  return number;
}

void Visibility::reset(Batches& batches, uint32_t workgroup) {
  *this = {};
  batches_ = &batches;
  workgroup_ = workgroup;
}

void Visibility::note_finished_releases() {
  for (const Release& release : releases_) {
    if (release.covers > written_back_ && release.is_done()) written_back_ = release.covers;
  }
}

void Visibility::signal() {
  if (published_ < released_.size()) note_finished_releases();
  for (; published_ < written_back_; ++published_) {
    const uint32_t number = released_[published_];
    Batches::Batch& batch = (*batches_)[number];
    if (!batch.is_coherent) batch.published = batches_->tick();
    batch.overtaken_by = 0;
    std::erase_if(overtaken_, [=](const InFlight& store) { return store.batch == number; });
  }
}

uint32_t Visibility::store(const Wave& wave, Stamp stamp, bool is_coherent) {
  uint32_t& batch = is_coherent ? coherent_[wave.index].batch : plain_[wave.index];
  if (batch == 0) batch = batches_->open(workgroup_, is_coherent);
  if (is_coherent) {
    coherent_[wave.index] = {{&wave, stamp}, batch};
    signal();
  }
  return batch;
}

uint32_t Visibility::exchange(uint64_t address) {
  for (InFlight& open : coherent_) {
    if (open.batch != 0) overtaken_.push_back(std::exchange(open, {}));
  }
  signal();
  last_exchange_ = static_cast<uint32_t>(address * 0x9E3779B97F4A7C15 >> 32) | 1;
  std::erase_if(overtaken_, [&](const InFlight& store) {
    (*batches_)[store.batch].overtaken_by = store.is_done() ? 0 : last_exchange_;
    return store.is_done();
  });
  if (exchanges_ == 0) exchanges_ = batches_->open(workgroup_, true);
  return exchanges_;
}

void Visibility::release(const Wave& wave, Stamp stamp) {
  for (const uint32_t batch : {std::exchange(plain_[wave.index], 0), std::exchange(coherent_[wave.index], {}).batch}) {
    if (batch != 0) behind_barrier_.push_back(batch);
  }
  released_.insert(released_.end(), behind_barrier_.begin(), behind_barrier_.end());
  behind_barrier_.clear();
  note_finished_releases();
  releases_[wave.index] = {{&wave, stamp}, released_.size()};
}

void Visibility::pass_barrier() {
  for (uint32_t& batch : plain_) {
    if (batch != 0) behind_barrier_.push_back(std::exchange(batch, 0));
  }
  for (InFlight& open : coherent_) {
    if (open.batch == 0 || open.is_done()) continue;
    behind_barrier_.push_back(open.batch);
    overtaken_.push_back(std::exchange(open, {}));
  }
}

const char* Visibility::lack(uint32_t number, Reader reader) const {
  const Batches::Batch& batch = (*batches_)[number];
  if (number == 0 || batch.workgroup == workgroup_) return nullptr;
  if (batch.is_coherent) {
    if (reader == kWriter) return nullptr;
    if (last_exchange_ != 0 && batch.overtaken_by == last_exchange_) {
      return "without s_waitcnt vmcnt before the atomic that announced it";
    }
    if (reader == kCoherentLoad) return nullptr;
  }
  const uint32_t published = batch.published;
  if (published == 0) return "without a release, its s_waitcnt vmcnt and then a signal";
  if (reader == kScalarLoad) return "through the scalar cache, which an acquire does not clear";
  if (reader == kPlainLoad) return published <= acquired_ ? nullptr : "without an acquire after its signal";
  return published <= observed_ ? nullptr : "without having seen its signal";
}

}  // namespace ulpgate::sim
