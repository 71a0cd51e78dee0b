// gvr's phases 2 and 3, for the whole cluster. Its blocks all come to the same decisions.
#pragma once

#include "guess.cuh"

namespace topk {

struct Count {
  int value = 0;

  __device__ __forceinline__ Count operator+(Count other) const { return {value + other.value}; }
  __device__ __forceinline__ Count over_warp() const { return {warp_sum(value)}; }
};

using Counting = Rounds<Count, Step, P2_WARP_REDUNDANT>;

// Every block sends its count to every block. One may be a round ahead of another, but not two,
// so slots and barriers alternate by the round's parity.
struct Exchange {
  alignas(8) u32 slots[2][kCluster][2];  // a count, and padding to the size of a send
  u64 counted[2], collected;

  // For the whole cluster, before anything is sent.
  __device__ __forceinline__ void set_up() {
    if (kCluster == 1) return;
    if (threadIdx.x == 0) {
      barrier_init(shared_address(&counted[0]));
      barrier_init(shared_address(&counted[1]));
      barrier_init(shared_address(&collected));
      barrier_publish();
    }
    __syncthreads();
    cluster_meet();
  }

  // The block's count is that of its first thread.
  __device__ __forceinline__ void share(u32 round, int count) {
    const u32 barrier = shared_address(&counted[round % 2]);
    if (threadIdx.x == 0) {
      const u32 slot = shared_address(slots[round % 2][rank()]);
#pragma unroll
      for (int to = 0; to < kCluster; ++to)
        send(in_block(slot, to), count, 0, in_block(barrier, to));
      barrier_expect(barrier, sizeof(slots[0]));
    }
    barrier_wait(barrier, round / 2 % 2);
  }

  __device__ __forceinline__ int of_first_blocks(u32 round, int blocks) const {
    int sum = 0;
#pragma unroll
    for (int block = 0; block < kCluster; ++block)
      if (block < blocks) sum += slots[round % 2][block][0];
    return sum;
  }
};

struct Verifier {
  const Row& row;
  Counting counting;
  Exchange& exchange;
  u32 round = 0;
  int own_count = 0;  // this thread's, in the latest round

  __device__ __forceinline__ Step verify(Search search) {
    Step step{Step::kCountAgain, search.guess()};
#pragma unroll 1
    for (;; ++round) {
      own_count = 0;
      row.each([&](float score, int) { own_count += reaches(score, step.threshold); }, rank(),
               kCluster);
      int count = counting.merged({own_count}).value;
      if (kCluster > 1) exchange.share(round, count);
      if (counting.decides()) {
        if (kCluster > 1) count = exchange.of_first_blocks(round, kCluster);
        step = search.after(step.threshold, count);
      }
      step = counting.agreed(step);
      if (step.next != Step::kCountAgain) return step;
    }
  }

  // Once it returns in the leading block, that block's list is whole.
  __device__ __forceinline__ void collect(Step step, Candidate* list) const {
    Candidate* next = list + exchange.of_first_blocks(round, rank()) +
                      counting.of_first_warps(warp()).value + sum_through_lane(own_count) -
                      own_count;
    const u32 collected = shared_address(&exchange.collected);
    const auto keep = [&](float score, int column) {
      if (!reaches(score, step.threshold)) return;
      if (kCluster == 1)
        *next = {score, column};
      else
        send(in_block(shared_address(next), 0), __float_as_uint(score), column,
             in_block(collected, 0));
      ++next;
    };
    row.each(keep, rank(), kCluster);
    if (kCluster == 1) return __syncthreads();
    if (rank() != 0) return;
    if (threadIdx.x == 0) barrier_expect(collected, step.count * sizeof(Candidate));
    barrier_wait(collected, 0);
  }
};

}  // namespace topk
