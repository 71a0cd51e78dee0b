// gvr's thresholds: a guess from the hinted scores, and secant steps from there.
#pragma once

#include "block_reduce.cuh"
#include "row.cuh"

namespace topk {

// Statistics of the finite scores that a hint names.
struct HintStats {
  float least = kLargest, greatest = -kLargest, sum = 0, count = 0;

  __device__ __forceinline__ HintStats operator+(HintStats other) const {
    return {fminf(least, other.least), fmaxf(greatest, other.greatest), sum + other.sum,
            count + other.count};
  }

  __device__ __forceinline__ HintStats warp_reduce() const {
    const float total = butterfly_sum<16, 1>(sum);
    return {score_of(warp_min(key_of(least))), score_of(warp_max(key_of(greatest))), total,
            float(warp_sum(count))};
  }

  // Reads this thread's share. Evenly spaced columns stand in for those that are out of range,
  // and for all of a null hint.
  template <class Config>
  static __device__ __forceinline__ HintStats of(const int* hint, const Row<Config>& row) {
    HintStats all;
#pragma unroll
    for (int first = 0; first < Config::kK; first += Config::kThreads) {
      const int i = first + threadIdx.x;
      if (Config::kK < Config::kThreads && i >= Config::kK) break;
      const int named = hint ? hint[i] : -1;
      const int column = u32(named) < row.length ? named : i * (row.length / Config::kK);
      const float score = Config::widen(row.scores[column]);
      if (is_finite(score)) all = all + HintStats{score, score, score, 1};
    }
    return all;
  }
};

template <class Config>
using Guessing = BlockReduce<Config, HintStats, HintStats, true>;

// The whole block calls this. A hint that names one score, as before the first decode step, would
// give a secant no slope, so evenly spaced columns replace it.
template <class Config>
__device__ __forceinline__ HintStats reduce_hint(HintStats own, const Row<Config>& row,
                                                 Guessing<Config> guessing) {
  const HintStats all = guessing.reduce(own);
  return all.least < all.greatest ? all : guessing.reduce(HintStats::of(nullptr, row));
}

// What a round of counting leads to.
struct alignas(16) Step {
  enum { kCountAgain, kCollect, kGiveUp } next;
  float threshold;
  int count;  // of the scores that reach it, once it is to be collected
};

// Looks for a threshold that between k and kCapacity scores reach. A tail thins about
// exponentially, so the secant runs through the logarithms of the counts.
template <int kK, int kCapacity>
struct Search {
  static constexpr int kMaxRounds = 8;  // radix select would have read the row less often

  HintStats hinted;
  int length;
  float too_low = -infinity(), too_high = infinity();
  float last_threshold = 0, last_log = 0;
  int rounds = 0;

  // The count to aim at lies well within both limits.
  __device__ __forceinline__ int aim() const { return min(2 * kK, (kK + kCapacity) / 2); }

  __device__ __forceinline__ float guess() const {
    const float mean = __fdividef(hinted.sum, hinted.count);
    return length > aim() && is_finite(mean) ? mean : -infinity();
  }

  __device__ __forceinline__ Step after(float threshold, int count) {
    if (kK <= count && count <= kCapacity) return {Step::kCollect, threshold, count};
    const bool too_few = count < kK;
    if (too_few)
      too_high = threshold;
    else
      too_low = threshold;
    if (rounds == 0) {  // the first secant takes the hint's extremes for the row's
      last_threshold = too_few ? hinted.least : hinted.greatest;
      last_log = too_few ? __log2f(length) : 0;
    }
    const float log = __log2f(fmaxf(count, 0.5f));
    const float run = __fdividef(threshold - last_threshold, log - last_log);
    float next = threshold + (__log2f(aim()) - log) * run;
    last_threshold = threshold, last_log = log;

    // The least of k different columns is never too high, so there is no need to go beyond it.
    if (threshold > hinted.least) next = fmaxf(next, hinted.least);
    if (threshold < hinted.greatest) next = fminf(next, hinted.greatest);
    if (!is_open(next)) next = too_low / 2 + too_high / 2;
    return {++rounds < kMaxRounds && is_open(next) ? Step::kCountAgain : Step::kGiveUp, next};
  }

 private:
  __device__ __forceinline__ bool is_open(float threshold) const {
    return too_low < threshold && threshold < too_high;
  }
};

}  // namespace topk
