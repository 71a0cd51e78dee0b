// The tile routine that both lanes share: the fp32 sums of one unit.
//
// The lanes differ in where quantised x comes from. An XSource has
//   fetch(first_block, blocks)   start reading a chunk of x
//   finish()                     leave it, quantised, in Shared::x
#pragma once

#include "weights.cuh"

namespace w4a8 {

// Unrolling pays only in large units, which are those that get more than eight warps. Their
// registers do for a loop that unrolls whole, and not for one with a remainder.
constexpr int kUnrolledSteps = kWarps > 8 && kChunkBlocks <= 4 * kKWarps ? 4 : 1;

// A warp's fragments, [strip][band] flattened.
struct Sums {
  float4 fragments[kWarpFragments];
};

__device__ __forceinline__ void add(float4& sum, const float4& term) {
  sum.x += term.x, sum.y += term.y, sum.z += term.z, sum.w += term.w;
}

// One k-block: eight tensor-core steps for each fragment.
template <class Form>
__device__ __forceinline__ void multiply_block(const WarpWeights<Form>& weights, const XBand* x,
                                               int lane, Sums& sums) {
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    uint4 even[kWarpStrips], odd[kWarpStrips];  // columns 2g and 2g + 1
#pragma unroll
    for (int s = 0; s < kWarpStrips; ++s)
      even[s] = weights.strips[s].pairs(0, word), odd[s] = weights.strips[s].pairs(1, word);
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      const uint4 run = x[band].words[word][lane];
#pragma unroll
      for (int s = 0; s < kWarpStrips; ++s) {
        float4& sum = sums.fragments[s * kBands + band];
        mma_16x8x16(sum, even[s].x, odd[s].x, even[s].y, odd[s].y, run.x, run.y);
        mma_16x8x16(sum, even[s].z, odd[s].z, even[s].w, odd[s].w, run.z, run.w);
      }
    }
  }
}

// Adds the k-warps' sums, in order, into the warps with k_warp 0.
__device__ __forceinline__ void gather_k_warps(Shared& shared, const Seat& seat, Sums& sums) {
  if (kKWarps == 1) return;
  __syncwarp();  // the sums take the place of weights that other lanes have been reading
  if (seat.k_warp > 0 && seat.warp < kWorkers)
#pragma unroll
    for (int f = 0; f < kWarpFragments; ++f)
      shared.warps[seat.warp].sums[f][seat.lane] = sums.fragments[f];
  __syncthreads();
  if (seat.k_warp > 0) return;
#pragma unroll
  for (int other = 1; other < kKWarps; ++other)
#pragma unroll
    for (int f = 0; f < kWarpFragments; ++f)
      add(sums.fragments[f], shared.warps[other * kNWarps + seat.n_warp].sums[f][seat.lane]);
}

// The ring must have been started on this unit. The result is in the warps with k_warp 0.
// The fold is told when the unit has begun and when its first x is staged.
template <class XSource, class Fold>
__device__ __forceinline__ Sums multiply_unit(Shared& shared, const Seat& seat, const Unit& unit,
                                              WeightRing& ring, XSource& source, Fold& fold,
                                              Stamps stamps) {
  Sums sums = {};
  int done = 0;
  do {
    const int blocks = min(kChunkBlocks, unit.blocks - done);
    const int end = ring.has_work() ? blocks : 0;
    if (done > 0) __syncthreads();  // every warp has finished with the previous chunk
    source.fetch(unit.first_block + done, blocks);
    if (done == 0) fold.begun();

    // x is a round trip to L2 away. Spend it on the first weights.
    WarpWeights<nvfp4::Expanded> early[kEarly > 0 ? kEarly : 1];
#pragma unroll
    for (int e = 0; e < kEarly; ++e) {
      if (seat.k_warp + e * kKWarps >= end) break;
      early[e] = ring.take<nvfp4::Expanded>();
      if (done == 0 && e == 0) stamps.mark(unit.index, kFirstRecord);
      ring.release();
    }
    source.finish();
    __syncthreads();
    if (done == 0) stamps.mark(unit.index, kXStaged), fold.staged();

#pragma unroll
    for (int e = 0; e < kEarly; ++e) {
      const int block = seat.k_warp + e * kKWarps;
      if (block < end) multiply_block(early[e], shared.x[block], seat.lane, sums);
    }
#pragma unroll kUnrolledSteps
    for (int step = kEarly; step < (kChunkBlocks + kKWarps - 1) / kKWarps; ++step) {
      const int block = seat.k_warp + step * kKWarps;
      if (block >= end) break;
      const auto weights = ring.take<nvfp4::Packed>();
      if (done == 0 && step == 0) stamps.mark(unit.index, kFirstRecord);
      multiply_block(weights, shared.x[block], seat.lane, sums);
      ring.release();
    }
    done += kChunkBlocks;
  } while (kChunkBlocks < kSliceBlocks && done < unit.blocks);

  stamps.mark_last(unit.index, kLoopDone);
  gather_k_warps(shared, seat, sums);
  return sums;
}

}  // namespace w4a8
