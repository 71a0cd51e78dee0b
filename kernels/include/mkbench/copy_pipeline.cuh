// A multi-stage cp.async pipeline from global to shared memory, in which each thread reads only
// what it has copied itself, so that it needs no barrier. Tile t goes to stage t % kStages.
//
//   pipeline.start<Prologue::kLoop>(copy);
//   for (int tile = 0; tile < tiles; ++tile) {
//     read(pipeline.wait(tile));
//     pipeline.refill(tile, copy);
//   }
//
// copy(stage, tile) issues this thread's copies of one tile, and nothing for a tile beyond the end.
// Such a tile still commits an empty group, so that every wait is for the same number of groups.
#pragma once

#include "ptx.cuh"

namespace mkbench {

// How the first kStages tiles are requested.
enum class Prologue {
  kUnrolled,
  kLoop,        // which is less code for a cold instruction cache to fetch
  kOneAtATime,  // each after the last has landed, which leaves DRAM to a launch that still runs
};

template <class Stage, int kStages>
struct CopyPipeline {
  Stage (&stages)[kStages];

  __device__ __forceinline__ Stage& stage_of(u32 tile) const { return stages[tile % kStages]; }

  template <Prologue kPrologue, class Copy>
  __device__ __forceinline__ void start(Copy copy) const {
#pragma unroll(kPrologue == Prologue::kUnrolled ? kStages : 1)
    for (int tile = 0; tile < kStages; ++tile) {
      if (kPrologue == Prologue::kOneAtATime) intrinsics::cp_async_wait_group<0>();
      copy(stages[tile], tile);
      intrinsics::cp_async_commit_group();
    }
  }

  // Returns the stage of the oldest tile in flight, once that tile has landed.
  __device__ __forceinline__ Stage& wait(u32 tile) const {
    intrinsics::cp_async_wait_group<kStages - 1>();
    return stage_of(tile);
  }

  // Reuses the stage of a tile that has been read for the tile kStages later.
  template <class Copy>
  __device__ __forceinline__ void refill(int tile, Copy copy) const {
    copy(stage_of(tile), tile + kStages);
    intrinsics::cp_async_commit_group();
  }
};

}  // namespace mkbench
