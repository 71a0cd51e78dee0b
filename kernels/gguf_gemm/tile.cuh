// The tile routine, which the dense and the routed kernel share. Each brings a class that says
// which units there are and how x arrives:
//
//   kUnitsAreKnown      before the previous launch has ended
//   weights_are_shared()  by several tiles, so that L2 should keep them
//   for_each(f)         calls f with each of the block's units
//   feed_x(feeder)      what feeders 0 to 2 do
#pragma once

#include "output.cuh"

namespace gguf {

constexpr int kNarrowest = NARROWEST;  // a unit with few rows halves its tile, down to this

__device__ __forceinline__ void set_up(const Problem& problem) {
  Shared& shared = block_memory();
  if (threadIdx.x < kStages) {
    barrier_init(shared_address(&shared.full[threadIdx.x]), 2);
    barrier_init(shared_address(&shared.empty[threadIdx.x]), kCluster * kMultipliers);
    barrier_publish();
  }
  for (int row = threadIdx.x; row < kGridRows; row += kThreads)
    shared.grid[row] = problem.grid[row];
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
    for (u32 stage = unit.first_stage(); stage < unit.end_stage(); ++stage, cursor.advance()) {
      const u64 first = u64(unit.expert * kAllStages + stage) * kAllStrips + unit.first_strip;
      cursor.wait_until_empty();
      if (!elect_one()) continue;
      const u32 to = shared_address(block_memory().weights[cursor.slot]);
      barrier_expect(cursor.full(), bytes);
      if (kCluster == 1 || bytes)
        bulk_copy(to, problem.weights + first, bytes, cursor.full(), policy);
    }
  });
}

struct Multiplier {
  const Problem& problem;
  const Stamps& stamps;
  u32 warp, own_lane = held(lane());
  Format format;
  Cursor cursor;

  template <int kRows = kTileM>
  __device__ __forceinline__ void run(const Unit& unit) {
    if constexpr (kRows > kNarrowest)
      if (unit.rows <= kRows / 2) return run<kRows / 2>(unit);
    Cursor last;
    Sums<kRows> sums = multiply<kRows>(unit.end_stage() - unit.first_stage(), last);
    stamps.mark_last(blockIdx.x, kLoopDone);
    if (kSlices == 1 || fold(problem, unit, warp, sums))
      write_strip(problem, unit, warp, sums, block_memory().rows[last.slot]);
    last.release();
  }

  // The last stage is not released, since its rows are needed. It is left in `last`.
  template <int kRows>
  __device__ __forceinline__ Sums<kRows> multiply(u32 stages, Cursor& last) {
    constexpr bool kLate = Sums<kRows>::kPending > 0;
    const Shared& shared = block_memory();
    Sums<kRows> sums;
#pragma unroll 1
    for (u32 stage = 0; stage < stages; ++stage) {
      cursor.wait_until_full();
      const Record& record = shared.weights[cursor.slot][warp];
      const Piece<Record> even{record, own_lane, 0}, odd{record, own_lane, 1};
      const u32 even_scales = format.scales(even), odd_scales = format.scales(odd);
#pragma unroll
      for (int slab = 0; slab < 2; ++slab) {
        uint4 steps[kSlabSteps];
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const uint4 a = format.octet(even, even_scales, 2 * slab + i, shared.grid);
          const uint4 b = format.octet(odd, odd_scales, 2 * slab + i, shared.grid);
          steps[2 * i] = {a.x, b.x, a.y, b.y}, steps[2 * i + 1] = {a.z, b.z, a.w, b.w};
        }
        sums.add(steps, shared_address(shared.x[cursor.slot][slab]));
        if (kLate && slab == 0 && stage > 0) last.release();
      }
      if (!kLate && stage + 1 < stages) cursor.release();
      last = cursor;
      cursor.advance();
    }
    sums.finish();
    return sums;
  }
};

template <class Work>
__device__ __forceinline__ void run_block(const Problem& problem, const Work& work,
                                          const Stamps& stamps) {
  stamps.mark(blockIdx.x, kEntry);
  set_up(problem);
  const u32 warp = uniform(threadIdx.x / 32);
  if (warp >= kMultipliers) {
    if constexpr (FEEDER_REGISTERS > 0) yield_registers<FEEDER_REGISTERS>();
    const u32 feeder = warp - kMultipliers;
    if (feeder < kFeeders - 1 || !Work::kUnitsAreKnown) wait_for_previous_launch();
    if (feeder < kFeeders - 1)
      work.feed_x(feeder);
    else
      feed_weights(problem, work);
  } else {
    if constexpr (FEEDER_REGISTERS > 0) claim_registers<MULTIPLIER_REGISTERS>();
    wait_for_previous_launch();
    allow_next_launch();
    stamps.mark(blockIdx.x, kReleased);
    Multiplier multiplier{problem, stamps, warp};
    bool first = Stamps::kOn;
    work.for_each([&](const Unit& unit) {
      if (first) multiplier.cursor.wait_until_full(), stamps.mark(blockIdx.x, kFirstRecord);
      first = false;
      multiplier.run(unit);
    });
    work.finish(warp);
    stamps.mark_last(blockIdx.x, kExit);
  }
}

}  // namespace gguf
