// The bf16 matrix instructions, with weights on the wide side and tokens on the narrow one.
// A fragment is a warp's f32 sums for 16 rows by 8 tokens, one float4 a lane: x and y are tokens 2 * (lane % 4) and
// the next for the lane's first row, z and w the same for its second.
#pragma once

#include "kernels/sm90/ptx/base.cuh"

#define ULPGATE_FRAGMENT(c) "+f"((c).x), "+f"((c).y), "+f"((c).z), "+f"((c).w)

namespace ulpgate::kernels::sm90 {

ULPGATE_DEVICE void add(float4& sum, float4 term) {
  sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
}

ULPGATE_DEVICE void mma(float4& c, uint4 w, u32 tokens_low, u32 tokens_high) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : ULPGATE_FRAGMENT(c)
      : "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w), "r"(tokens_low), "r"(tokens_high));
}

// In a cluster, a shared address has the block's rank in its upper bits.
ULPGATE_DEVICE u32 within_block(u32 address) { return address & 0x3FFFF; }

// A slab is 64 bf16 of K for each token, in shared memory. Eight tokens fill 1024 bytes, with the 128-byte swizzle,
// and the next eight are kGroupBytes on. Adding 1 to the descriptor moves on by 16 bytes.
template <u32 kGroupBytes>
ULPGATE_DEVICE u64 slab_descriptor(u32 address) {
  return within_block(address) >> 4 | u64{1} << 16 | u64{kGroupBytes / 16} << 32 | u64{1} << 62;
}

// One k = 16 step for a warpgroup's 64 rows, and 8 tokens for each fragment.
// The sums are the statement's first operands, so the numbers of the rest depend on the width.
#define ULPGATE_WGMMA(tokens, sums, rest, ...)                                                                     \
  ULPGATE_DEVICE void wgmma(float4(&c)[(tokens) / 8], uint4 w, u64 slab) {                                         \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #tokens "k16.f32.bf16.bf16 {" sums "}, " rest ", 1, 1, 1, 0;" \
                 : __VA_ARGS__                                                                                     \
                 : "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w), "l"(slab));                                             \
  }
#define ULPGATE_TWO(i) ULPGATE_FRAGMENT(c[i]), ULPGATE_FRAGMENT(c[(i) + 1])
#define ULPGATE_FOUR(i) ULPGATE_TWO(i), ULPGATE_TWO((i) + 2)
#define ULPGATE_FIRST_8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define ULPGATE_FIRST_16 ULPGATE_FIRST_8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define ULPGATE_FIRST_32 ULPGATE_FIRST_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define ULPGATE_FIRST_48 ULPGATE_FIRST_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define ULPGATE_FIRST_64 ULPGATE_FIRST_48 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
ULPGATE_WGMMA(16, ULPGATE_FIRST_8, "{%8,%9,%10,%11}, %12", ULPGATE_TWO(0))
ULPGATE_WGMMA(32, ULPGATE_FIRST_16, "{%16,%17,%18,%19}, %20", ULPGATE_FOUR(0))
ULPGATE_WGMMA(64, ULPGATE_FIRST_32, "{%32,%33,%34,%35}, %36", ULPGATE_FOUR(0), ULPGATE_FOUR(4))
ULPGATE_WGMMA(128, ULPGATE_FIRST_64, "{%64,%65,%66,%67}, %68", ULPGATE_FOUR(0), ULPGATE_FOUR(4), ULPGATE_FOUR(8),
              ULPGATE_FOUR(12))
#undef ULPGATE_FIRST_8
#undef ULPGATE_FIRST_16
#undef ULPGATE_FIRST_32
#undef ULPGATE_FIRST_48
#undef ULPGATE_FIRST_64
#undef ULPGATE_FOUR
#undef ULPGATE_TWO
#undef ULPGATE_WGMMA

ULPGATE_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
ULPGATE_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
ULPGATE_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// The compiler moves no use or definition of these registers across this point.
ULPGATE_DEVICE void pin(uint4& w) { asm volatile("" : "+r"(w.x), "+r"(w.y), "+r"(w.z), "+r"(w.w)); }
template <int kFragments>
ULPGATE_DEVICE void pin(float4 (&c)[kFragments]) {
  ULPGATE_UNROLL for (float4& fragment : c) asm volatile("" : ULPGATE_FRAGMENT(fragment));
}

}  // namespace ulpgate::kernels::sm90

#undef ULPGATE_FRAGMENT
