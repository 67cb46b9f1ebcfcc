// Buffer loads and stores, loads straight to LDS, and transposed LDS reads.
#pragma once

#include "kernels/gfx950/isa/base.hpp"

namespace ulpgate::kernels::gfx950 {

enum class Cache : u8 {
  kNormal = 0,
  kOnce = 2,     // nt: for data that is read once
  kDevice = 16,  // sc1: past L1 and the XCD's own L2, for data that passes between workgroups
};

template <class Item>
ULPGATE_DEVICE __attribute__((address_space(3))) Item* in_lds(const void* pointer) {
  return (__attribute__((address_space(3))) Item*)pointer;
}

// Under 2 GiB of memory, with the same bounds in every lane. Outside it, loads give 0 and stores are dropped.
// Accesses of 4 bytes or more must be aligned to 4, and are tested a dword at a time.
class Buffer {
 public:
  // An offset that masks a lane. It still does after any offset within a buffer is added.
  static constexpr u32 kOutside = 0x80000000;

  // If clang has computed the size in a vector register, it would put a loop around each access.
  ULPGATE_DEVICE Buffer(const void* base, u32 bytes)
      : resource_(__builtin_amdgcn_make_buffer_rsrc(const_cast<void*>(base), 0, static_cast<int>(uniform(bytes)),
                                                    0x00020000)) {}

  template <class Item, Cache kCache = Cache::kNormal>
  ULPGATE_DEVICE Item load(u32 offset) const {
    constexpr int kAux = static_cast<int>(kCache);
    const auto at = static_cast<int>(offset);
    if constexpr (sizeof(Item) == 1) return bits_as<Item>(__builtin_amdgcn_raw_buffer_load_b8(resource_, at, 0, kAux));
    if constexpr (sizeof(Item) == 2) return bits_as<Item>(__builtin_amdgcn_raw_buffer_load_b16(resource_, at, 0, kAux));
    if constexpr (sizeof(Item) == 4) return bits_as<Item>(__builtin_amdgcn_raw_buffer_load_b32(resource_, at, 0, kAux));
    if constexpr (sizeof(Item) == 8) return bits_as<Item>(__builtin_amdgcn_raw_buffer_load_b64(resource_, at, 0, kAux));
    if constexpr (sizeof(Item) == 16)
      return bits_as<Item>(__builtin_amdgcn_raw_buffer_load_b128(resource_, at, 0, kAux));
  }

  template <Cache kCache = Cache::kNormal, class Item>
  ULPGATE_DEVICE void store(u32 offset, Item item) const {
    static_assert(sizeof(Item) == 4 || sizeof(Item) == 8 || sizeof(Item) == 16);
    constexpr int kAux = static_cast<int>(kCache);
    const auto at = static_cast<int>(offset);
    if constexpr (sizeof(Item) == 4) __builtin_amdgcn_raw_buffer_store_b32(bits_as<u32>(item), resource_, at, 0, kAux);
    if constexpr (sizeof(Item) == 8)
      __builtin_amdgcn_raw_buffer_store_b64(bits_as<u32x2>(item), resource_, at, 0, kAux);
    if constexpr (sizeof(Item) == 16)
      __builtin_amdgcn_raw_buffer_store_b128(bits_as<u32x4>(item), resource_, at, 0, kAux);
  }

  // Lane l's 16 bytes land at `to` + 16 l, and `to` is one address for the wave. A masked lane writes zeros.
  // clang adds no wait before a read of them: call wait_for_memory, and then a barrier if other waves read them.
  ULPGATE_DEVICE void load16_to_lds([[maybe_unused]] u32 offset, [[maybe_unused]] void* to) const {
#ifdef __HIP_DEVICE_COMPILE__
    __builtin_amdgcn_raw_ptr_buffer_load_lds(resource_, in_lds<void>(to), 16, static_cast<int>(offset), 0, 0, 0);
#endif
  }

 private:
  __amdgpu_buffer_rsrc_t resource_;
};

// The same from any address, with no test of bounds. An inactive lane leaves its place as it was.
ULPGATE_DEVICE void load16_to_lds([[maybe_unused]] const void* from, [[maybe_unused]] void* to) {
#ifdef __HIP_DEVICE_COMPILE__
  __builtin_amdgcn_global_load_lds((__attribute__((address_space(1))) void*)from, in_lds<void>(to), 16, 0, 0);
#endif
}

// Each run of 16 lanes reads a tile of n = 64 / kBits rows by 16 columns, whose rows are contiguous. Lane t points at
// row t / (16 / n), column n * (t % (16 / n)), and gets column t. All lanes are active, and addresses aligned to 8.
template <int kBits>
ULPGATE_DEVICE u32x2 read_transposed(const void* from) {
  static_assert(kBits == 4 || kBits == 8 || kBits == 16);
  if constexpr (kBits == 4) return bits_as<u32x2>(__builtin_amdgcn_ds_read_tr4_b64_v2i32(in_lds<Vector<int, 2>>(from)));
  if constexpr (kBits == 8) return bits_as<u32x2>(__builtin_amdgcn_ds_read_tr8_b64_v2i32(in_lds<Vector<int, 2>>(from)));
  return bits_as<u32x2>(__builtin_amdgcn_ds_read_tr16_b64_v4i16(in_lds<Vector<int16_t, 4>>(from)));
}

// Keeps the loads before it from sinking down to their first use.
ULPGATE_DEVICE void pin_loads() {
  asm volatile("" ::: "memory");
  __builtin_amdgcn_sched_barrier(0);
}

}  // namespace ulpgate::kernels::gfx950
