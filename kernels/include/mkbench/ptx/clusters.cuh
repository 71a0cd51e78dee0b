// The blocks of a cluster, and each other's shared memory.
#pragma once

#include "registers.cuh"

namespace mkbench {

// Every thread of the cluster meets here. It orders only what barrier_publish() released.
__device__ __forceinline__ void cluster_meet() {
  asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
}

// Counts at that meeting, and does not wait for it.
__device__ __forceinline__ void cluster_pass() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

// A meeting in two halves. What any thread wrote before it arrived can be read after the wait.
__device__ __forceinline__ void cluster_arrive() {
  asm volatile("barrier.cluster.arrive;" ::: "memory");
}

__device__ __forceinline__ void cluster_wait() {
  asm volatile("barrier.cluster.wait;" ::: "memory");
}

// The same shared-memory address in another block of the cluster.
__device__ __forceinline__ u32 in_block(u32 address, u32 rank) {
  u32 mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

__device__ __forceinline__ u32 load_from_cluster(u32 address) {
  u32 value;
  asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(value) : "r"(address) : "memory");
  return value;
}

__device__ __forceinline__ void barrier_arrive_in_cluster_if(bool wanted, u32 barrier) {
  asm volatile(
      "{\n.reg .pred wanted;\nsetp.ne.u32 wanted, %0, 0;\n@wanted "
      "mbarrier.arrive.shared::cluster.b64 _, [%1];\n}" ::"r"(u32(wanted)),
      "r"(barrier)
      : "memory");
}

// Arrives at another block's barrier, and announces the bytes that this block sends to it.
__device__ __forceinline__ void announce(u32 barrier, u32 bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.relaxed.cluster.shared::cluster.b64 _, [%0], %1;" ::"r"(barrier),
      "r"(bytes)
      : "memory");
}

// These store bytes in a block of the cluster and count them on that block's barrier.
__device__ __forceinline__ void send(u32 to, float4 value, u32 barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
      "[%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
      "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(barrier)
      : "memory");
}

__device__ __forceinline__ void send(u32 to, u32 first, u32 second, u32 barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, %2}, [%3];" ::
          "r"(to),
      "r"(first), "r"(second), "r"(barrier)
      : "memory");
}

}  // namespace mkbench
