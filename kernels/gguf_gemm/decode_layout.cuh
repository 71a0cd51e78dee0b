// How the decode kernel is partitioned, and what a block keeps in shared memory.
//
// It is input-stationary. A block has one tile of strips and one slice of k (split-K). Each
// consumer warp narrows one k tile of x, once, and keeps it in registers while the strips pass by.
// They come in batches, and a turn is one batch in one stage of the pipeline. With two in a batch:
//
//                       k tile 0   1   2 ... 7
//   turn 0   strip 0           w0  w1  w2    w7
//            strip 1           w0  w1  w2    w7
//   turn 1   strip 2           w0  w1  w2    w7
//
// After a turn a producer warp adds up the consumers' sums, and refills the stage. Each slice owns
// a run of the tile's batches, for which it adds up all slices' sums and stores y. It takes those
// last, so that the other slices' sums have come by the end.
#pragma once

#include <mkbench/epilogue.cuh>
#include <mkbench/pipeline.cuh>
#include <mkbench/split_k.cuh>
#include <mkbench/stage_copy.cuh>

#include "formats.cuh"

namespace gguf::decoding {

constexpr int kConsumers = 8;

// A lane's part of a fragment, on its way from a consumer to a producer. One row of x fills half.
template <int kRows>
struct LaneSums {
  float4 all;
  __device__ __forceinline__ void set(float4 sums) { all = sums; }
  __device__ __forceinline__ float4 get() const { return all; }
};

template <>
struct LaneSums<1> {
  float2 half;
  __device__ __forceinline__ void set(float4 sums) { half = {sums.x, sums.z}; }
  __device__ __forceinline__ float4 get() const { return {half.x, 0, half.y, 0}; }
};

// A lane's sums times the scales of its two rows of x.
__device__ __forceinline__ float4 times(float4 sums, float2 scales) {
  return {sums.x * scales.x, sums.y * scales.y, sums.z * scales.x, sums.w * scales.y};
}

// decode.py gives the arguments in this order.
template <class WeightFormat, Fusion Fused, int N, int K, int Rows, int BatchStrips, int Slices,
          int Tiles, int Stages, int Producers, int SharedBytes>
struct Config {
  using Format = WeightFormat;
  using Chunk = typename Format::Chunk;
  static constexpr Fusion kFusion = Fused;
  static constexpr int kN = N, kK = K, kWeightRows = kFusion == Fusion::swiglu ? 2 * N : N;
  static constexpr int kStrips = ceil_div(kWeightRows, kStripRows), kKTiles = ceil_div(K, kTileK);
  static constexpr int kRows = Rows, kBands = ceil_div(Rows, 8);  // m, up to a power of two

  static constexpr int kBatchStrips = BatchStrips, kSlices = Slices, kTiles = Tiles;
  static constexpr int kStages = Stages, kProducers = Producers, kWarps = kConsumers + Producers;
  static constexpr int kTurns = ceil_div(ceil_div(kStrips, Tiles), BatchStrips);
  static constexpr int kFragments = BatchStrips * kBands;                        // of a batch
  static constexpr int kOwnedFragments = ceil_div(kTurns, Slices) * kFragments;  // at most
  static constexpr bool kEvenSlices = kKTiles == Slices * kConsumers;
  static constexpr bool kByPiece = Rows <= 2;  // see decode_product.cuh

  // The scaling of x is undone by the producers where the consumers are the limit. That is free as
  // they add, but they must first fetch the scales, which a short launch would notice.
  static constexpr bool kProducersUnscale = kBands > 1;

  // A warp that has several fragments to finish polls for a group of two at once.
  static constexpr int kGroup = (kOwnedFragments > kConsumers && kFragments % 2 == 0) ? 2 : 1;
  using Exchange = GlobalSplitK<Slices - 1, kGroup>;

  // A consumer's part of a stage. Its sums take the place of its weights.
  union Slot {
    Chunk chunks[BatchStrips];
    LaneSums<Rows> sums[kFragments][32];
  };

  struct Shared {
    Slot slots[Stages][kConsumers];
    Fragment owned[kOwnedFragments];                     // this slice's sums
    alignas(16) float2 x_scales[kConsumers][4][kBands];  // of lane 4g + t, by t
    alignas(16) u32 table[Format::kTableWords ? Format::kTableWords : 1];
    Pipeline<Stages> pipeline;  // a stage is `empty` once it holds the sums
  };

  static __device__ __forceinline__ Shared& shared() { return dynamic_shared<Shared>(); }

  static_assert(sizeof(Shared) <= SharedBytes, "decode.py has left something out");
  static_assert(kKTiles <= Slices * kConsumers && Slices <= kKTiles && Stages <= kTurns);
};

// Every lane of a warp arrives at the pipeline's barriers. One would do, but racecheck cannot
// follow that.
constexpr u32 kFullArrivals = StageCopy::kArrivals + 32, kEmptyArrivals = 32 * kConsumers;
constexpr int kOwnedBarrier = 1;

template <class C>
struct Arguments {
  const uint4* x;                    // [m][k / 4], fp32
  const typename C::Chunk* weights;  // [kKTiles][kStrips]
  const float* addend;               // bias [n], or residual [m][n]
  float* y;                          // [m][n]
  float4* partial_sums;              // see GlobalSplitK; a group lies within one batch
  int m;
};

// Tiles are as even as the strips allow, and slices as even as the k tiles allow.
template <class C>
struct Unit {
  static constexpr int kNarrow = C::kStrips / C::kTiles, kWideTiles = C::kStrips % C::kTiles;

  int tile = blockIdx.x / C::kSlices, slice = blockIdx.x % C::kSlices;
  int first_strip = tile * kNarrow + min(tile, kWideTiles), strips = kNarrow + (tile < kWideTiles);
  int first_k_tile = u32(slice * C::kKTiles) / C::kSlices;
  int k_tiles =
      C::kEvenSlices ? kConsumers : u32((slice + 1) * C::kKTiles) / C::kSlices - first_k_tile;
  u32 first_owned = u32(slice * C::kTurns) / C::kSlices;
  u32 end_owned = u32((slice + 1) * C::kTurns) / C::kSlices;

  static __device__ __forceinline__ u32 owner_of(u32 batch) {
    return ((batch + 1) * C::kSlices - 1) / C::kTurns;
  }

  // The turns start behind the slice's own batches, and wrap round.
  __device__ __forceinline__ u32 batch_at(u32 turn) const {
    return min(end_owned + turn, end_owned + turn - C::kTurns);
  }

  // The fragment is counted from the batch's first, and may lie in a later batch.
  __device__ __forceinline__ u32 group_of(u32 batch, u32 fragment) const {
    return (tile * C::kTurns + batch) * (C::kFragments / C::kGroup) + fragment / C::kGroup;
  }
};

// A lane's place in a fragment that goes through L2. By piece, four lanes have the same sums.
template <class C>
__device__ __forceinline__ u32 place_in_exchange() {
  return C::kByPiece ? lane_id() / 4 : lane_id();
}

}  // namespace gguf::decoding
