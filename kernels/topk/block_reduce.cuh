// A block-wide reduction, followed by a decision that every thread learns.
//
// Ordinarily one thread reduces the warps' partial results and decides, and a second barrier
// publishes that. With kRedundant every warp reduces and decides for itself, in the same order, so
// they agree bit for bit and a round needs one barrier. A quick warp may then be a round ahead of a
// slow one, which is why the partial results are double-buffered.
#pragma once

#include "config.cuh"

namespace topk {

__device__ __forceinline__ int warp_reduce(int count) { return warp_sum(count); }

// Partial{} is neutral, a + b merges two, and warp_reduce(a) merges those of the lanes.
template <class Config, class Partial, class Decision, bool kRedundant>
struct BlockReduce {
  struct Memory {
    alignas(16) Partial partials[2][Config::kWarps];
    Decision published;
  };

  Memory& memory;
  int parity = 0;

  __device__ __forceinline__ bool decides() const { return kRedundant || threadIdx.x == 0; }

  // Begins a round. The result means something only in the threads that decide.
  __device__ __forceinline__ Partial reduce(Partial own) {
    parity ^= 1;
    own = warp_reduce(own);
    if (lane_id() == 0) memory.partials[parity][warp_id()] = own;
    __syncthreads();
    if (kRedundant) return of_first_warps(Config::kWarps);
    Partial all{};
    if (decides()) {
#pragma unroll
      for (const Partial part : memory.partials[parity]) all = all + part;
    }
    return all;
  }

  // Ends the round, and returns the deciding thread's decision.
  __device__ __forceinline__ Decision broadcast(Decision decision) const {
    if (kRedundant) return decision;
    if (decides()) memory.published = decision;
    __syncthreads();
    return memory.published;
  }

  // A whole warp calls this to reduce the latest round's results of the first so many warps.
  __device__ __forceinline__ Partial of_first_warps(int warps) const {
    return warp_reduce(lane_id() < warps ? memory.partials[parity][lane_id()] : Partial{});
  }
};

}  // namespace topk
