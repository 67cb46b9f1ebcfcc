/* What the simulator offers beyond the HIP runtime's own entry points.
 *
 * The library is lib/ulpgate/simulator.so. It carries the vendor library's SONAME, so code that is loaded after it
 * binds to it. Find ULPGATE_SIM_ENTRY in it with dlsym. Work runs when it is queued, but see hold_streams. */
#ifndef ULPGATE_SIM_INTERFACE_H
#define ULPGATE_SIM_INTERFACE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming): this is C */

#define ULPGATE_SIM_LIBRARY "simulator.so"
#define ULPGATE_SIM_ENTRY "ulpgate_sim_v1"

/* All zeros are the defaults. */
typedef struct ulpgate_sim_settings {
  uint64_t seed;       /* orders waves and workgroups; 0 takes both in turn */
  uint64_t max_steps;  /* instructions that one workgroup may run; 0 is 2^26 */
  int32_t threads;     /* 0 is every core */
  int32_t harsh_sums;  /* matrix instructions cut their products short, and do not add exactly */
  int32_t warn_on_lds; /* findings of the kinds "missing-wait" and "lds-race" are warnings */
} ulpgate_sim_settings;

/* One for each kind and instruction in a launch. */
typedef struct ulpgate_sim_finding {
  /* "out-of-bounds", "undefined-data", "missing-wait", "lds-race", "workgroup-race", "stuck-barrier", "endless-loop",
   * "trap", "unsupported" or "bad-code-object" */
  const char* kind;
  const char* text; /* the kind, the cause, and then kernel, instruction, workgroup, lane and source line */
  int32_t is_warning;
} ulpgate_sim_finding;

/* The counted work of one launch. An instruction counts once for each wave that runs it. */
typedef struct ulpgate_sim_launch {
  const char* kernel;
  uint64_t workgroups, waves;
  uint64_t instructions; /* the sum of the next five */
  uint64_t scalar_instructions, vector_instructions, matrix_instructions, lds_instructions, memory_instructions;
  uint64_t loaded_bytes, stored_bytes; /* global memory, by active lanes in range; an atomic counts in both */
  uint64_t lds_conflict_cycles;        /* beyond one for each lane group */
  uint32_t vgprs, agprs, sgprs;
  uint32_t spills;        /* VGPRs and SGPRs, as the compiler states them */
  uint32_t scratch_bytes; /* for each lane */
  uint32_t lds_bytes;     /* static and dynamic */
  uint32_t waves_per_simd;
  /* A letter for each of the kernel's instructions: '1' if this or an earlier launch has run it, else '0'. */
  const char* reached;
} ulpgate_sim_launch;

typedef struct ulpgate_sim {
  /* Holds for later launches. From the first call on, findings are kept for take_findings and not printed. */
  void (*configure)(const ulpgate_sim_settings* settings);
  /* Each visits what gathered since its last call, oldest first. Strings last until the visit returns. */
  void (*take_findings)(void (*visit)(const ulpgate_sim_finding* finding, void* context), void* context);
  void (*take_launches)(void (*visit)(const ulpgate_sim_launch* launch, void* context), void* context);
  /* The bytes that kernels moved from and to the allocation that holds `pointer`, since the last call for it. */
  void (*take_traffic)(const void* pointer, uint64_t* loaded_bytes, uint64_t* stored_bytes);
  /* Fresh memory is undefined, and copies and fills define it. Undefined data that a kernel stored is a finding once
   * it is copied to the host. This overrides the state, and keeps the bytes: undefine a workspace after poisoning it,
   * and define it before reading it back. */
  void (*set_defined)(const void* pointer, uint64_t bytes, int32_t is_defined);
  /* While this is set, work on a created stream runs only once something waits for it, and streams that are awaited
   * together take turns, an operation each. So a missing wait between streams gives a wrong result every time. */
  void (*hold_streams)(int32_t holds);
} ulpgate_sim;

typedef const ulpgate_sim* (*ulpgate_sim_entry)(void);
__attribute__((visibility("default"))) const ulpgate_sim* ulpgate_sim_v1(void);

/* NOLINTEND(modernize-use-using, readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
