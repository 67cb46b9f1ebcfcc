// ULPGATE_WIDE_LOOPS compiles a function a second time, for AVX-512, and the loader picks the one that the CPU runs.
// Both must give the same bits: so no such function may leave the order of a floating-point sum to the compiler.
#pragma once

// Clang clones no templates, so it keeps to the first form. The tests run under both compilers, and so meet both.
// A clone gets wide loops only from what is inlined into it, which is why it is flattened.
#if defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
#define ULPGATE_WIDE_LOOPS [[gnu::target_clones("arch=x86-64-v4", "default"), gnu::flatten]]
#else
#define ULPGATE_WIDE_LOOPS [[gnu::flatten]]
#endif
