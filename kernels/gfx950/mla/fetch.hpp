// Brings a tile from the cache to LDS, with eight lanes for each token. bf16 goes straight there. fp8 and MXFP4 go
// through registers, where they are widened once for all rows and both products.
//
// `start` sets a tile on its way. After `finish` and a barrier, the tile can be read.
#pragma once

#include "kernels/gfx950/isa/sync.hpp"
#include "kernels/gfx950/mla/tile.hpp"
#include "kernels/gfx950/mx_block.hpp"

namespace ulpgate::kernels::gfx950::attention {

template <class Item>
ULPGATE_DEVICE Item read_at(const u8* from) {
  return *reinterpret_cast<const Item*>(from);
}

// A thread's first vector in a tile, where each thread has runs of `run`.
ULPGATE_DEVICE u32 first_offset(Thread thread, u32 run) { return vector_offset(thread.token(), run * thread.eighth()); }

ULPGATE_DEVICE void write_at(u8* to, u32x4 pairs) { *reinterpret_cast<u32x4*>(to) = pairs; }

template <KvFormat kFormat>
struct Fetch;

template <>
struct Fetch<KvFormat::kBf16> {
  // A lane's place in LDS is fixed, so the swizzle goes into its source. It is its own inverse.
  ULPGATE_DEVICE static void start(const DecodeProblem& p, Thread thread, u64 row, Tile<u8> tile) {
    const u8* from = p.kv + row * row_bytes(KvFormat::kBf16);
    const u32 first = first_offset(thread, 1);
    ULPGATE_UNROLL for (u32 slab = 0; slab < kSlabs; ++slab) {
      const u32 within = offset_after(first, 8 * slab) % 128;
      load16_to_lds(from + slab * 128 + within, tile.at(thread.wave * 1024, 0) + slab * kSlabBytes);
    }
  }

  ULPGATE_DEVICE static void finish(Thread /*thread*/, Tile<u8> /*tile*/) { wait_for_memory(); }
};

template <>
struct Fetch<KvFormat::kFp8> {
  u32x4 value[4];
  u32x2 rotary;

  ULPGATE_DEVICE void start(const DecodeProblem& p, Thread thread, u64 row, Tile<u8> /*tile*/) {
    const u32 eighth = thread.eighth();
    const u8* from = p.kv + row * row_bytes(KvFormat::kFp8);
    ULPGATE_UNROLL for (u32 i = 0; i < 4; ++i) value[i] = read_at<u32x4>(from + 16 * eighth + 128 * i);
    rotary = read_at<u32x2>(from + kValueDims + 8 * eighth);
  }

  ULPGATE_DEVICE void finish(Thread thread, Tile<u8> tile) const {
    const u32 first = first_offset(thread, 2);
    ULPGATE_UNROLL for (u32 i = 0; i < 4; ++i) {
      write_at(tile.at(first, 16 * i), widen_e4m3(value[i].x, value[i].y));
      write_at(tile.at(first, 16 * i + 1), widen_e4m3(value[i].z, value[i].w));
    }
    write_at(tile.at(first_offset(thread, 1), 64), widen_e4m3(rotary.x, rotary.y));
  }
};

template <>
struct Fetch<KvFormat::kMxfp4> {
  Fp4Block value[2];
  u32 rotary;
  u32 rotary_scale;

  ULPGATE_DEVICE void start(const DecodeProblem& p, Thread thread, u64 row, Tile<u8> /*tile*/) {
    const u32 eighth = thread.eighth();
    const u8* codes = p.kv + row * row_bytes(KvFormat::kMxfp4);
    const u8* scales = static_cast<const u8*>(p.kv_scale) + row * kScaleBlocks;
    ULPGATE_UNROLL for (u32 i = 0; i < 2; ++i) {
      const u32 block = eighth + 8 * i;
      value[i] = {read_at<u32x4>(codes + 16 * block), scales[block]};
    }
    rotary = read_at<u32>(codes + kValueDims / 2 + 4 * eighth);
    rotary_scale = scales[kValueDims / 32 + eighth / 4];
  }

  ULPGATE_DEVICE void finish(Thread thread, Tile<u8> tile) const {
    const u32 first = first_offset(thread, 4);
    ULPGATE_UNROLL for (u32 i = 0; i < 2; ++i) {
      const Bf16Block block = widen(value[i]);
      ULPGATE_UNROLL for (u32 j = 0; j < 4; ++j) write_at(tile.at(first, 32 * i + j), block.octets[j]);
    }
    write_at(tile.at(first_offset(thread, 1), 64), widen_any_fp4(rotary, rotary_scale));
  }
};

}  // namespace ulpgate::kernels::gfx950::attention
