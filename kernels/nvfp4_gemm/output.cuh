// From the consumers' sums to y, through the cluster form of the split-K reduction.
//
// A fragment is rearranged first, so that a lane's four sums are two pairs of neighbours in y.
#pragma once

#include <mkbench/epilogue.cuh>

#include "layout.cuh"

namespace gemm {

// A strip of B has its even columns in one fragment, or in one half of each, and the odd in the
// other.
template <class C>
__device__ __forceinline__ float4 in_pairs(const typename C::Sums& sums, int index) {
  const float4& own = sums.fragments[index];
  if (C::kSwap) return {own.x, own.z, own.y, own.w};
  const float4 &even = sums.fragments[index & ~1],
               &odd = sums.fragments[index | (C::kFragments > 1)];
  return index % 2 ? float4{even.z, odd.z, even.w, odd.w} : float4{even.x, odd.x, even.y, odd.y};
}

template <class C>
__device__ __forceinline__ void store_pair(const Problem& problem, int row, int column,
                                           float2 sums) {
  using E = Epilogue<C::kFp16 ? Output::f16 : Output::bf16, C::kEvenN>;
  constexpr float kExpandedToSum = nvfp4::kExpandedToWeight * nvfp4::kExpandedToWeight;
  const u32 pair = E::convert(E::scale(E::scale(sums, kExpandedToSum), problem.alpha));
  if (row >= problem.m || column >= problem.n) return;
  E::store(problem.y + u32(row * problem.n + column), pair, column, problem.n);
}

template <class C>
__device__ __forceinline__ void store_fragment(const Problem& problem, const Unit& unit, u32 warp,
                                               u32 index, float4 pairs) {
  constexpr bool kSwap = C::kSwap;
  const int g = lane_id() / 4, t = lane_id() % 4;
  const int row = unit.first_row + (kSwap ? 8 * index + 2 * t : 16 * warp + index % 2 * 8 + g);
  const int column = unit.first_column + (kSwap ? 16 * warp + 2 * g : index / 2 * 16 + 4 * t);
  store_pair<C>(problem, row, column, {pairs.x, pairs.y});
  store_pair<C>(problem, row + kSwap, column + 2 * !kSwap, {pairs.z, pairs.w});
}

// For all consumers. With split-K, the producers must arrive at the cluster barrier too.
template <class C>
__device__ __forceinline__ void write_tile(const Problem& problem, const Unit& unit,
                                           Shared<C>& shared, u32 warp,
                                           const typename C::Sums& sums) {
  constexpr int kFragments = C::kFragments;
  if constexpr (C::kSplitK == 1) {
#pragma unroll
    for (int i = 0; i < kFragments; ++i)
      store_fragment<C>(problem, unit, warp, i, in_pairs<C>(sums, i));
  } else {
    const SplitK<C> cluster{shared};
    cluster_sync_relaxed();  // the inbox takes the place of the stages
#pragma unroll
    for (int i = 0; i < kFragments; ++i)
      cluster.send(warp * kFragments + i, u32(unit.slice), lane_id(), in_pairs<C>(sums, i));
    cluster.wait();
#pragma unroll
    for (int first = 0; first < cluster.kOwned; first += C::kConsumers) {
      const u32 owned = first + warp, fragment = owned * C::kSplitK + unit.slice;
      if (fragment >= C::kTileFragments) break;
      const float4 sum = cluster.template sum<false>(owned, lane_id());
      store_fragment<C>(problem, unit, fragment / kFragments, fragment % kFragments, sum);
    }
  }
}

}  // namespace gemm
