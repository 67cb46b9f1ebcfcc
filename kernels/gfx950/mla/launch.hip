// MLA decode for groups of 16, 32 or 64 rows. A workgroup of four waves reads each cache row once, into one of two
// tiles in LDS, and two workgroups share a compute unit. No workgroup waits for another: a second launch merges the
// splits.
#include <array>

#include "kernels/gfx950/chip.hpp"
#include "kernels/gfx950/mla/launch.hpp"
#include "kernels/gfx950/mla/merge.hpp"
#include "kernels/gfx950/mla/rows.hpp"

namespace ulpgate::kernels::gfx950 {
namespace attention {

struct Lds {
  alignas(256) u8 tiles[2 * kTileBytes];
  ScoreExchange exchange;
  Stretch stretch;
};
static_assert(2 * sizeof(Lds) <= kLdsBytes);

// Only `restrict` tells clang that the tile being read is not the one being filled. It would wait for those loads.
template <class Body>
ULPGATE_DEVICE void with_tiles_apart(const u8* __restrict__ read, u8* __restrict__ filled, Body body) {
  body(read, filled);
}

// Calls work(tile) for each tile of the item. The next one is on its way meanwhile, and the index of the one after.
// `turn` counts tiles over all items, so the tile in LDS that is filled is never the one that a slower wave still
// reads.
template <KvFormat kFormat, class Work>
ULPGATE_DEVICE void for_each_tile(const DecodeProblem& p, Thread thread, const Item& item, Lds& lds, u32& turn,
                                  Work work) {
  if (item.begin == item.end) return;
  // Tokens past the end repeat the last one, so a tile holds only the sequence's own rows.
  const auto token_of = [&](int32_t first) { return lesser<int32_t>(first + thread.token(), item.end - 1); };
  const auto page_of = [&](int32_t first) { return p.kv_indices[page_position(p.schedule, item, token_of(first))]; };
  const auto start_of = [](u32 tile) { return tile % 2 * kTileBytes; };
  Fetch<kFormat> fetch;
  fetch.start(p, thread, cache_row(p.schedule, page_of(item.begin), token_of(item.begin)), {lds.tiles, start_of(turn)});
  int32_t page = page_of(item.begin + kTileTokens);
  for (int32_t next = item.begin + kTileTokens; next - kTileTokens < item.end; next += kTileTokens, ++turn) {
    fetch.finish(thread, {lds.tiles, start_of(turn)});
    lds_barrier();
    with_tiles_apart(lds.tiles, lds.tiles, [&](const u8* read, u8* filled) __attribute__((always_inline)) {
      if (next < item.end) {
        fetch.start(p, thread, cache_row(p.schedule, page, token_of(next)), {filled, start_of(turn + 1)});
        page = page_of(next + kTileTokens);
      }
      pin_loads();
      work(Tile<const u8>{read, start_of(turn)});
    });
  }
}

template <KvFormat kFormat, u32 kGroupRows>
__global__ __launch_bounds__(kThreads, 2) void decode(const DecodeProblem p) {
  __shared__ Lds lds;
  const u32 block = grouped_by_xcd(blockIdx.x, gridDim.x);
  const Seat seat(p.schedule, block);
  const bool q_is_fp8 = kFormat == KvFormat::kFp8 && p.q_is_fp8;
  const float cache_scale = kFormat == KvFormat::kFp8 ? *static_cast<const float*>(p.kv_scale) : 1;
  const float score_scale = p.log2_scale * (cache_scale * (q_is_fp8 ? *p.q_scale : 1));
  find_stretch(p, seat, static_cast<int32_t>(threadIdx.x), kThreads, lds.stretch);
  lds_barrier();
  if (threadIdx.x == 0 && p.schedule.may_split()) Partials(p).last_items()[block] = lds.stretch.last;

  u32 turn = 0;
  // 64 rows take 200 of a lane's 256 registers, which leaves none for addresses that are kept from tile to tile.
  const Thread thread{wave_index(), kGroupRows == 64};
  lds.stretch.for_each_item(p, seat.group, [&](const Item& item) __attribute__((always_inline)) {
    Rows<16 * kWaves / kGroupRows> rows(p, thread, seat, item, q_is_fp8);
    for_each_tile<kFormat>(p, thread, item, lds, turn, [&](Tile<const u8> tile) __attribute__((always_inline)) {
      rows.attend(tile, lds.exchange, score_scale);
    });
    rows.store(p, seat, item, cache_scale);
  });
}

template <u32 kGroupRows>
auto decode_for(KvFormat format) {
  using enum KvFormat;
  return std::array{decode<kBf16, kGroupRows>, decode<kFp8, kGroupRows>, decode<kMxfp4, kGroupRows>}.at(
      static_cast<size_t>(format));
}

}  // namespace attention

int launch_mla(const mla::DecodeArguments& arguments, const mla::Schedule& schedule, void* stream) {
  using namespace attention;
  if (arguments.batch == 0) return hipSuccess;
  if (!is_aligned(arguments)) return hipErrorInvalidValue;
  const auto kernel = schedule.group_rows == 16   ? decode_for<16>(arguments.format)
                      : schedule.group_rows == 32 ? decode_for<32>(arguments.format)
                                                  : decode_for<64>(arguments.format);
  const DecodeProblem p{arguments, schedule};
  kernel<<<schedule.blocks(), kThreads, 0, static_cast<hipStream_t>(stream)>>>(p);
  const hipError_t status = hipGetLastError();
  return status != hipSuccess ? status : launch_merge_partials(p, stream);
}

}  // namespace ulpgate::kernels::gfx950
