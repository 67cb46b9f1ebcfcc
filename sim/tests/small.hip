// A kernel whose table of pointers needs relocations.
#include "sim/tests/kernel_support.hpp"

__attribute__((device)) uint32_t first = 11, second = 22;
__attribute__((device)) uint32_t* table[] = {&first, &second};

extern "C" KERNEL void looks_up(uint32_t* out, uint32_t more) { out[workgroup()] = *table[workgroup() % 2] + more; }
