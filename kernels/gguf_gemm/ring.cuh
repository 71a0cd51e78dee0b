// The barriers of the ring. A part is full after two arrivals, the weights' and x's, and empty once
// every multiplier of the cluster has released it.
#pragma once

#include "layout.cuh"

namespace gguf {

__device__ __forceinline__ void set_up_ring() {
  if (threadIdx.x >= kRing) return;
  barrier_init(shared_address(&block_memory().full[threadIdx.x]), 2);
  barrier_init(shared_address(&block_memory().empty[threadIdx.x]), kCluster * kMultipliers);
  barrier_publish();
}

// A warp's place in the ring.
struct Cursor {
  u32 slot = 0, parity = 0;
  u32 stage = 0;  // the place of this part's weights and rows

  // Past this part of a stage.
  __device__ __forceinline__ void advance(int part = 0) {
    if (++slot == kRing) slot = 0, parity ^= 1;
    if (kParts == 1)
      stage = slot;
    else if (part == kParts - 1 && ++stage == kStages)
      stage = 0;
  }

  __device__ __forceinline__ u32 full() const { return shared_address(&block_memory().full[slot]); }

  __device__ __forceinline__ u32 empty() const {
    return shared_address(&block_memory().empty[slot]);
  }

  __device__ __forceinline__ void wait_until_full() const { barrier_wait(full(), parity); }

  // On the first lap, the phase before the first counts as over.
  __device__ __forceinline__ void wait_until_empty() const { barrier_wait(empty(), parity ^ 1); }

  // It has no branch, with which ptxas would make each product wait for the one before.
  __device__ __forceinline__ void release(u32 lane, bool wanted = true) const {
    __syncwarp();
    if constexpr (kCluster == 1)
      barrier_arrive_if(wanted & lane == 0, empty());
    else
      barrier_arrive_in_cluster_if(wanted & lane < kCluster, in_block(empty(), lane % kCluster));
  }
};

}  // namespace gguf
