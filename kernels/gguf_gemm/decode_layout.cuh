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

constexpr int kConsumers = 8, kProducers = 2, kWarps = kConsumers + kProducers;

// decode.py gives the arguments in this order.
template <class WeightFormat, Fusion Fused, int N, int K, int Rows, int BatchStrips, int Slices,
          int Tiles, int Stages, int SharedBytes>
struct Config {
  using Format = WeightFormat;
  using Chunk = typename Format::Chunk;
  static constexpr Fusion kFusion = Fused;
  static constexpr int kN = N, kK = K, kWeightRows = kFusion == Fusion::swiglu ? 2 * N : N;
  static constexpr int kStrips = ceil_div(kWeightRows, kStripRows), kKTiles = ceil_div(K, kTileK);
  static constexpr int kRows = Rows, kBands = ceil_div(Rows, 8);  // m, up to a power of two

  static constexpr int kBatchStrips = BatchStrips, kSlices = Slices, kTiles = Tiles;
  static constexpr int kStages = Stages;
  static constexpr int kTurns = ceil_div(ceil_div(kStrips, Tiles), BatchStrips);
  static constexpr int kFragments = BatchStrips * kBands;                        // of a batch
  static constexpr int kOwnedFragments = ceil_div(kTurns, Slices) * kFragments;  // at most
  static constexpr bool kEvenSlices = kKTiles == Slices * kConsumers;

  // A consumer's part of a stage. Its sums take the place of its weights.
  union Slot {
    Chunk chunks[BatchStrips];
    Fragment sums[kFragments];
  };

  struct Shared {
    Slot slots[Stages][kConsumers];
    Fragment owned[kOwnedFragments];  // this slice's sums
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
  float4* partial_sums;              // see GlobalSplitK; a group is one fragment of one batch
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

  __device__ __forceinline__ u32 group_of(u32 batch) const {
    return (tile * C::kTurns + batch) * C::kFragments;
  }
};

}  // namespace gguf::decoding
