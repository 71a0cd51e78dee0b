// Radix select, which assumes nothing about the scores: each histogram narrows the range of keys
// that holds the cut.
//
// A source is a row or a list. Its each(visit) calls visit(score, column) on this thread's share.
#pragma once

#include "histogram.cuh"
#include "row.cuh"

namespace topk {

// Every key above `high` wins, and so do the best `wanted` of the `inside` keys from `low` to it.
struct Bracket {
  u32 low, high;
  int wanted, inside;

  // At least k scores, and at most `reaching`, reach the threshold, which is no NaN.
  static __device__ __forceinline__ Bracket above(float threshold, int k, int reaching) {
    return {key_of(threshold), ~0u, k, reaching};
  }

  // Says whether any `wanted` of those inside will do. Different scores' keys are `step` apart.
  __device__ __forceinline__ bool is_settled(u32 step) const {
    return wanted == inside || high - low < step;
  }
};

// Counts the places of the output that are taken. Both counts start at 0.
struct Written {
  int greater, ties;
};

// Makes a histogram of the keys inside the bracket, and returns the bin that holds the cut.
template <class Config, class Source, bool kRedundant>
__device__ __forceinline__ Bracket refined(Bracket bracket, const Source& source,
                                           Histogram<Config, kRedundant>& histogram) {
  const u32 span = bracket.high - bracket.low;
  const int shift = max(0, __clz(Config::kLastBin) - __clz(span));
  source.each([&](float score, int) {
    if (const u32 depth = bracket.high - key_of(score); depth <= span)
      histogram.add(depth >> shift);
  });
  const Found found = histogram.find(bracket.wanted);
  const u32 high = bracket.high - (u32(found.bin) << shift);
  const u32 low = high - min(high - bracket.low, (1u << shift) - 1);
  return {low, high, bracket.wanted - found.before, found.inside};
}

// Writes the columns above a settled bracket, and behind them enough of those inside it.
template <class Config, class Source>
__device__ __forceinline__ void write_winners(Bracket bracket, const Source& source,
                                              const Row<Config>& row, Written& written) {
  u32 least = bracket.low;  // rises past the bracket once enough of that is written
  source.each([&](float score, int column) {
    const u32 key = key_of(score);
    if (key < least) return;
    const int place = key > bracket.high
                          ? atomicAdd(&written.greater, 1)
                          : Config::kK - bracket.wanted + atomicAdd(&written.ties, 1);
    if (place < Config::kK)
      row.winners[place] = column;
    else
      least = max(bracket.high, bracket.high + 1);
  });
}

// One block calls this. It reads the source once for each of up to four levels, and once to write.
template <class Config, class Source, bool kRedundant>
__device__ __forceinline__ void radix_select(Bracket bracket, const Source& source,
                                             const Row<Config>& row,
                                             Histogram<Config, kRedundant>& histogram,
                                             Written& written) {
#pragma unroll 1
  while (!bracket.is_settled(Config::kKeyStep)) bracket = refined(bracket, source, histogram);
  write_winners(bracket, source, row, written);
}

}  // namespace topk
