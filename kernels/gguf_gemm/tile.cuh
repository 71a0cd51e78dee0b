// The tile routine, which the dense and the routed kernel share. Each brings a class that says
// which units there are and how x arrives:
//
//   kUnitsAreKnown        before the previous launch has ended
//   kArrivals             with which x fills a part
//   weights_are_shared()  by several tiles, so that L2 should keep them
//   for_each(f)           calls f with each of the block's units
//   feed_x(feeder)        what all feeders but the last do
//   finish(warp)          what a multiplier does after its units
#pragma once

#include "multiplier.cuh"

namespace gguf {

__device__ __forceinline__ void set_up(const Problem& problem, u32 x_arrivals) {
  set_up_ring(x_arrivals);
  for (int row = threadIdx.x; row < kGridRows; row += kThreads)
    block_memory().grid[row] = problem.grid[row];
  __syncthreads();
  if (kCluster > 1) cluster_meet();
}

template <class Work>
__device__ __forceinline__ void feed_weights(const Problem& problem, const Work& work) {
  const u64 policy = work.weights_are_shared() ? evict_normal_policy() : evict_first_policy();
  Cursor cursor;
  work.for_each([&](const Unit& unit) {
    const u32 strips = max(0, min(kMultipliers, kAllStrips - int(unit.first_strip)));
    const u32 bytes = strips * sizeof(Record);
#pragma unroll 1
    for (u32 stage = unit.first_stage(); stage < unit.end_stage(); ++stage) {
      const u64 first = u64(unit.expert * kAllStages + stage) * kAllStrips + unit.first_strip;
#pragma unroll
      for (int part = 0; part < kParts; cursor.advance(part++)) {
        cursor.wait_until_empty();
        if (!elect_one()) continue;
        const u32 to = shared_address(block_memory().weights[cursor.stage]);
        barrier_expect(cursor.full(), part == 0 ? bytes : 0);
        if (part == 0 && (kCluster == 1 || bytes))
          bulk_copy(to, problem.weights + first, bytes, cursor.full(), policy);
      }
    }
  });
}

template <class Work>
__device__ __forceinline__ void feed(const Problem& problem, const Work& work, u32 feeder) {
  if constexpr (FEEDER_REGISTERS > 0) yield_registers<FEEDER_REGISTERS>();
  const bool has_weights = feeder == kFeeders - 1;
  if (!has_weights || !Work::kUnitsAreKnown) wait_for_previous_launch();
  if (has_weights)
    feed_weights(problem, work);
  else
    work.feed_x(feeder);
}

template <class Work>
__device__ __forceinline__ void multiply(const Problem& problem, const Work& work, u32 warp,
                                         const Stamps& stamps) {
  if constexpr (FEEDER_REGISTERS > 0) claim_registers<MULTIPLIER_REGISTERS>();
  wait_for_previous_launch();
  allow_next_launch();
  stamps.mark(blockIdx.x, kReleased);
  Multiplier multiplier{problem, stamps, warp};
  bool marks = Stamps::kOn;
  work.for_each([&](const Unit& unit) {
    if (marks) multiplier.cursor.wait_until_full(), stamps.mark(blockIdx.x, kFirstRecord);
    marks = false;
    multiplier.run(unit);
  });
  if (marks) stamps.mark(blockIdx.x, kFirstRecord), stamps.mark(blockIdx.x, kLoopDone);  // no unit
  work.finish(warp);
  stamps.mark_last(blockIdx.x, kExit);
}

template <class Work>
__device__ __forceinline__ void run_block(const Problem& problem, const Work& work,
                                          const Stamps& stamps) {
  stamps.mark(blockIdx.x, kEntry);
  set_up(problem, Work::kArrivals);
  if (const u32 warp = uniform(threadIdx.x / 32); warp >= kMultipliers)
    feed(problem, work, warp - kMultipliers);
  else
    multiply(problem, work, warp, stamps);
}

}  // namespace gguf
