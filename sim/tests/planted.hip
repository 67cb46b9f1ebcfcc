// Kernels for findings_test.cpp. Most take `fault`: with 0 they are right, and each other value plants one mistake.
#include "sim/tests/kernel_support.hpp"

extern "C" {

KERNEL void stores_past_end(uint32_t* out) {
  out[workgroup() * 64 + item()] = 1;  // named by its line
}

KERNEL void loads(uint32_t* out, const uint32_t* in, int64_t offset) { out[item()] = in[offset + item()]; }

KERNEL void indexes_lds(uint32_t* out, uint32_t offset) {
  SHARED uint32_t shared[64];
  shared[item() + offset] = item();
  synchronize();
  out[item()] = shared[63 - item() + offset];
}

KERNEL void indexes_scratch(uint32_t* out, uint32_t index) {
  volatile uint32_t own[40];
  for (uint32_t i = 0; i < 40; ++i) own[i] = i;
  out[item()] = own[index];
}

// The buffer's range ends after 16 dwords, which masks the other lanes.
KERNEL void copies_through_buffers(uint32_t* out, uint32_t* in, int scalar_offset) {
  out[item()] = __builtin_amdgcn_raw_buffer_load_b32(buffer(in, 64), 4 * item(), scalar_offset, 0);
}

// Only the low byte of each dword of `in` may be defined.
KERNEL void uses_undefined(uint32_t* out, const uint32_t* in, int fault) {
  SHARED uint32_t shared[128];
  shared[item()] = opaque(in[item()]);
  synchronize();
  const uint32_t partly = opaque(shared[63 - item()]), never_set = opaque(shared[64 + item()]);
  uint32_t result = opaque(item() < 64 ? partly * 3 : never_set) & 0xFF;
  if (fault == 1) result = partly >> 8;
  if (fault == 2) result = item() == 5 ? __builtin_bit_cast(uint32_t, __builtin_bit_cast(float, never_set) * 0) : 0;
  if (fault == 3) result = in[never_set % 64] & 0xFF;
  if (fault == 4 && __builtin_amdgcn_readfirstlane(never_set) == 0) __builtin_amdgcn_s_sleep(1);
  if (fault == 5) result = never_set == 12345 ? 1 : 0;
  if (fault == 6) result = __builtin_bit_cast(float, never_set) > 1e6F ? 1 : 0;
  if (fault == 7) result = item() == 9 ? (never_set ^ opaque(never_set >> 8)) & 1 : 0;
  out[item()] = result;
}

KERNEL void forgets_wait(uint32_t* out, const uint32_t* in, int fault) {
  uint32_t first = 0, second = 0;
#define LOAD_TWO(wait)                                                                                    \
  asm volatile("global_load_dword %0, %2, off\n global_load_dword %1, %2, off offset:4\n s_waitcnt " wait \
               "\n v_add_u32 %0, 1, %0\n s_waitcnt vmcnt(0)"                                              \
               : "=&v"(first), "=&v"(second)                                                              \
               : "v"(in))
  if (fault == 0) LOAD_TWO("vmcnt(1)");
  if (fault == 1) LOAD_TWO("vmcnt(2)");
  if (fault == 2) LOAD_TWO("lgkmcnt(0)");
  if (fault == 3) {
    // Scalar loads return in any order.
    asm volatile(
        "s_load_dword s40, %1, 0\n s_load_dword s41, %1, 4\n s_waitcnt lgkmcnt(1)\n v_mov_b32 %0, s40\n"
        "s_waitcnt lgkmcnt(0)"
        : "=v"(first)
        : "s"(in)
        : "s40", "s41");
  }
  out[item()] = first + second;
}

// Two waves each fill their half of the LDS from memory, read the other's, and overwrite their own.
KERNEL void stages_through_lds(uint32_t* out, uint32_t* in, int fault) {
  SHARED uint32_t shared[128];
  __builtin_amdgcn_raw_ptr_buffer_load_lds(buffer(in, 512), in_lds(&shared[item() & 64]), 4, 4 * item(), 0, 0, 0);
  if (fault != 1 && fault != 5) wait_for_memory();
  if (fault != 2) barrier();
  uint32_t value = 0;
  asm volatile("ds_read_b32 %0, %1" : "=v"(value) : "v"(in_lds(&shared[item() ^ (fault == 5 ? 0 : 64)])) : "memory");
  if (fault != 3) asm volatile("s_waitcnt lgkmcnt(0)" : : : "memory");
  wait_for_memory();
  if (fault != 4) barrier();
  asm volatile("ds_write_b32 %1, %2\n s_waitcnt lgkmcnt(0)"
               : "+v"(value)
               : "v"(in_lds(&shared[item()])), "v"(1000)
               : "memory");
  out[item()] = value;
}

// Each of two waves writes its own bytes of the same dwords.
KERNEL void shares_lds_dwords(uint32_t* out, int fault) {
  SHARED uint8_t shared[128];
  const uint32_t own = item() % 64 * 2 + item() / 64;
  shared[own] = item();
  asm volatile("" : : : "memory");
  if (fault == 0) synchronize();
  out[item()] = shared[opaque(fault == 1 ? own ^ 1 : own)];
}

// The workgroup that comes last adds up what each has stored.
KERNEL void reduces(uint32_t* out, uint32_t* parts, uint32_t* counter, int fault) {
  SHARED uint32_t ticket;
  parts[workgroup() * 128 + item()] = workgroup();
  if (fault == 4 && item() == 0) release();
  synchronize();
  if (item() == 0) {
    if (fault != 1 && fault != 4 && fault != 5) asm volatile("buffer_wbl2 sc1" : : : "memory");
    if (fault != 2) wait_for_memory();
    asm volatile("global_atomic_add %0, %1, %2, off sc0\n s_waitcnt vmcnt(0)"
                 : "=v"(ticket)
                 : "v"(counter), "v"(1)
                 : "memory");
    if (fault == 5) release();
  }
  synchronize();
  if (ticket != 7) return;
  if (fault != 3) asm volatile("buffer_inv sc1" : : : "memory");
  uint32_t sum = 0;
  for (uint32_t part = 0; part < 8; ++part) sum += parts[part * 128 + item()];
  out[item()] = sum;
}

// Ordinary fences, and a reader that waits for the writer. Wave 1 releases first, without waiting for that.
KERNEL void hands_over(uint32_t* out, uint32_t* data, uint32_t* flag) {
  if (workgroup() == 1) {
    data[item()] = item();
    synchronize();
    if (item() == 64) asm volatile("buffer_wbl2 sc1" : : : "memory");
    synchronize();
    if (item() == 0) release(), store_coherently(flag, 1);
    synchronize();
    return;
  }
  for (const uint64_t start = __builtin_readcyclecounter(); __builtin_readcyclecounter() < start + 10000;) continue;
  while (__hip_atomic_load(flag, __ATOMIC_ACQUIRE, kDeviceScope) == 0) continue;
  out[item()] = data[item()];
}

// As `reduces`, but without fences: every access goes past the caches.
KERNEL void reduces_coherently(uint32_t* out, uint32_t* parts, uint32_t* counter, int fault) {
  store_coherently(&parts[workgroup() * 64 + item()], workgroup());
  if (fault != 1) wait_for_memory();
  uint32_t ticket = 0;
  if (item() == 0) ticket = add_atomically(counter, 1);
  if (__builtin_amdgcn_readfirstlane(ticket) != 7) return;
  uint32_t sum = 0;
  for (uint32_t part = 0; part < 8; ++part) sum += load_coherently(&parts[part * 64 + item()]);
  out[item()] = sum;
}

KERNEL void overwrites(uint8_t* out, uint32_t stride, uint32_t step) { out[workgroup() * stride] = workgroup() * step; }

// Every workgroup waits until `expected` of them have arrived.
KERNEL void meets(uint32_t* counter, uint32_t expected) {
  if (item() == 0) {
    add_atomically(counter, 1);
    while (load_coherently(counter) < expected) __builtin_amdgcn_s_sleep(1);
  }
  synchronize();
}

// Wave 1 waits for a flag that wave 0 sets only after the barrier.
KERNEL void holds_barrier(int fault) {
  SHARED uint32_t flag;
  flag = fault == 0 ? 1 : 0;
  synchronize();
  while (item() >= 64 && *static_cast<volatile uint32_t*>(&flag) == 0) continue;
  synchronize();
  if (item() == 0) flag = 1;
}

KERNEL void counts_down(uint32_t from) {
  for (uint32_t left = from; opaque(left) != 0;) left -= 2;
}

KERNEL void uses_unknown_opcode() { asm volatile("s_ttracedata"); }
KERNEL void aborts() { __builtin_trap(); }

// Each wave takes a ticket.
KERNEL void records_order(uint32_t* out, uint32_t* counter) {
  if (item() % 64 == 0) out[workgroup() * 4 + item() / 64] = add_atomically(counter, 1);
}

// One LDS write and one read, `stride` dwords apart from lane to lane.
KERNEL void strides_lds(uint32_t* out, const uint32_t* in, uint32_t stride) {
  SHARED uint32_t shared[4096];
  shared[item() * stride] = in[item()];
  synchronize();
  out[workgroup() * 64 + item()] = shared[opaque(item() * stride)];
}
}
