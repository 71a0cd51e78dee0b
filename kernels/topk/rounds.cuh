// Block-wide decisions: every warp brings a part, and every thread learns what follows from all.
//
// In the leader's form one thread merges the parts and decides, and a second barrier publishes
// that. Redundant warps each merge and decide for themselves, in the same order, so they agree
// bit for bit and a round needs one barrier. A quick warp may then be a round ahead of a slow one,
// which is why the parts are staged in two buffers, by the round's parity.
#pragma once

#include "block.cuh"

namespace topk {

// Part{} is neutral, a + b merges two, and over_warp() merges those of the lanes.
template <class Part, class Decision, bool kRedundant>
struct Rounds {
  struct Memory {
    alignas(16) Part parts[2][kWarps];
    Decision published;
  };

  Memory& memory;
  int parity = 0;

  __device__ __forceinline__ bool decides() const { return kRedundant || threadIdx.x == 0; }

  // Begins a round. The result means something only in the threads that decide.
  __device__ __forceinline__ Part merged(Part own) {
    parity ^= 1;
    own = own.over_warp();
    if (lane() == 0) memory.parts[parity][warp()] = own;
    __syncthreads();
    if (kRedundant) return of_first_warps(kWarps);
    Part all{};
    if (decides()) {
#pragma unroll
      for (const Part part : memory.parts[parity]) all = all + part;
    }
    return all;
  }

  // Ends it.
  __device__ __forceinline__ Decision agreed(Decision decision) const {
    if (kRedundant) return decision;
    if (decides()) memory.published = decision;
    __syncthreads();
    return memory.published;
  }

  // In the latest round. For a whole warp.
  __device__ __forceinline__ Part of_first_warps(int warps) const {
    return (lane() < warps ? memory.parts[parity][lane()] : Part{}).over_warp();
  }
};

}  // namespace topk
