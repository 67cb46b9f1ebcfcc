// The instructions that the MLA kernels need beyond kernels/sm90/ptx. Shared memory goes by its 32-bit address.
#pragma once

#include "kernels/common/mla/schedule.hpp"
#include "kernels/sm90/ptx/approximate.cuh"
#include "kernels/sm90/ptx/async_copy.cuh"
#include "kernels/sm90/ptx/bf16x2.cuh"
#include "kernels/sm90/ptx/matrix.cuh"
#include "kernels/sm90/ptx/memory.cuh"
#include "kernels/sm90/ptx/sync.cuh"

#define ULPGATE_WORDS_OUT(r) "=r"((r).x), "=r"((r).y), "=r"((r).z), "=r"((r).w)
#define ULPGATE_WORDS_IN(r) "r"((r).x), "r"((r).y), "r"((r).z), "r"((r).w)

namespace ulpgate::kernels::sm90::attention {

using namespace kernels::mla;

ULPGATE_DEVICE u32 bits(float x) { return __float_as_uint(x); }
ULPGATE_DEVICE float real(u32 x) { return __uint_as_float(x); }
ULPGATE_DEVICE uint4 bits(float4 x) { return {bits(x.x), bits(x.y), bits(x.z), bits(x.w)}; }
ULPGATE_DEVICE u32 word(uint4 x, int i) { return i == 0 ? x.x : i == 1 ? x.y : i == 2 ? x.z : x.w; }
ULPGATE_DEVICE float element(float4 x, int i) { return real(word(bits(x), i)); }
ULPGATE_DEVICE float lane_xor(float x, int mask) { return __shfl_xor_sync(kAllLanes, x, mask); }
ULPGATE_DEVICE bool any_lane(bool x) { return __any_sync(kAllLanes, static_cast<int>(x)) != 0; }

ULPGATE_DEVICE u32 to_f16x2(float low, float high) {
  u32 pair = 0;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

ULPGATE_DEVICE float2 from_f16x2(u32 pair) {
  float2 r;
  asm("{.reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}" : "=f"(r.x), "=f"(r.y) : "r"(pair));
  return r;
}

// Four e4m3 codes as f16, in order.
ULPGATE_DEVICE uint2 widen_e4m3(u32 codes) {
  uint2 r;
  asm("{.reg .b16 l, h; mov.b32 {l, h}, %2; cvt.rn.f16x2.e4m3x2 %0, l; cvt.rn.f16x2.e4m3x2 %1, h;}"
      : "=r"(r.x), "=r"(r.y)
      : "r"(codes));
  return r;
}

ULPGATE_DEVICE uint4 widen_e4m3(u32 low, u32 high) {
  const uint2 a = widen_e4m3(low);
  const uint2 b = widen_e4m3(high);
  return {a.x, a.y, b.x, b.y};
}

ULPGATE_DEVICE void mma_f16(float4& c, uint4 a, u32 b_low, u32 b_high) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
      : ULPGATE_WORDS_IN(a), "r"(b_low), "r"(b_high));
}

// A warpgroup trades registers with the others. The kernel was launched with kLaunched for each thread.
template <int kWanted, int kLaunched>
ULPGATE_DEVICE void set_registers() {
  if constexpr (kWanted < kLaunched) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kWanted));
  if constexpr (kWanted > kLaunched) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kWanted));
}

// An arrival for each thread, after all that it has read or written. racecheck cannot follow one for a whole warp.
ULPGATE_DEVICE void release(Barrier barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier.address) : "memory");
}

ULPGATE_DEVICE void release(Barrier barrier, u32 arrivals) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(barrier.address), "r"(arrivals) : "memory");
}

// On the barrier in the same place of another block of the cluster.
ULPGATE_DEVICE void release_in_peer(u32 peer, Barrier barrier, u32 arrivals) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0], %1;" ::"r"(in_peer(barrier.address, peer)), "r"(arrivals)
               : "memory");
}

// The first kBytes of the result.
template <int kBytes = 16>
ULPGATE_DEVICE uint4 read_shared(u32 at) {
  uint4 r{};
  if (kBytes == 1) asm volatile("ld.shared.u8 %0, [%1];" : "=r"(r.x) : "r"(at) : "memory");
  if (kBytes == 4) asm volatile("ld.shared.b32 %0, [%1];" : "=r"(r.x) : "r"(at) : "memory");
  if (kBytes == 8) asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];" : "=r"(r.x), "=r"(r.y) : "r"(at) : "memory");
  if (kBytes == 16)
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];" : ULPGATE_WORDS_OUT(r) : "r"(at) : "memory");
  return r;
}

ULPGATE_DEVICE void write_shared(u32 at, u32 x) {
  asm volatile("st.shared.b32 [%0], %1;" ::"r"(at), "r"(x) : "memory");
}
ULPGATE_DEVICE void write_shared(u32 at, uint2 x) {
  asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(at), "r"(x.x), "r"(x.y) : "memory");
}
ULPGATE_DEVICE void write_shared(u32 at, uint4 x) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(at), ULPGATE_WORDS_IN(x) : "memory");
}

// Four 8 by 8 matrices of 16-bit items. Lane i gives the address of row i.
ULPGATE_DEVICE uint4 read_matrices(u32 at) {
  uint4 r;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : ULPGATE_WORDS_OUT(r)
               : "r"(at)
               : "memory");
  return r;
}

ULPGATE_DEVICE uint4 read_transposed(u32 at) {
  uint4 r;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : ULPGATE_WORDS_OUT(r)
               : "r"(at)
               : "memory");
  return r;
}

// Reads under one policy for L2. Data that is read once leaves first, and so does not push out the partial results.
class Reader {
 public:
  ULPGATE_DEVICE explicit Reader(bool is_read_once) {
    u64 first = 0;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy_));
    if (is_read_once) policy_ = first;
  }

  // The first kBytes of the result.
  template <int kBytes>
  ULPGATE_DEVICE uint4 read(const void* from) const {
    uint4 r{};
    if (kBytes == 2)
      asm volatile("ld.global.nc.L2::cache_hint.u16 %0, [%1], %2;" : "=r"(r.x) : "l"(from), "l"(policy_));
    if (kBytes == 4)
      asm volatile("ld.global.nc.L2::cache_hint.b32 %0, [%1], %2;" : "=r"(r.x) : "l"(from), "l"(policy_));
    if (kBytes == 8) {
      asm volatile("ld.global.nc.L2::cache_hint.v2.b32 {%0, %1}, [%2], %3;"
                   : "=r"(r.x), "=r"(r.y)
                   : "l"(from), "l"(policy_));
    }
    if (kBytes == 16) {
      asm volatile("ld.global.nc.L2::cache_hint.v4.b32 {%0, %1, %2, %3}, [%4], %5;"
                   : ULPGATE_WORDS_OUT(r)
                   : "l"(from), "l"(policy_));
    }
    return r;
  }

  ULPGATE_DEVICE void prefetch(const void* from, u32 bytes) const {
    asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(from), "r"(bytes), "l"(policy_));
  }

  // By a whole warp.
  ULPGATE_DEVICE void prefetch_query(const DecodeProblem& p, const Item& item) const {
    const u32 row = p.q_is_fp8 ? kKeyDims : 2 * kKeyDims;
    if (item.rows > 0 && elect()) prefetch(p.q + static_cast<u64>(item.first_row) * row, item.rows * row);
  }

  ULPGATE_DEVICE void copy(u32 to, const void* from, u32 bytes, Barrier done) const {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::
            "r"(to),
        "l"(from), "r"(bytes), "r"(done.address), "l"(policy_)
        : "memory");
  }

 private:
  u64 policy_ = 0;
};

// For the schedule's reads of the index tables, which must all be on their way before the first is used.
struct EagerLoad {
  ULPGATE_DEVICE int32_t operator()(const int32_t* from) const {
    int32_t r = 0;
    asm volatile("ld.relaxed.cta.global.s32 %0, [%1];" : "=r"(r) : "l"(from));
    return r;
  }
};

// Stores that leave L2 first.
ULPGATE_DEVICE void stream_out(void* to, u32 x) { asm volatile("st.global.cs.b32 [%0], %1;" ::"l"(to), "r"(x)); }
ULPGATE_DEVICE void stream_out(void* to, uint2 x) {
  asm volatile("st.global.cs.v2.b32 [%0], {%1, %2};" ::"l"(to), "r"(x.x), "r"(x.y));
}
ULPGATE_DEVICE void stream_out(void* to, uint4 x) {
  asm volatile("st.global.cs.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), ULPGATE_WORDS_IN(x));
}

// Sixteen bytes to or from another block, as one atomic access.
ULPGATE_DEVICE void send(uint4* to, uint4 x) {
  asm volatile(
      "{.reg .b64 l, h; .reg .b128 x; mov.b64 l, {%1, %2}; mov.b64 h, {%3, %4}; mov.b128 x, {l, h};"
      "st.relaxed.gpu.global.b128 [%0], x;}" ::"l"(to),
      ULPGATE_WORDS_IN(x)
      : "memory");
}

ULPGATE_DEVICE uint4 poll(const uint4* from) {
  uint4 r;
  asm volatile(
      "{.reg .b64 l, h; .reg .b128 x; ld.relaxed.gpu.global.b128 x, [%4]; mov.b128 {l, h}, x;"
      "mov.b64 {%0, %1}, l; mov.b64 {%2, %3}, h;}"
      : ULPGATE_WORDS_OUT(r)
      : "l"(from)
      : "memory");
  return r;
}

}  // namespace ulpgate::kernels::sm90::attention

#undef ULPGATE_WORDS_OUT
#undef ULPGATE_WORDS_IN
