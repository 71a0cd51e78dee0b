// A block's histogram, and the search for the bin that holds a given rank. Bin 0 comes first.
//
// Each thread sums four bins, and each warp its threads. Then the lanes of a warp search the
// bins of the one warp whose total holds the rank, all at once. That is the leader's work, and
// a barrier later everyone has its answer. Or, where warps are redundant, they all do it.
#pragma once

#include "block.cuh"

namespace topk {

constexpr int kBins = 4 * kThreads, kLastBin = kBins - 1;

struct alignas(16) Found {
  int bin;
  int before, inside;  // how many were added to the earlier bins, and to this one
};

template <bool kRedundant>
struct Histogram {
  // With no barrier after a search, the bins that it reads are cleared only in the next one.
  struct Memory {
    int4 bins[kRedundant ? 2 : 1][kThreads];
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

  // For the whole block, and a rank from 1 to the number added. It leaves the histogram empty.
  __device__ __forceinline__ Found find(int rank) {
    __syncthreads();
    const int4* bins = memory.bins[parity];
    const int4 own = bins[threadIdx.x];
    if (kRedundant) parity ^= 1;
    memory.bins[parity][threadIdx.x] = {};
    const int total = warp_sum(sum_of(own));
    if (lane() == 0) memory.totals[warp()] = total;
    __syncthreads();
    return kRedundant ? by_every_warp(bins, rank) : by_leader(own, total, rank);
  }

 private:
  __device__ __forceinline__ Found by_leader(int4 own, int total, int rank) const {
    const int before = warp_sum(lane() < warp() ? memory.totals[lane()] : 0);
    if (before < rank && rank <= before + total) {
      const Found found = among_lanes(own, threadIdx.x, before, rank);
      if (holds(found, rank)) memory.found = found;
    }
    __syncthreads();
    return memory.found;
  }

  __device__ __forceinline__ Found by_every_warp(const int4* bins, int rank) const {
    const int total = lane() < kWarps ? memory.totals[lane()] : 0;
    const bool is_before = sum_through_lane(total) < rank;
    const int thread = 32 * __popc(__ballot_sync(kAllLanes, is_before)) + lane();
    const Found found = among_lanes(bins[thread], thread, warp_sum(is_before ? total : 0), rank);
    const int holder = __ffs(__ballot_sync(kAllLanes, holds(found, rank))) - 1;
    const auto of_holder = [&](int value) { return __shfl_sync(kAllLanes, value, holder); };
    return {of_holder(found.bin), of_holder(found.before), of_holder(found.inside)};
  }

  // The nearest of this lane's bins. In exactly one lane it holds the rank.
  static __device__ __forceinline__ Found among_lanes(int4 bins, int thread, int before, int rank) {
    Found found{4 * thread, before + sum_through_lane(sum_of(bins)) - sum_of(bins), bins.x};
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
