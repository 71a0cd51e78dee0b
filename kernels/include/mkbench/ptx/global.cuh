// Loads, stores and counters in global memory.
#pragma once

#include "registers.cuh"

namespace mkbench {

// An ordinary load through L1, which the compiler keeps on its side of a wait.
__device__ __forceinline__ uint4 load_in_order(const uint4* from) {
  uint4 v;
  asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(from)
               : "memory");
  return v;
}

// Stores or does not, without a branch.
__device__ __forceinline__ void store_if(bool wanted, float* to, float value) {
  asm volatile(
      "{\n.reg .pred wanted;\nsetp.ne.u32 wanted, %0, 0;\n@wanted st.global.f32 [%1], %2;\n}" ::"r"(
          u32(wanted)),
      "l"(to), "f"(value));
}

__device__ __forceinline__ void store_if(bool wanted, float* to, float2 pair) {
  asm volatile(
      "{\n.reg .pred wanted;\nsetp.ne.u32 wanted, %0, 0;\n@wanted st.global.v2.f32 [%1], {%2, "
      "%3};\n}" ::"r"(u32(wanted)),
      "l"(to), "f"(pair.x), "f"(pair.y));
}

// L2 sees every write, so this may come before the wait for the launch that writes the data.
__device__ __forceinline__ void prefetch_to_l2(const uint4* from, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

// ---- Counters in global memory.

__device__ __forceinline__ u32 load_acquire(const u32* counter) {
  u32 value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
  return value;
}

__device__ __forceinline__ void add_release(u32* counter, u32 amount) {
  asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(counter), "r"(amount) : "memory");
}

// Returns the count so far, and after `last` starts again from zero. It releases and acquires.
__device__ __forceinline__ u32 take_ticket(u32* counter, u32 last) {
  u32 ticket;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(ticket)
               : "l"(counter), "r"(last)
               : "memory");
  return ticket;
}

// ---- Global memory that another block may be writing. Each word is read or written whole.

__device__ __forceinline__ uint4 load_relaxed(const uint4* from) {
  uint4 v;
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(from)
               : "memory");
  return v;
}

__device__ __forceinline__ void store_relaxed(uint4* to, uint4 v) {
  asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(v.x), "r"(v.y),
               "r"(v.z), "r"(v.w)
               : "memory");
}

}  // namespace mkbench
