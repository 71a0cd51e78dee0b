// Waiting for other warps, for copies, and for the previous launch.
#pragma once

#include "registers.cuh"

namespace mkbench {

// ---- Hardware barriers, numbered 1 to 15, for so many warps of a block.
// With a number that is known only at run time a block takes all 16, and an sm_12x SM has 24.

template <int kBarrier>
__device__ __forceinline__ void meet_warps(int warps) {
  asm volatile("bar.sync %0, %1;" ::"n"(kBarrier), "r"(32 * warps) : "memory");
}

// Counts as one of the warps, and does not wait for the others.
template <int kBarrier>
__device__ __forceinline__ void pass_warps(int warps) {
  asm volatile("bar.arrive %0, %1;" ::"n"(kBarrier), "r"(32 * warps) : "memory");
}

// ---- Programmatic dependent launch. Both do nothing in an ordinary launch.

// Returns once the previous launch has ended and its writes are visible.
__device__ __forceinline__ void wait_for_previous_launch() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}

// The next launch may start once every block has called this or ended.
__device__ __forceinline__ void allow_next_launch() {
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
}

// ---- Barriers that count bytes. Each phase takes its arrivals and the bytes that they announce.

__device__ __forceinline__ void barrier_init(u32 barrier, u32 arrivals = 1) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ __forceinline__ void barrier_invalidate(u32 barrier) {
  asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

__device__ __forceinline__ void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// Or does not, without a branch.
__device__ __forceinline__ void barrier_arrive_if(bool wanted, u32 barrier) {
  asm volatile(
      "{\n.reg .pred wanted;\nsetp.ne.u32 wanted, %0, 0;\n@wanted mbarrier.arrive.shared::cta.b64 "
      "_, [%1];\n}" ::"r"(u32(wanted)),
      "r"(barrier)
      : "memory");
}

// Makes initialised barriers visible to the copy engine and to the rest of the cluster.
__device__ __forceinline__ void barrier_publish() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

__device__ __forceinline__ void barrier_expect(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

__device__ __forceinline__ void barrier_wait(u32 barrier, u32 parity) {
  asm volatile(
      "{\n"
      ".reg .pred done;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra again;\n"
      "}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

}  // namespace mkbench
