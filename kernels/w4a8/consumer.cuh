// The main loop, which v1 and v2 share: the fp32 sums of one unit.
#pragma once

#include "operands.cuh"

namespace w4a8 {

// The fragments of the slice's sum that one consumer hands to the split-K reduction.
template <class C>
struct Sums {
  static constexpr int kCount =
      C::kWarpsK > 1 ? ceil_div(C::kTileFragments, C::kConsumers) : C::kWarpFragments;

  float4 fragments[kCount];

  // Counts [strip][band] within the tile. kTileFragments or more stands for none.
  static __device__ __forceinline__ u32 number(const Position<C>& position, u32 f) {
    if (C::kWarpsK > 1) return position.warp * kCount + f;
    return (f / C::kBands * C::kWarpsN + position.warp_n) * C::kBands + f % C::kBands;
  }
};

// One consumer warp's part of a unit. Building it reads weights only.
template <class C, class X>
class Consumer {
 public:
  __device__ __forceinline__ Consumer(X& x, const Context<C>& context)
      : x_(x),
        unit_(context.unit),
        position_(context.position),
        shared_(context.shared),
        weights_{context.unit, context.position, context.shared} {
#pragma unroll
    for (int chunk = 0; chunk < kExpanded; ++chunk)
      expanded_[chunk] = nvfp4::Expanded(weights_.take(chunk / kWarpStrips));
  }

  // Round 0 of x must have been fetched. The reduction is told when it is staged.
  template <class Reduction>
  __device__ __forceinline__ Sums<C> multiply(Reduction& reduction, Stamps stamps) {
    if (kExpanded > 0) stamps.mark(unit_.index, kFirstRecord);
    if (kExpanded > 0) multiply_round<kExpanded>(0, reduction, stamps);
    if (int round = kExpanded > 0; round < C::kRounds) {
      if (!C::kPrefetchX && round > 0) x_.fetch(round);
#pragma unroll 1
      while (true) {
        multiply_round<0>(round, reduction, stamps);
        if (++round == C::kRounds) break;
        if (!C::kPrefetchX) x_.fetch(round);
      }
    }
    stamps.mark_last(unit_.index, kLoopDone);
    return add_warp_groups();
  }

 private:
  static constexpr int kBands = C::kBands, kWarpStrips = C::kWarpStrips, kExpanded = C::kExpanded;

  template <int kReady, class Reduction>
  __device__ __forceinline__ void multiply_round(int round, Reduction& reduction, Stamps stamps) {
    x_.stage(round);
    if (C::kPrefetchX && round + 1 < C::kRounds) x_.fetch(round + 1);
    x_.sync_group();
    if (round == 0) stamps.mark(unit_.index, kXStaged), reduction.on_x_staged();
    multiply_from<0, kReady>(round, stamps);
  }

  // The round's chunks from kFirst on, of which those before kReady are expanded. A loop would do
  // if it were always unrolled, but a long one is not, and then the sums leave the registers.
  template <int kFirst, int kReady>
  __device__ __forceinline__ void multiply_from(int round, Stamps stamps) {
    constexpr int kLeft = (kFirst < kReady ? kReady : C::kRoundChunks) - kFirst;
    constexpr int kCount = kLeft < C::kInterleave ? kLeft : C::kInterleave;
    if constexpr (kFirst < kReady) {
      multiply_chunks<kFirst, kCount>(expanded_ + kFirst);
    } else if constexpr (kCount > 0) {
      nvfp4::Packed chunks[kCount];
#pragma unroll
      for (int c = 0; c < kCount; ++c)
        chunks[c] = weights_.take(round * C::kRoundSteps + (kFirst + c) / kWarpStrips);
      if (round == 0 && kFirst == 0) stamps.mark(unit_.index, kFirstRecord);
      multiply_chunks<kFirst, kCount>(chunks);
      weights_.release(kCount);
    }
    if constexpr (kCount > 0) multiply_from<kFirst + kCount, kReady>(round, stamps);
  }

  // Eight tensor-core steps for each chunk and band. Form is nvfp4::Packed or nvfp4::Expanded.
  // Accumulator would load x from shared memory for each chunk; here chunks share it in registers.
  template <int kFirst, int kCount, class Form>
  __device__ __forceinline__ void multiply_chunks(const Form* chunks) {
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      uint4 even[kCount], odd[kCount];  // columns 2g and 2g + 1
#pragma unroll
      for (int c = 0; c < kCount; ++c)
        even[c] = chunks[c].pairs(0, word), odd[c] = chunks[c].pairs(1, word);
#pragma unroll
      for (int band = 0; band < kBands; ++band)
#pragma unroll
        for (int c = 0; c < kCount; ++c) {
          const uint4 run = x_.run((kFirst + c) / kWarpStrips, band, word);
          float4& sum = sums_[(kFirst + c) % kWarpStrips * kBands + band];
          mma_16x8x16(sum, even[c].x, odd[c].x, even[c].y, odd[c].y, run.x, run.y);
          mma_16x8x16(sum, even[c].z, odd[c].z, even[c].w, odd[c].w, run.z, run.w);
        }
    }
    if (C::kStashesAtOnce) stash(kFirst, kCount);
  }

  // Where a warp's sum of a fragment waits for the other groups'. `strip` counts that warp's own.
  __device__ __forceinline__ float4& stashed(int warp_n, int warp_k, u32 strip, u32 band) const {
    const u32 place =
        C::kStashesAtOnce ? (band / 2 * kWarpStrips + strip) * 2 + band % 2 : strip * kBands + band;
    return shared_.slots[place / 2][warp_n][warp_k].sums[place % 2][position_.lane_id];
  }

  __device__ __forceinline__ void stash(int first_strip, int strips) {
    __syncwarp();  // the sums take the place of weights that other lanes have been reading
#pragma unroll
    for (int f = first_strip * kBands; f < (first_strip + strips) * kBands; ++f)
      stashed(position_.warp_n, position_.warp_k, f / kBands, f % kBands) = sums_[f];
  }

  // In the order of the groups, with the fragments shared out among all consumers.
  __device__ __forceinline__ Sums<C> add_warp_groups() {
    Sums<C> total;
    if (C::kWarpsK == 1) {
#pragma unroll
      for (int f = 0; f < Sums<C>::kCount; ++f) total.fragments[f] = sums_[f];
      return total;
    }
    if (!C::kStashesAtOnce) stash(0, kWarpStrips);
    bar_sync<kConsumersBarrier>(C::kConsumers);
#pragma unroll
    for (int f = 0; f < Sums<C>::kCount; ++f) {
      const u32 fragment = Sums<C>::number(position_, f), strip = fragment / kBands;
      if (C::kTileFragments % C::kConsumers && fragment >= C::kTileFragments) break;
      const u32 warp_n = strip % C::kWarpsN, theirs = strip / C::kWarpsN, band = fragment % kBands;
      total.fragments[f] = stashed(warp_n, 0, theirs, band);
#pragma unroll
      for (int warp_k = 1; warp_k < C::kWarpsK; ++warp_k)
        accumulate(total.fragments[f], stashed(warp_n, warp_k, theirs, band));
    }
    return total;
  }

  X& x_;
  const Unit<C>& unit_;
  const Position<C>& position_;
  Shared<C>& shared_;
  WeightReader<C> weights_;
  nvfp4::Expanded expanded_[kExpanded > 0 ? kExpanded : 1];
  float4 sums_[C::kWarpFragments] = {};  // [strip][band]
};

}  // namespace w4a8
