// A threshold that k scores of a long row are very likely to reach, from one sample a thread.
#pragma once

#include "row.cuh"
#include "window.cuh"

namespace topk {

// The threshold is the sample of rank `order` from the greatest. plan.py sizes the lists by it.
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

  // The whole block calls this. The threshold is finite, so that padding never reaches it.
  __device__ __forceinline__ float threshold(float sample, const Window<Config>& window,
                                             Histogram<Config>& histogram) const {
    histogram.add(window.bin(sample));
    const int bin = histogram.find(order).bin;
    return bin == Config::kLastBin ? -kLargest : fmaxf(window.below(bin), -kLargest);
  }
};

}  // namespace topk
