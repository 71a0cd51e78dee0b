// Selection that assumes nothing about the scores: histograms of ever fewer keys around the cut.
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
  static __device__ __forceinline__ Bracket above(float threshold, int reaching) {
    return {key_of(threshold), ~0u, kK, reaching};
  }

  // Any `wanted` of those inside will do.
  __device__ __forceinline__ bool is_settled() const {
    return wanted == inside || high - low < kKeyStep;
  }
};

// The places of the output that are taken. Both are 0 at first.
struct Written {
  int greater, ties;
};

// The bin that holds the cut, in a histogram of the keys inside.
template <class Source, bool kRedundant>
__device__ __forceinline__ Bracket refined(Bracket bracket, const Source& source,
                                           Histogram<kRedundant>& histogram) {
  const u32 span = bracket.high - bracket.low;
  const int shift = max(0, __clz(kLastBin) - __clz(span));
  source.each([&](float score, int) {
    if (const u32 depth = bracket.high - key_of(score); depth <= span)
      histogram.add(depth >> shift);
  });
  const Found found = histogram.find(bracket.wanted);
  const u32 high = bracket.high - (u32(found.bin) << shift);
  const u32 low = high - min(high - bracket.low, (1u << shift) - 1);
  return {low, high, bracket.wanted - found.before, found.inside};
}

// The greater scores, and behind them enough of those inside a settled bracket.
template <class Source>
__device__ __forceinline__ void write_winners(Bracket bracket, const Source& source, const Row& row,
                                              Written& written) {
  source.each([&](float score, int column) {
    const u32 key = key_of(score);
    if (key < bracket.low) return;
    const int place = key > bracket.high ? atomicAdd(&written.greater, 1)
                                         : kK - bracket.wanted + atomicAdd(&written.ties, 1);
    if (place < kK) row.winners[place] = column;
  });
}

// By one block. It reads the source once for each level, of which there are at most four, and
// once more to write.
template <class Source, bool kRedundant>
__device__ __forceinline__ void select_exactly(Bracket bracket, const Source& source,
                                               const Row& row, Histogram<kRedundant>& histogram,
                                               Written& written) {
#pragma unroll 1
  while (!bracket.is_settled()) bracket = refined(bracket, source, histogram);
  write_winners(bracket, source, row, written);
}

}  // namespace topk
