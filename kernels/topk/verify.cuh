// gvr's phases 2 and 3, for the whole cluster. Its blocks all come to the same decisions.
#pragma once

#include "guess.cuh"

namespace topk {

struct Count {
  int value = 0;

  __device__ __forceinline__ Count operator+(Count other) const { return {value + other.value}; }
  __device__ __forceinline__ Count warp_reduce() const { return {warp_sum(value)}; }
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
  using Counting = BlockReduce<Config, Count, Step, kRedundant>;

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
      int count = counting.reduce({own_count}).value;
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
                      counting.of_first_warps(warp_id()).value + warp_inclusive_sum(own_count) -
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
