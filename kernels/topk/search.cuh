// gvr's search for a threshold, phases 1 to 3: a guess from the hinted scores, and secant steps
// from there. It takes the whole cluster, whose blocks all come to the same decisions.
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

  friend __device__ __forceinline__ HintStats warp_reduce(HintStats own) {
    const float total = butterfly_sum<16, 1>(own.sum);
    return {score_of(warp_min(key_of(own.least))), score_of(warp_max(key_of(own.greatest))), total,
            float(warp_sum(own.count))};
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
    const auto is_open = [&](float value) { return too_low < value && value < too_high; };
    if (!is_open(next)) next = too_low / 2 + too_high / 2;
    return {++rounds < kMaxRounds && is_open(next) ? Step::kCountAgain : Step::kGiveUp, next};
  }
};

// Every block sends its count to every block. One may be a round ahead of another, but not two,
// so slots and barriers alternate by the round's parity.
template <class Config>
struct Exchange {
  alignas(8) u32 slots[2][Config::kCluster][2];  // a count, and padding to the size of an st.async
  u64 counted[2], collected;

  // The whole cluster calls this before anything is sent.
  __device__ __forceinline__ void set_up() {
    if (Config::kCluster == 1) return;
    if (threadIdx.x == 0) {
      mbarrier_init(shared_address(&counted[0]));
      mbarrier_init(shared_address(&counted[1]));
      mbarrier_init(shared_address(&collected));
      fence_mbarrier_init();
    }
    __syncthreads();
    cluster_sync_relaxed();
  }

  // The block's count is that of its first thread.
  __device__ __forceinline__ void share(u32 round, int count) {
    const u32 barrier = shared_address(&counted[round % 2]);
    if (threadIdx.x == 0) {
      const u32 slot = shared_address(slots[round % 2][Config::rank()]);
#pragma unroll
      for (int to = 0; to < Config::kCluster; ++to)
        st_async(mapa(slot, to), count, 0, mapa(barrier, to));
      mbarrier_arrive_expect_tx(barrier, sizeof(slots[0]));
    }
    mbarrier_wait(barrier, round / 2 % 2);
  }

  __device__ __forceinline__ int of_first_blocks(u32 round, int blocks) const {
    int sum = 0;
#pragma unroll
    for (int block = 0; block < Config::kCluster; ++block)
      if (block < blocks) sum += slots[round % 2][block][0];
    return sum;
  }
};

template <class Config, bool kRedundant>
struct Verifier {
  using Counting = BlockReduce<Config, int, Step, kRedundant>;

  const Row<Config>& row;
  Counting counting;
  Exchange<Config>& exchange;
  u32 round = 0;
  int own_count = 0;  // this thread's, in the latest round

  template <class Search>
  __device__ __forceinline__ Step verify(Search search) {
    Step step{Step::kCountAgain, search.guess()};
#pragma unroll 1
    for (;; ++round) {
      own_count = 0;
      row.each([&](float score, int) { own_count += reaches(score, step.threshold); },
               Config::rank(), Config::kCluster);
      int count = counting.reduce(own_count);
      if (Config::kCluster > 1) exchange.share(round, count);
      if (counting.decides()) {
        if (Config::kCluster > 1) count = exchange.of_first_blocks(round, Config::kCluster);
        step = search.after(step.threshold, count);
      }
      step = counting.broadcast(step);
      if (step.next != Step::kCountAgain) return step;
    }
  }

  // Once it returns in the leading block, that block's list is whole.
  __device__ __forceinline__ void collect(Step step, Candidate* list) const {
    Candidate* next = list + exchange.of_first_blocks(round, Config::rank()) +
                      counting.of_first_warps(warp_id()) + warp_inclusive_sum(own_count) -
                      own_count;
    const u32 collected = shared_address(&exchange.collected);
    const auto keep = [&](float score, int column) {
      if (!reaches(score, step.threshold)) return;
      if (Config::kCluster == 1)
        *next = {score, column};
      else
        st_async(mapa(shared_address(next), 0), __float_as_uint(score), column, mapa(collected, 0));
      ++next;
    };
    row.each(keep, Config::rank(), Config::kCluster);
    if (Config::kCluster == 1) return __syncthreads();
    if (Config::rank() != 0) return;
    if (threadIdx.x == 0) mbarrier_arrive_expect_tx(collected, step.count * sizeof(Candidate));
    mbarrier_wait(collected, 0);
  }
};

}  // namespace topk
