// Adds a tile's slices and writes y. Both folds add in slice order, so they give the same bits,
// whichever slice ends first.
#pragma once

#include "tile.cuh"

namespace w4a8 {

// `fragment` counts [strip][band] within the tile.
__device__ __forceinline__ void store_fragment(const Problem& problem, const Unit& unit,
                                               u32 fragment, int lane, float4 sum) {
  const int strip = unit.first_strip + fragment / kBands;
  const int column = strip * nvfp4::kStripColumns + lane / 4 * 2;
  if (strip >= unit.end_strip || column >= problem.n) return;
  const float scale = problem.alpha * nvfp4::kExpandedToWeight;
  const u32 pairs[2] = {round_to_pair(sum.x * scale, sum.z * scale),
                        round_to_pair(sum.y * scale, sum.w * scale)};
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int row = fragment % kBands * 8 + lane % 4 * 2 + r;
    if (row >= problem.m) return;
    u16* to = problem.y + (size_t)row * problem.n + column;
    if (problem.n % 2 == 0) {
      *reinterpret_cast<u32*>(to) = pairs[r];
    } else {  // odd rows start between two words
      to[0] = pairs[r];
      if (column + 1 < problem.n) to[1] = pairs[r] >> 16;
    }
  }
}

// Scratch for the fold through global memory.
struct Partials {
  Fragment* sums;  // [tiles][kSlices][kTileFragments]
  u32* arrivals;   // [tiles][kNWarps], zero between launches
};

// Each warp leaves its sums in L2. The last of a tile's slices to do so adds them all.
__device__ __forceinline__ void fold_through_global(const Problem& problem, const Unit& unit,
                                                    const Seat& seat, Partials partials,
                                                    Sums sums) {
  if (seat.k_warp > 0) return;
  const int first = seat.n_warp * kWarpFragments;
  if (kSlices > 1) {
    Fragment* tile = partials.sums + (size_t)unit.tile * kSlices * kTileFragments + first;
#pragma unroll
    for (int f = 0; f < kWarpFragments; ++f)
      __stcg(&tile[unit.slice * kTileFragments + f][seat.lane], sums.fragments[f]);
    __syncwarp();
    u32 before = 0;
    if (seat.lane == 0)
      before = arrive_and_wrap(partials.arrivals + unit.tile * kNWarps + seat.n_warp, kSlices - 1);
    __syncwarp();  // carries lane 0's acquire to the others
    if (__shfl_sync(kAllLanes, before, 0) != kSlices - 1) return;
    sums = {};
    constexpr int kSlicesInFlight = kWarpFragments < 8 ? 8 / kWarpFragments : 1;  // 32 registers
#pragma unroll kSlicesInFlight
    for (int slice = 0; slice < kSlices; ++slice)
#pragma unroll
      for (int f = 0; f < kWarpFragments; ++f)
        add(sums.fragments[f], __ldcg(&tile[slice * kTileFragments + f][seat.lane]));
  }
#pragma unroll
  for (int f = 0; f < kWarpFragments; ++f)
    store_fragment(problem, unit, first + f, seat.lane, sums.fragments[f]);
}

#if CLUSTER_FOLD
// A tile's slices are one cluster, and the block of slice s owns fragments s, s + kSlices, ...

__device__ __forceinline__ void open_inbox(Shared& shared, const Unit& unit) {
  if (threadIdx.x == 0) {
    const u32 full = shared_address(&shared.inbox_full);
    const u32 owned = u32(kTileFragments - unit.slice + kSlices - 1) / kSlices;
    barrier_init(full);
    barrier_expect(full, owned * sizeof(shared.inbox[0]));
    barrier_publish();
  }
  __syncthreads();
  cluster_meet();
}

// A block cannot end before everything sent to it has landed, since it waits for just that.
__device__ __forceinline__ void fold_through_cluster(const Problem& problem, const Unit& unit,
                                                     const Seat& seat, Shared& shared,
                                                     const Sums& sums) {
  const u32 full = shared_address(&shared.inbox_full);
  if (seat.k_warp == 0)
#pragma unroll
    for (int f = 0; f < kWarpFragments; ++f) {
      const u32 fragment = seat.n_warp * kWarpFragments + f, owner = fragment % kSlices;
      const u32 to = shared_address(&shared.inbox[fragment / kSlices][unit.slice][seat.lane]);
      send(in_block(to, owner), sums.fragments[f], in_block(full, owner));
    }
#pragma unroll 1
  for (int owned = seat.warp; owned * kSlices + unit.slice < kTileFragments; owned += kWarps) {
    barrier_wait(full, 0);
    float4 sum = {};
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) add(sum, shared.inbox[owned][slice][seat.lane]);
    store_fragment(problem, unit, owned * kSlices + unit.slice, seat.lane, sum);
  }
}
#endif

}  // namespace w4a8
