// gvr's phase 4: from the list of candidates to a settled bracket, by one block.
#pragma once

#include "block_reduce.cuh"
#include "exact.cuh"

namespace topk {

constexpr int kSnappable = 2;  // one more histogram costs about as much as two snaps

template <class Config>
struct Candidates {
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
};

// The greatest of some keys, and how often it occurs.
struct alignas(8) Peak {
  u32 key = 0;
  int ties = 0;

  __device__ __forceinline__ Peak operator+(Peak other) const {
    const u32 greatest = max(key, other.key);
    return {greatest, ties_at(greatest) + other.ties_at(greatest)};
  }

  __device__ __forceinline__ Peak warp_reduce() const {
    const u32 greatest = warp_max(key);
    return {greatest, warp_sum(ties_at(greatest))};
  }

  __device__ __forceinline__ int ties_at(u32 greatest) const { return key == greatest ? ties : 0; }
};

template <class Config, bool kRedundant>
using Snapping = BlockReduce<Config, Peak, Bracket, kRedundant>;

// Moves the bracket's top to the greatest key inside, and past it unless the cut is there.
template <class Config, bool kRedundant>
__device__ __forceinline__ Bracket snapped(Bracket bracket, const Candidates<Config>& candidates,
                                           Snapping<Config, kRedundant>& snapping) {
  Peak peak;
  candidates.each([&](float score, int) {
    if (const u32 key = key_of(score); key <= bracket.high) peak = peak + Peak{key, 1};
  });
  peak = snapping.reduce(peak);
  const Bracket at_peak{peak.key, peak.key, bracket.wanted, peak.ties};
  const Bracket below_peak{bracket.low, peak.key - 1, bracket.wanted - peak.ties,
                           bracket.inside - peak.ties};
  return snapping.broadcast(peak.ties >= bracket.wanted ? at_peak : below_peak);
}

// The first snap finds the greatest candidate, from which the first histogram starts.
template <class Config, bool kRedundant>
__device__ __forceinline__ Bracket settled(Bracket bracket, const Candidates<Config>& candidates,
                                           int refine_levels,
                                           Histogram<Config, kRedundant>& histogram,
                                           Snapping<Config, kRedundant> snapping) {
#pragma unroll 1
  for (int level = -1; !bracket.is_settled(Config::kKeyStep); ++level) {
    if (0 <= level && level <= refine_levels && bracket.wanted > kSnappable)
      bracket = refined(bracket, candidates, histogram);
    else
      bracket = snapped(bracket, candidates, snapping);
  }
  return bracket;
}

}  // namespace topk
