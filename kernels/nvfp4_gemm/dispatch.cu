// NVFP4 GEMM, lane dispatch. layout.cuh has the partition.
#include "feed.cuh"
#include "output.cuh"

namespace gemm {

__device__ __forceinline__ void set_up(const Unit& unit, Shared& shared) {
#pragma unroll
  for (int stage = 0; stage < kStages; ++stage) {
    barrier_init(shared_address(&shared.full[stage]), kNarrowStrips * kStageBlocks);
    barrier_init(shared_address(&shared.empty[stage]), kMultipliers);
  }
  if (kSlices == 1) return;
  expect_partial_sums(unit, shared);
  barrier_publish();
}

__device__ __forceinline__ void arrive_as_warp(u64& barrier) {
  __syncwarp();
  if (elect_one()) barrier_arrive(shared_address(&barrier));
}

__device__ __forceinline__ void stage(const Problem& problem, const Unit& unit, Shared& shared,
                                      u32 stager) {
  const u32 strip = stager % kNarrowStrips, turn = stager / kNarrowStrips;
  Feed<kSwap, kNarrowRing> feed(problem, unit, shared.narrow[stager], strip, turn, kTurns);
  feed.start();
#pragma unroll 1
  for (u32 block = turn; block < unit.stages * kStageBlocks; block += kTurns) {
    const u32 slot = block / kStageBlocks % kStages, lap = block / kStageBlocks / kStages;
    const u32 to = shared_address(shared.stages[slot][block % kStageBlocks]) +
                   2 * strip * kFragmentPitch + 16 * lane();
    const auto packed = feed.next();
    if (lap) barrier_wait(shared_address(&shared.empty[slot]), (lap - 1) % 2);
#pragma unroll
    for (int h = 0; h < min(kFragments, 2); ++h)
#pragma unroll
      for (int word = 0; word < 4; ++word)
        store_matrices(to + h * kFragmentPitch + word * kWordBytes, packed.pairs(h, word));
    if (WGMMA) fence_before_bulk_copy();
    arrive_as_warp(shared.full[slot]);
  }
}

__device__ __forceinline__ Sums multiply(const Problem& problem, const Unit& unit, Shared& shared,
                                         u32 warp, const Stamps& stamps) {
  Feed<!kSwap, kWideRing> feed(problem, unit, shared.wide[warp], warp, 0, 1);
  feed.start();
  stamps.mark(blockIdx.x, kReleased);
  Sums sums;
  u32 slot = 0, parity = 0;
#pragma unroll 1
  for (int stage = 0; stage < unit.stages; ++stage) {
    const u32 staged = shared_address(shared.stages[slot]);
#pragma unroll
    for (int block = 0; block < kStageBlocks; ++block) {
      const auto packed = feed.next();
      if (block == 0) barrier_wait(shared_address(&shared.full[slot]), parity);
      if (block == 0 && stage == 0) stamps.mark(blockIdx.x, kFirstRecord);
#pragma unroll
      for (int word = 0; word < 4; word += kWords)
        sums.add(packed, word, staged, block * kStagedBlockBytes);
    }
    arrive_as_warp(shared.empty[slot]);
    if (++slot == kStages) slot = 0, parity ^= 1;
  }
  stamps.mark_last(blockIdx.x, kLoopDone);
  return sums;
}

__global__ void __launch_bounds__(kThreads, BLOCKS_PER_SM)
    dispatch(const uint4* a, const u32* a_scales, const Record* b, u16* y, float alpha, int m,
             int n, int k, Stamps stamps) {
  stamps.mark(blockIdx.x, kEntry);
  const Problem problem{a, a_scales, b, y, alpha, m, n, k};
  const Unit unit(problem);
  Shared& shared = block_memory();
  if (threadIdx.x == 0) set_up(unit, shared);
  __syncthreads();

  const u32 warp = uniform(threadIdx.x / 32);
  if (warp >= kMultipliers) {
    stage(problem, unit, shared, warp - kMultipliers);
    if (kSlices > 1) cluster_pass();
    return;
  }
  write_tile(problem, unit, shared, warp, multiply(problem, unit, shared, warp, stamps));
  stamps.mark_last(blockIdx.x, kExit);
}

}  // namespace gemm
