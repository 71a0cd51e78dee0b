// The barriers of the ring. A part is full once its weights and its x have arrived. It is empty
// once every lane of the block's multipliers has released it, and every multiplier of the cluster's
// other block. One lane for a warp would do, but racecheck cannot follow that.
#pragma once

#include "layout.cuh"

namespace gguf {

__device__ __forceinline__ void set_up_ring(u32 x_arrivals) {
  if (threadIdx.x >= kRing) return;
  barrier_init(shared_address(&block_memory().full[threadIdx.x]), 1 + x_arrivals);
  barrier_init(shared_address(&block_memory().empty[threadIdx.x]),
               (32 + kCluster - 1) * kMultipliers);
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
    barrier_arrive_if(wanted, empty());
    if constexpr (kCluster > 1)  // whose copies only wgmma reads, for all lanes at once
      barrier_arrive_in_cluster_if(wanted & lane == 0, in_block(empty(), ~blockIdx.x % 2));
  }
};

}  // namespace gguf
