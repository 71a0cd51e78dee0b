// What one sample from each thread tells of the cut: a window around it, and a threshold below it.
#pragma once

#include "ties.cuh"

namespace topk {

// The keys of each warp's extremes.
struct Extremes {
  u32 least[32], greatest[32];
};

// Bins of equal width over the part of the scores in which the cut is likely to lie. Whatever the
// window, a higher score never gets a later bin, so a poor window only crowds a bin.
template <class Config>
struct Window {
  float top, height;    // bin 0 starts at `top`, and the last bin lies `height` below it
  float scale, offset;  // 1 / height, and top / height

  __device__ __forceinline__ Window(float low, float high) {
    constexpr float kMargin = 1.f / 8;  // at each end, since the end bins take all that lies beyond
    top = high + kMargin * (high - low);
    height = (1 + 2 * kMargin) * (high - low);
    scale = __fdividef(1, height);
    offset = top * scale;
    if (!(scale > 0 && is_finite(offset))) top = height = scale = offset = 1;
  }

  // The whole block calls this. The window spans the threads' finite scores, less the warps with
  // the highest: a few outliers, or a heavy tail, would widen every bin. That takes each warp's
  // own result, which a BlockReduce would merge.
  static __device__ __forceinline__ Window around(float score, Extremes& extremes) {
    constexpr int kWarpsLeftOut = 2;
    const u32 least = warp_min(is_finite(score) ? key_of(score) : ~0u);
    const u32 greatest = warp_max(is_finite(score) ? key_of(score) : 0);
    if (lane_id() == 0) extremes.least[warp_id()] = least, extremes.greatest[warp_id()] = greatest;
    __syncthreads();
    const u32 low = warp_min(extremes.least[lane_id() % Config::kWarps]);
    const u32 own = extremes.greatest[lane_id() % Config::kWarps];
    u32 high = warp_max(own);
#pragma unroll
    for (int i = 0; i < kWarpsLeftOut; ++i) high = warp_max(own < high ? own : 0);
    return {score_of(low), score_of(high)};
  }

  // This takes two float instructions. Saturation takes a NaN to 0, and the bits of a subnormal
  // product are the rounded product of its factor and an integer.
  __device__ __forceinline__ int bin(float score) const {
    const float depth = __saturatef(fmaf(score, -scale, offset));
    return __float_as_int(__fmul_rn(depth, __int_as_float(Config::kLastBin)));
  }

  // Gives a score as a vote for the commonest in a bin, unless it lies in another.
  __device__ __forceinline__ u32 vote(float score, int for_bin) const {
    return bin(score) == for_bin ? key_of(score) : kNoVote;
  }

  // Returns a little less than any score of a bin, but for those beyond the window's end.
  __device__ __forceinline__ float below(int bin) const {
    return top - (bin + 1) * (1.f / Config::kLastBin) * height;
  }
};

struct Threshold {
  float score;  // finite unless it is tied, so that padding never reaches it
  bool tied;    // so many scores equal it that only some of those may be kept
};

// A threshold that k scores of a long row are very likely to reach: the sample of rank `order` from
// the greatest. plan.py sizes the lists by it.
//
// If the scores are in a random order, the number of samples above the true cut is binomial. The
// order lies so far beyond its mean that about one block in a million sets too high a threshold.
template <class Config>
struct Sampling {
  bool sparse;  // winners are so dense that nearly every thread's greatest score would be one
  int order;

  __device__ __forceinline__ Sampling(const Row<Config>& row, int tiles) {
    constexpr float kDeviations = 4.5f, kSkew = 4;
    const float vectors = __fdividef(row.vectors, tiles * Config::kCluster);
    const float threads = fminf(vectors, Config::kThreads),
                winning = __fdividef(Config::kK, row.length);
    const float scores = __fdividef(vectors * Config::kPerVector, threads);
    sparse = scores * winning > 1;
    const float miss = __powf(1 - winning, sparse ? scores / 4 : scores);
    const float mean = threads * (1 - miss), variance = mean * miss;
    order = min(int(mean + kDeviations * variance * rsqrtf(variance) + kSkew), Config::kThreads);
  }

  // Moves the order so that about twice as many scores survive, or half as many.
  __device__ __forceinline__ void amend(bool too_few) {
    const float miss = 1 - order * (1.f / Config::kThreads);
    order = max(1, int(Config::kThreads * (1 - __powf(miss, too_few ? 2 : 0.5f))));
  }

  // The whole block calls this.
  __device__ __forceinline__ Threshold threshold(float sample, const Window<Config>& window,
                                                 Histogram<Config>& histogram,
                                                 Tallies& tallies) const {
    constexpr int kCrowd = Config::kThreads / 16;  // of samples in one bin
    histogram.add(window.bin(sample));
    const Found found = histogram.find(order);
    if (found.inside >= kCrowd) {
      const float tie = score_of(commonest<Config>(window.vote(sample, found.bin), tallies));
      if (__syncthreads_count(reaches(sample, tie)) >= order && tie < kLargest) return {tie, true};
    }
    return {found.bin == Config::kLastBin ? -kLargest : fmaxf(window.below(found.bin), -kLargest)};
  }
};

}  // namespace topk
