// A block's histogram, and the search for the bin that holds a given rank. Bin 0 comes first.
//
// Each thread sums four bins, and each warp its threads. Then the lanes of a warp search the
// bins of the one warp whose total holds the rank, all at once. That warp does the search, and
// a barrier publishes its answer. With kRedundant every warp does it, which saves that barrier.
#pragma once

#include "config.cuh"

namespace topk {

struct alignas(16) Found {
  int bin;
  int before, inside;  // how many were added to the earlier bins, and to this one
};

template <class Config, bool kRedundant = false>
struct Histogram {
  // With no barrier after a search, the bins that it reads are cleared only in the next one.
  struct Memory {
    int4 bins[kRedundant ? 2 : 1][Config::kThreads];
    int totals[32];
    Found found;
  };

  Memory& memory;
  int parity = 0;

  // A barrier must come between this and the first add.
  __device__ __forceinline__ explicit Histogram(Memory& memory) : memory(memory) {
    memory.bins[0][threadIdx.x] = {};
  }

  __device__ __forceinline__ void add(int bin) const {
    atomicAdd(reinterpret_cast<int*>(memory.bins[parity]) + bin, 1);
  }

  // The whole block calls this, with a rank from 1 to the number added. It empties the histogram.
  __device__ __forceinline__ Found find(int rank) {
    __syncthreads();
    const int4* bins = memory.bins[parity];
    const int4 own = bins[threadIdx.x];
    if (kRedundant) parity ^= 1;
    memory.bins[parity][threadIdx.x] = {};
    const int total = warp_sum(sum_of(own));
    if (lane_id() == 0) memory.totals[warp_id()] = total;
    __syncthreads();
    return kRedundant ? by_every_warp(bins, rank) : by_one_warp(own, total, rank);
  }

 private:
  __device__ __forceinline__ Found by_one_warp(int4 own, int total, int rank) const {
    const int before = warp_sum(lane_id() < warp_id() ? memory.totals[lane_id()] : 0);
    if (before < rank && rank <= before + total) {
      const Found found = among_lanes(own, threadIdx.x, before, rank);
      if (holds(found, rank)) memory.found = found;
    }
    __syncthreads();
    return memory.found;
  }

  __device__ __forceinline__ Found by_every_warp(const int4* bins, int rank) const {
    const int total = lane_id() < Config::kWarps ? memory.totals[lane_id()] : 0;
    const bool is_before = warp_inclusive_sum(total) < rank;
    const int thread = 32 * __popc(__ballot_sync(kFullMask, is_before)) + lane_id();
    const Found found = among_lanes(bins[thread], thread, warp_sum(is_before ? total : 0), rank);
    const int holder = __ffs(__ballot_sync(kFullMask, holds(found, rank))) - 1;
    const auto of_holder = [&](int value) { return __shfl_sync(kFullMask, value, holder); };
    return {of_holder(found.bin), of_holder(found.before), of_holder(found.inside)};
  }

  // Returns this lane's bin that is nearest to the rank. In exactly one lane it holds the rank.
  static __device__ __forceinline__ Found among_lanes(int4 bins, int thread, int before, int rank) {
    Found found{4 * thread, before + warp_inclusive_sum(sum_of(bins)) - sum_of(bins), bins.x};
    const int later[] = {bins.y, bins.z, bins.w};
#pragma unroll
    for (const int next : later)
      if (found.before + found.inside < rank)
        found = {found.bin + 1, found.before + found.inside, next};
    return found;
  }

  static __device__ __forceinline__ bool holds(Found found, int rank) {
    return found.before < rank && rank <= found.before + found.inside;
  }

  static __device__ __forceinline__ int sum_of(int4 bins) {
    return bins.x + bins.y + bins.z + bins.w;
  }
};

}  // namespace topk
