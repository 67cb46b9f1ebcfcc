// The instructions that only the MoE layer uses.
#pragma once

#include "kernels/common/moe/workgroup.cuh"
#include "kernels/sm90/ptx/async_copy.cuh"
#include "kernels/sm90/ptx/matrix.cuh"
#include "kernels/sm90/ptx/tensor_map.cuh"

namespace ulpgate::kernels::moe::hopper {

enum class Math : u8 { kBf16, kS8 };

// sums[64, N] += w[64, k] * tokens[N, k]: bf16 into f32 with k = 16, or u8 times s8 into s32 with k = 32.
template <Math kMath, int kWidth>
ULPGATE_DEVICE void multiply_add(u32 (&d)[kWidth / 2], uint4 w, u64 tokens);

// The sums are an asm statement's first operands, so the numbers of the rest depend on the width.
#define ULPGATE_NAMES_8 "%0,%1,%2,%3"
#define ULPGATE_NAMES_16 ULPGATE_NAMES_8 ",%4,%5,%6,%7"
#define ULPGATE_NAMES_32 ULPGATE_NAMES_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define ULPGATE_NAMES_48 ULPGATE_NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define ULPGATE_NAMES_80 ULPGATE_NAMES_48 ",%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39"
#define ULPGATE_NAMES_128 \
  ULPGATE_NAMES_80 ",%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define ULPGATE_NAMES_144 ULPGATE_NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define ULPGATE_FOUR(i) "+r"(d[i]), "+r"(d[(i) + 1]), "+r"(d[(i) + 2]), "+r"(d[(i) + 3])
#define ULPGATE_EIGHT(i) ULPGATE_FOUR(i), ULPGATE_FOUR((i) + 4)
#define ULPGATE_SUMS_8 ULPGATE_FOUR(0)
#define ULPGATE_SUMS_16 ULPGATE_EIGHT(0)
#define ULPGATE_SUMS_32 ULPGATE_SUMS_16, ULPGATE_EIGHT(8)
#define ULPGATE_SUMS_48 ULPGATE_SUMS_32, ULPGATE_EIGHT(16)
#define ULPGATE_SUMS_80 ULPGATE_SUMS_48, ULPGATE_EIGHT(24), ULPGATE_EIGHT(32)
#define ULPGATE_SUMS_128 ULPGATE_SUMS_80, ULPGATE_EIGHT(40), ULPGATE_EIGHT(48), ULPGATE_EIGHT(56)
#define ULPGATE_SUMS_144 ULPGATE_SUMS_128, ULPGATE_EIGHT(64)
#define ULPGATE_PRODUCT(math, n, types, rest)                                                   \
  template <>                                                                                   \
  ULPGATE_DEVICE void multiply_add<math, n>(u32(&d)[(n) / 2], uint4 w, u64 tokens) {            \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n types " {" ULPGATE_NAMES_##n "}, " rest \
                 : ULPGATE_SUMS_##n                                                             \
                 : "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w), "l"(tokens));                        \
  }
#define ULPGATE_PRODUCTS(n, operands)                                            \
  ULPGATE_PRODUCT(Math::kBf16, n, "k16.f32.bf16.bf16", operands ", 1, 1, 1, 0;") \
  ULPGATE_PRODUCT(Math::kS8, n, "k32.s32.u8.s8", operands ", 1;")
ULPGATE_PRODUCTS(8, "{%4,%5,%6,%7}, %8")
ULPGATE_PRODUCTS(16, "{%8,%9,%10,%11}, %12")
ULPGATE_PRODUCTS(32, "{%16,%17,%18,%19}, %20")
ULPGATE_PRODUCTS(48, "{%24,%25,%26,%27}, %28")
ULPGATE_PRODUCTS(80, "{%40,%41,%42,%43}, %44")
ULPGATE_PRODUCTS(128, "{%64,%65,%66,%67}, %68")
ULPGATE_PRODUCTS(144, "{%72,%73,%74,%75}, %76")

template <int kCount>
ULPGATE_DEVICE void pin_sums(u32 (&sums)[2][kCount]) {
  ULPGATE_UNROLL for (int i = 0; i < 2 * kCount; ++i) asm volatile("" : "+r"(sums[i / kCount][i % kCount]));
}

// A named barrier among kThreads threads. The second form also tells each whether any voted yes.
template <int kId, int kThreads>
struct Meeting {
  static ULPGATE_DEVICE void meet() { asm volatile("bar.sync %0, %1;" ::"n"(kId), "n"(kThreads) : "memory"); }
  static ULPGATE_DEVICE bool any(bool vote) {
    u32 result = vote ? 1 : 0;
    asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; bar.red.or.pred p, %1, %2, p; selp.u32 %0, 1, 0, p;}"
                 : "+r"(result)
                 : "n"(kId), "n"(kThreads)
                 : "memory");
    return uniform(static_cast<int>(result)) != 0;
  }
};

ULPGATE_DEVICE uint4 read16(u32 address) {
  uint4 r;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "r"(address));
  return r;
}

// These name no memory, so loads from other tables may pass them. A barrier may not.
ULPGATE_DEVICE void write16(u32 address, uint4 v) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
}
ULPGATE_DEVICE void write4(u32 address, u32 value) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(address), "r"(value));
}

// As load_box, for data that is read once: it is the first to leave L2.
ULPGATE_DEVICE void stream_box(u32 to, const CUtensorMap& map, u32 x, u32 y, u32 z, Barrier done) {
  asm volatile(
      "{.reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;"
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4}], [%5], policy;}" ::"r"(to),
      "l"(&map), "r"(x), "r"(y), "r"(z), "r"(done.address)
      : "memory");
}

ULPGATE_DEVICE void prefetch_box(const CUtensorMap& map, u32 x, u32 y, u32 z) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map), "r"(x), "r"(y), "r"(z));
}
ULPGATE_DEVICE void prefetch_line(const void* line) { asm volatile("prefetch.global.L2 [%0];" ::"l"(line)); }

ULPGATE_DEVICE void load_if(bool wanted, float4& to, const float* from) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.nc.v4.f32 {%0, %1, %2, %3}, [%4];}"
               : "+f"(to.x), "+f"(to.y), "+f"(to.z), "+f"(to.w)
               : "l"(from), "r"(wanted ? 1 : 0));
}

ULPGATE_DEVICE void add_to_memory(float4* to, float4 v) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w));
}
// Predicated, and free to pass loads of shared memory.
ULPGATE_DEVICE void store_if(bool wanted, float4* to, float4 v) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0; @p st.global.v4.f32 [%0], {%1, %2, %3, %4};}" ::"l"(to), "f"(v.x),
               "f"(v.y), "f"(v.z), "f"(v.w), "r"(wanted ? 1 : 0));
}

// Hides how an address was made, or ptxas adds its parts anew to each offset.
template <class Item>
ULPGATE_DEVICE Item* whole(Item* address) {
  asm("" : "+l"(address));
  return address;
}

ULPGATE_DEVICE void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }

}  // namespace ulpgate::kernels::moe::hopper
