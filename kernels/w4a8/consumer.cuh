// The main loop, which v1 and v2 share: the fp32 sums of one unit.
#pragma once

#include "band_product.cuh"
#include "one_row.cuh"

namespace w4a8 {

// Quantising x a second time changes no value, so OneRow always does it.
template <class C, bool kQuantises>
using XFor = typename Conditional<C::kOneRow, OneRow<C>, Activations<C, kQuantises>>::Type;

template <class C, class X>
using ProductFor = typename Conditional<C::kOneRow, OneRowProduct<C>, BandProduct<C, X>>::Type;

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
        weights_{context.unit, context.position, context.shared},
        product_(x) {
#pragma unroll
    for (int chunk = 0; chunk < kExpanded; ++chunk)
      expanded_[chunk] = Expanded(weights_.template take<Packed>(0, chunk));
  }

  // Round 0 of x must have been fetched. The reduction is told when it is staged, and of the end.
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
    reduction.on_loop_done();
    return add_warp_groups();
  }

 private:
  using Product = ProductFor<C, X>;
  using Packed = typename Product::Packed;
  using Expanded = typename Product::Expanded;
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
      Packed chunks[kCount];
#pragma unroll
      for (int c = 0; c < kCount; ++c)
        chunks[c] = weights_.template take<Packed>(round, kFirst + c);
      if (round == 0 && kFirst == 0) stamps.mark(unit_.index, kFirstRecord);
      multiply_chunks<kFirst, kCount>(chunks);
      weights_.release(kFirst, kCount);
    }
    if constexpr (kCount > 0) multiply_from<kFirst + kCount, kReady>(round, stamps);
  }

  template <int kFirst, int kCount, class Form>
  __device__ __forceinline__ void multiply_chunks(const Form* chunks) {
    product_.template add<kFirst, kCount>(chunks);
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
      stashed(position_.warp_n, position_.warp_k, f / kBands, f % kBands) = product_.sum(f);
  }

  // In the order of the groups, with the fragments shared out among all consumers.
  __device__ __forceinline__ Sums<C> add_warp_groups() {
    Sums<C> total;
    if (C::kWarpsK == 1) {
#pragma unroll
      for (int f = 0; f < Sums<C>::kCount; ++f) total.fragments[f] = product_.sum(f);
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
  Product product_;
  Expanded expanded_[kExpanded > 0 ? kExpanded : 1];
};

}  // namespace w4a8
