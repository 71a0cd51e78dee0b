// Adds a tile's slices, in their order, and writes y.
//
// The unit is a quad: four sums of each lane, which are two pairs of neighbours in y. The cluster's
// blocks own the tile's quads in turn, and every slice sends its sums to the owner.
#pragma once

#include "sums.cuh"

namespace gemm {

// A strip of B has its even columns in one fragment, or in one half of each, and the odd in the
// other.
__device__ __forceinline__ float4 quad_of(const Sums& sums, int index) {
  const float4& own = sums.fragments[index];
  if (kSwap) return {own.x, own.z, own.y, own.w};
  const float4 &even = sums.fragments[index & ~1], &odd = sums.fragments[index | (kFragments > 1)];
  return index % 2 ? float4{even.z, odd.z, even.w, odd.w} : float4{even.x, odd.x, even.y, odd.y};
}

__device__ __forceinline__ void store_pair(const Problem& problem, int row, int column, float first,
                                           float second) {
  constexpr float kExpandedToSum = nvfp4::kExpandedToWeight * nvfp4::kExpandedToWeight;
  first = first * kExpandedToSum * problem.alpha, second = second * kExpandedToSum * problem.alpha;
  const u32 pair = FP16 ? round_to_halves(first, second) : round_to_pair(first, second);
  if (row >= problem.m || column >= problem.n) return;
  u16* to = problem.y + u32(row * problem.n + column);
  if (EVEN_N) {
    *reinterpret_cast<u32*>(to) = pair;
  } else {
    to[0] = pair;
    if (column + 1 < problem.n) to[1] = pair >> 16;
  }
}

__device__ __forceinline__ void store_quad(const Problem& problem, const Unit& unit, u32 warp,
                                           u32 index, float4 quad) {
  const int g = lane() / 4, t = lane() % 4;
  const int row = unit.first_row + (kSwap ? 8 * index + 2 * t : 16 * warp + index % 2 * 8 + g);
  const int column = unit.first_column + (kSwap ? 16 * warp + 2 * g : index / 2 * 16 + 4 * t);
  store_pair(problem, row, column, quad.x, quad.y);
  store_pair(problem, row + kSwap, column + 2 * !kSwap, quad.z, quad.w);
}

// For one thread, before any block sends.
__device__ __forceinline__ void expect_partial_sums(const Unit& unit, Shared& shared) {
  const u32 owned = (kQuads + kSlices - 1 - unit.slice) / kSlices;
  barrier_init(shared_address(&shared.folded));
  barrier_expect(shared_address(&shared.folded), owned * sizeof(shared.partial_sums[0]));
}

// For all multipliers. The stagers must have passed the cluster's meeting.
__device__ __forceinline__ void write_tile(const Problem& problem, const Unit& unit, Shared& shared,
                                           u32 warp, const Sums& sums) {
  if (kSlices == 1) {
#pragma unroll
    for (int i = 0; i < kFragments; ++i) store_quad(problem, unit, warp, i, quad_of(sums, i));
    return;
  }
  const u32 folded = shared_address(&shared.folded);
  cluster_meet();  // the sums take the place of the stages
#pragma unroll
  for (int i = 0; i < kFragments; ++i) {
    const u32 quad = warp * kFragments + i, owner = quad % kSlices;
    const u32 place = shared_address(&shared.partial_sums[quad / kSlices][unit.slice][lane()]);
    send(in_block(place, owner), quad_of(sums, i), in_block(folded, owner));
  }
  barrier_wait(folded, 0);
#pragma unroll
  for (int first = 0; first < kOwnedQuads; first += kMultipliers) {
    const u32 owned = first + warp, quad = owned * kSlices + unit.slice;
    if (quad >= kQuads) break;
    float4 sum = shared.partial_sums[owned][0][lane()];
#pragma unroll
    for (int slice = 1; slice < kSlices; ++slice) {
      const float4 part = shared.partial_sums[owned][slice][lane()];
      sum.x += part.x, sum.y += part.y, sum.z += part.z, sum.w += part.w;
    }
    store_quad(problem, unit, quad / kFragments, quad % kFragments, sum);
  }
}

}  // namespace gemm
