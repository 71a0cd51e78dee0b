// From a multiplier's sums to y.
#pragma once

#include "sums.cuh"

namespace gguf {

// Of the warps that have this strip in a tile's slices, the last to get here adds all their sums,
// in the order of the slices. Returns whether that is this one.
template <int kRows>
__device__ __forceinline__ bool fold(const Problem& problem, const Unit& unit, u32 warp,
                                     Sums<kRows>& sums) {
  constexpr int kSlicePitch = kTileM / 8 * 32;
  const u32 strip = unit.tile * kMultipliers + warp;
  float4* parts = problem.partial_sums + u64(strip) * kSlices * kSlicePitch + lane();
#pragma unroll
  for (int f = 0; f < kRows / 8; ++f)
    __stcg(parts + unit.slice * kSlicePitch + 32 * f, sums.fragments[f]);
  __syncwarp();
  u32 ticket = 0;
  if (lane() == 0) ticket = take_ticket(problem.tickets + strip, kSlices - 1);
  __syncwarp();
  if (uniform(ticket) != kSlices - 1) return false;

  sums = {};
#pragma unroll(kRows <= 16 ? kSlices : 1)
  for (int slice = 0; slice < kSlices; ++slice)
#pragma unroll
    for (int f = 0; f < kRows / 8; ++f) {
      const float4 part = __ldcg(parts + slice * kSlicePitch + 32 * f);
      float4& sum = sums.fragments[f];
      sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
    }
  return true;
}

// Two neighbouring columns. Where n is odd they are not aligned, and the second may not be there.
__device__ __forceinline__ float2 load_pair(const float* from, bool has_second) {
  if (kN % 2 == 0) return __ldg(reinterpret_cast<const float2*>(from));
  return {__ldg(from), has_second ? __ldg(from + 1) : 0.f};
}

__device__ __forceinline__ void store_pair(bool wanted, float* to, float2 pair, bool has_second) {
  if (kN % 2 == 0) return store_if(wanted, to, pair);
  store_if(wanted, to, pair.x);
  store_if(wanted && has_second, to + 1, pair.y);
}

__device__ __forceinline__ float silu(float gate) { return __fdividef(gate, 1 + __expf(-gate)); }

template <int kRows>
__device__ __forceinline__ void write_strip(const Problem& problem, const Unit& unit, u32 warp,
                                            const Sums<kRows>& sums, const Row* rows) {
  const u32 weight_row = (unit.first_strip + warp) * kStripRows + lane() / 4 * 2;
  const u32 column = kEpilogue == swiglu ? weight_row / 2 : weight_row;
  const bool has_second = column + 1 < kN;
  float* const y = held(problem.y + column);
  if (weight_row >= kWeightRows) return;
  const auto in_row = [](auto* matrix, u32 row) { return matrix + u64(row) * kN; };
  float2 addend = {0.f, 0.f};
  if (kEpilogue == bias)
    addend = load_pair(in_row(problem.addend + column, unit.expert), has_second);

  const auto write = [&](u32 at, Row row, float first, float second) {
    const bool wanted = at < unit.rows;
    if (kEpilogue == residual)
      addend = load_pair(in_row(problem.addend + column, wanted ? row.slot : 0), has_second);
    first = fmaf(first, row.scale, addend.x), second = fmaf(second, row.scale, addend.y);
    if (kEpilogue == swiglu)
      store_if(wanted, in_row(y, row.slot), silu(first) * second);
    else
      store_pair(wanted, in_row(y, row.slot), {first, second}, has_second);
  };
#pragma unroll
  for (int f = 0; f < kRows / 8; ++f) {
    const u32 at = 8 * f + lane() % 4 * 2;
    const uint4 both = *reinterpret_cast<const uint4*>(rows + at);
    write(at, {both.x, __uint_as_float(both.y)}, sums.fragments[f].x, sums.fragments[f].z);
    write(at + 1, {both.z, __uint_as_float(both.w)}, sums.fragments[f].y, sums.fragments[f].w);
  }
}

}  // namespace gguf
