// gvr's phase 4: from the list of candidates to a settled bracket, by one block.
#pragma once

#include "block_reduce.cuh"
#include "exact.cuh"

namespace topk {

constexpr int kSnappable = 2;  // one more histogram costs about as much as two snaps

// The greatest of some keys, and how often it occurs.
struct alignas(8) Peak {
  u32 key = 0;
  int ties = 0;

  __device__ __forceinline__ Peak operator+(Peak other) const {
    const u32 greatest = max(key, other.key);
    return {greatest, ties_at(greatest) + other.ties_at(greatest)};
  }

  friend __device__ __forceinline__ Peak warp_reduce(Peak own) {
    const u32 greatest = warp_max(own.key);
    return {greatest, warp_sum(own.ties_at(greatest))};
  }

  __device__ __forceinline__ int ties_at(u32 greatest) const { return key == greatest ? ties : 0; }
};

// The list is a source for exact.cuh.
template <class Config, bool kRedundant>
struct Candidates {
  using Snapping = BlockReduce<Config, Peak, Bracket, kRedundant>;

  const Candidate* list;
  int count;

  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
#pragma unroll 2
    for (int i = threadIdx.x; i < count; i += Config::kThreads) {
      const Candidate own = list[i];
      visit(own.score, own.column);
    }
  }

  // The first snap finds the greatest candidate, from which the first histogram starts.
  __device__ __forceinline__ Bracket settled(Bracket bracket, int refine_levels,
                                             Histogram<Config, kRedundant>& histogram,
                                             Snapping snapping) const {
#pragma unroll 1
    for (int level = -1; !bracket.is_settled(Config::kKeyStep); ++level) {
      if (0 <= level && level <= refine_levels && bracket.wanted > kSnappable)
        bracket = refined(bracket, *this, histogram);
      else
        bracket = snapped(bracket, snapping);
    }
    return bracket;
  }

  // Moves the bracket's top to the greatest key inside, and past it unless the cut is there.
  __device__ __forceinline__ Bracket snapped(Bracket bracket, Snapping& snapping) const {
    Peak peak;
    each([&](float score, int) {
      if (const u32 key = key_of(score); key <= bracket.high) peak = peak + Peak{key, 1};
    });
    peak = snapping.reduce(peak);
    const Bracket at_peak{peak.key, peak.key, bracket.wanted, peak.ties};
    const Bracket below_peak{bracket.low, peak.key - 1, bracket.wanted - peak.ties,
                             bracket.inside - peak.ties};
    return snapping.broadcast(peak.ties >= bracket.wanted ? at_peak : below_peak);
  }
};

}  // namespace topk
