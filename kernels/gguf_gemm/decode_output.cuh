// From the sums that a slice owns to y. The consumer warps share those fragments out.
#pragma once

#include "decode_layout.cuh"

namespace gguf::decoding {

// Lane 4g + t has weight rows 2g (x, y) and 2g + 1 (z, w), and rows 2t and 2t + 1 of the band.
template <class C>
__device__ __forceinline__ void store(const Arguments<C>& args, u32 strip, u32 band, float4 sum) {
  using Store = Epilogue<Output::f32, C::kN % 2 == 0, C::kFusion>;
  const u32 weight_row = strip * kStripRows + lane_id() / 4 * 2;
  const u32 column = C::kFusion == Fusion::swiglu ? weight_row / 2 : weight_row;
  const bool has_second = column + 1 < C::kN;
  const auto write = [&](int row, float2 pair) {
    const bool wanted = row < args.m && weight_row < C::kWeightRows;
    const u32 at = row * C::kN + column;
    if (wanted && (C::kFusion == Fusion::bias || C::kFusion == Fusion::residual)) {
      const float* addend = args.addend + (C::kFusion == Fusion::bias ? column : at);
      pair = Store::scale(pair, 1, Store::load_addend(addend, has_second));
    }
    Store::store(args.y + at, pair, wanted, has_second);
  };
  const int row = 8 * band + lane_id() % 4 * 2;
  write(row, {sum.x, sum.z});
  if (C::kRows > 1) write(row + 1, {sum.y, sum.w});
}

// Adds the other slices' sums. It polls for them, which cannot hang: a slice sends before it waits,
// and a tile's blocks are neighbours in the grid.
template <class C>
__device__ __forceinline__ void add_other_slices(const Arguments<C>& args, u32 group,
                                                 float4 (&sums)[C::kGroup]) {
  if constexpr (C::kSlices > 1)
    typename C::Exchange{args.partial_sums}.poll_and_add(group, place_in_exchange<C>(), sums);
}

// A warp's first poll overlaps with the producers' work on the last turn.
template <class C>
__device__ __forceinline__ void write_owned(const Arguments<C>& args, const Unit<C>& unit,
                                            u32 warp) {
  const u32 owned = (unit.end_owned - unit.first_owned) * C::kFragments, start = warp * C::kGroup;
#pragma unroll 1
  for (u32 first = start; first == start || first < owned; first += kConsumers * C::kGroup) {
    float4 sums[C::kGroup] = {};
    if (first < owned) add_other_slices(args, unit.group_of(unit.first_owned, first), sums);
    if (first == start) bar_sync<kOwnedBarrier>(C::kWarps);
#pragma unroll
    for (u32 i = 0; i < C::kGroup; ++i) {
      const u32 fragment = first + i;
      const int strip = unit.first_owned * C::kBatchStrips + fragment / C::kBands;
      if (first >= owned || strip >= unit.strips) break;
      accumulate(sums[i], C::shared().owned[fragment][lane_id()]);
      store(args, unit.first_strip + strip, fragment % C::kBands, sums[i]);
    }
  }
}

}  // namespace gguf::decoding
