// Many equal scores crowd one bin of any histogram. A vote finds their value in one step, where a
// radix select would take up to four.
#pragma once

#include "exact.cuh"

namespace topk {

constexpr u32 kNoVote = 0;  // the key of no score

// What each warp found. A barrier must come between two uses of one function below.
struct Tallies {
  u32 keys[32];
  int votes[32], greater[32], equal[32];
};

// The whole block calls this. It returns the key on which most lanes of one warp agree, or
// kNoVote if no thread has another.
template <class Config>
__device__ __forceinline__ u32 commonest(u32 key, Tallies& tallies) {
  const auto winner = [](int count, u32 key) {
    const int most = warp_max(count);
    return make_uint2(most, warp_max(count == most ? key : 0));
  };
  const u32 alike = __match_any_sync(kFullMask, key);
  const uint2 own = winner(key != kNoVote ? __popc(alike) : 0, key);
  if (lane_id() == 0) tallies.votes[warp_id()] = own.x, tallies.keys[warp_id()] = own.y;
  __syncthreads();
  const int warp = lane_id() % Config::kWarps;
  return winner(tallies.votes[warp], tallies.keys[warp]).y;
}

// The whole block calls this on a bracket with no upper end. It returns the pivot alone if that is
// the cut, and else the side of it that holds the cut.
template <class Config, class Source>
__device__ __forceinline__ Bracket pivoted(Bracket bracket, u32 pivot, const Source& source,
                                           Tallies& tallies) {
  int greater = 0, equal = 0;
  source.each(
      [&](float score, int) { greater += key_of(score) > pivot, equal += key_of(score) == pivot; });
  greater = warp_sum(greater), equal = warp_sum(equal);
  if (lane_id() == 0) tallies.greater[warp_id()] = greater, tallies.equal[warp_id()] = equal;
  __syncthreads();
  greater = warp_sum(lane_id() < Config::kWarps ? tallies.greater[lane_id()] : 0);
  equal = warp_sum(lane_id() < Config::kWarps ? tallies.equal[lane_id()] : 0);
  const int reaching = greater + equal;
  if (bracket.wanted <= greater) return {pivot + 1, bracket.high, bracket.wanted, greater};
  if (bracket.wanted <= reaching) return {pivot, pivot, bracket.wanted - greater, equal};
  return {bracket.low, pivot - 1, bracket.wanted - reaching, bracket.inside - reaching};
}

}  // namespace topk
