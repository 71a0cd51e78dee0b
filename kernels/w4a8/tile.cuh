// The tile routine that both lanes share: the fp32 sums of one unit.
#pragma once

#include "activations.cuh"
#include "weights.cuh"

namespace w4a8 {

__device__ __forceinline__ void add(float4& sum, const float4& term) {
  sum.x += term.x, sum.y += term.y, sum.z += term.z, sum.w += term.w;
}

// The fragments of the slice's sum that one worker hands to the fold.
struct Sums {
  static constexpr int kCount =
      kTeams > 1 ? (kTileFragments + kWorkers - 1) / kWorkers : kWarpFragments;

  float4 fragments[kCount];

  // Counts [strip][band] within the tile. kTileFragments or more stands for none.
  static __device__ __forceinline__ u32 number(const Seat& seat, u32 f) {
    if (kTeams > 1) return seat.warp * kCount + f;
    return (f / kBands * kTeamWarps + seat.member) * kBands + f % kBands;
  }
};

// One worker's part of a unit. Building it reads weights only.
template <class X>
class Worker {
 public:
  __device__ __forceinline__ Worker(X& x, const Unit& unit, const Seat& seat, Shared& shared)
      : x_(x), unit_(unit), seat_(seat), shared_(shared), ring_(unit, seat, shared) {
#pragma unroll
    for (int record = 0; record < kExpanded; ++record)
      expanded_[record] = nvfp4::Expanded(ring_.take(record / kWarpStrips));
  }

  // Round 0 of x must have been fetched. The fold is told when it is staged.
  template <class Fold>
  __device__ __forceinline__ Sums multiply(Fold& fold, Stamps stamps) {
    if (kExpanded > 0) stamps.mark(unit_.index, kFirstRecord);
    if (kExpanded > 0) multiply_round<kExpanded>(0, fold, stamps);
    if (int round = kExpanded > 0; round < kRounds) {
      if (!kXAhead && round > 0) x_.fetch(round);
#pragma unroll 1
      while (true) {
        multiply_round<0>(round, fold, stamps);
        if (++round == kRounds) break;
        if (!kXAhead) x_.fetch(round);
      }
    }
    stamps.mark_last(unit_.index, kLoopDone);
    return add_teams();
  }

 private:
  template <int kReady, class Fold>
  __device__ __forceinline__ void multiply_round(int round, Fold& fold, Stamps stamps) {
    x_.stage(round);
    if (kXAhead && round + 1 < kRounds) x_.fetch(round + 1);
    x_.meet();
    if (round == 0) stamps.mark(unit_.index, kXStaged), fold.staged();
    multiply_from<0, kReady>(round, stamps);
  }

  // The round's records from kFirst on, of which those before kReady are expanded. A loop would do
  // if it were always unrolled, but a long one is not, and then the sums leave the registers.
  template <int kFirst, int kReady>
  __device__ __forceinline__ void multiply_from(int round, Stamps stamps) {
    constexpr int kLeft = (kFirst < kReady ? kReady : kRoundRecords) - kFirst;
    constexpr int kCount = kLeft < kGroup ? kLeft : kGroup;
    if constexpr (kFirst < kReady) {
      multiply_group<kFirst, kCount>(expanded_ + kFirst);
    } else if constexpr (kCount > 0) {
      nvfp4::Packed group[kCount];
#pragma unroll
      for (int g = 0; g < kCount; ++g)
        group[g] = ring_.take(round * kRoundSteps + (kFirst + g) / kWarpStrips);
      if (round == 0 && kFirst == 0) stamps.mark(unit_.index, kFirstRecord);
      multiply_group<kFirst, kCount>(group);
      ring_.release(kCount);
    }
    if constexpr (kCount > 0) multiply_from<kFirst + kCount, kReady>(round, stamps);
  }

  // Eight tensor-core steps for each record and band. Form is nvfp4::Packed or nvfp4::Expanded.
  template <int kFirst, int kCount, class Form>
  __device__ __forceinline__ void multiply_group(const Form* group) {
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      uint4 even[kCount], odd[kCount];  // columns 2g and 2g + 1
#pragma unroll
      for (int g = 0; g < kCount; ++g)
        even[g] = group[g].pairs(0, word), odd[g] = group[g].pairs(1, word);
#pragma unroll
      for (int band = 0; band < kBands; ++band)
#pragma unroll
        for (int g = 0; g < kCount; ++g) {
          const uint4 run = x_.run((kFirst + g) / kWarpStrips, band, word);
          float4& sum = sums_[(kFirst + g) % kWarpStrips * kBands + band];
          mma_16x8x16(sum, even[g].x, odd[g].x, even[g].y, odd[g].y, run.x, run.y);
          mma_16x8x16(sum, even[g].z, odd[g].z, even[g].w, odd[g].w, run.z, run.w);
        }
    }
    if (kParksAtOnce) park(kFirst, kCount);
  }

  // Where a team's sum of a fragment waits for the others'. `strip` counts one worker's.
  __device__ __forceinline__ float4& parked(int member, int team, u32 strip, u32 band) const {
    const u32 place =
        kParksAtOnce ? (band / 2 * kWarpStrips + strip) * 2 + band % 2 : strip * kBands + band;
    return shared_.ring[place / 2][member][team].sums[place % 2][seat_.lane];
  }

  __device__ __forceinline__ void park(int first_strip, int strips) {
    __syncwarp();  // the sums take the place of weights that other lanes have been reading
#pragma unroll
    for (int f = first_strip * kBands; f < (first_strip + strips) * kBands; ++f)
      parked(seat_.member, seat_.team, f / kBands, f % kBands) = sums_[f];
  }

  // In team order, with the fragments shared out among all workers.
  __device__ __forceinline__ Sums add_teams() {
    Sums total;
    if (kTeams == 1) {
#pragma unroll
      for (int f = 0; f < Sums::kCount; ++f) total.fragments[f] = sums_[f];
      return total;
    }
    if (!kParksAtOnce) park(0, kWarpStrips);
    meet_warps<kAllWorkers>(kWorkers);
#pragma unroll
    for (int f = 0; f < Sums::kCount; ++f) {
      const u32 fragment = Sums::number(seat_, f), strip = fragment / kBands;
      if (kTileFragments % kWorkers && fragment >= kTileFragments) break;
      const u32 member = strip % kTeamWarps, theirs = strip / kTeamWarps, band = fragment % kBands;
      total.fragments[f] = parked(member, 0, theirs, band);
#pragma unroll
      for (int team = 1; team < kTeams; ++team)
        add(total.fragments[f], parked(member, team, theirs, band));
    }
    return total;
  }

  X& x_;
  const Unit& unit_;
  const Seat& seat_;
  Shared& shared_;
  WeightRing ring_;
  nvfp4::Expanded expanded_[kExpanded > 0 ? kExpanded : 1];
  float4 sums_[kWarpFragments] = {};  // [strip][band]
};

}  // namespace w4a8
