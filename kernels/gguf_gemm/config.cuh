// What a product's producer and consumer warps share. gemm.cuh has the partition.
#pragma once

#include <mkbench/epilogue.cuh>
#include <mkbench/pipeline.cuh>

#include "formats.cuh"

namespace gguf {

constexpr int kProducerWarps = 4;

// lanes.py gives the arguments in this order, and plan.py chooses them.
template <class WeightFormat, Fusion Fused, int N, int K, int TileM, int TileN, int NarrowestM,
          int Slices, int Cluster, int Stages, int Parts, int SharedBytes, int BlocksPerSm,
          bool Wgmma, bool Overlaps, int ProducerRegisters, int ConsumerRegisters>
struct Config {
  using Format = WeightFormat;
  using Chunk = typename Format::Chunk;
  static constexpr Fusion kFusion = Fused;
  // With SwiGLU, weight row 2j is the gate of column j, and row 2j + 1 its other factor.
  static constexpr int kN = N, kWeightRows = kFusion == Fusion::swiglu ? 2 * N : N;
  static constexpr int kStrips = ceil_div(kWeightRows, kStripRows), kKTiles = ceil_div(K, kTileK);

  static constexpr int kTileM = TileM, kSlices = Slices;
  static constexpr int kNarrowestM = NarrowestM;  // a unit with few rows halves its tile, to this
  static constexpr int kConsumerWarps = TileN / kStripRows;
  static constexpr int kColumnTiles = ceil_div(kStrips, kConsumerWarps);
  static constexpr int kThreads = 32 * (kConsumerWarps + kProducerWarps);
  static constexpr int kBlocksPerSm = BlocksPerSm, kCluster = Cluster;  // a cluster shares its x

  // A k tile takes kParts stages of the pipeline: one, or one for each slab where x is large.
  static constexpr int kStages = Stages, kParts = Parts, kStageSlabs = 2 / kParts;
  static constexpr int kBuffers = (kStages + 2 * kParts - 2) / kParts;  // k tiles in the pipeline
  static constexpr int kSlabBytes = kTileM * kSlabRowBytes;

  // With kOverlaps a warp dequantises while its wgmma runs, which takes more registers.
  static constexpr bool kWgmma = Wgmma, kOverlaps = Overlaps;
  // These are for setmaxnreg. With no producer registers given, all keep those of the launch.
  static constexpr int kProducerRegisters = ProducerRegisters;
  static constexpr int kConsumerRegisters = ConsumerRegisters;

  // Rows of x and strips of weights beyond a unit's own hold anything, and their sums are dropped.
  struct Shared {
    char x[kStages][kStageSlabs][kSlabBytes];
    Chunk weights[kBuffers][kConsumerWarps];  // they arrive with a k tile's first stage
    Row rows[kBuffers][kTileM];               // they arrive with a unit's last stage
    u32 grid[Format::kTableWords ? Format::kTableWords : 2];
    Pipeline<kStages> pipeline;
  };

  // The swizzle goes by address, so it needs this alignment.
  static __device__ __forceinline__ Shared& shared() { return dynamic_shared<Shared, 1024>(); }

  static_assert(sizeof(Shared) <= SharedBytes, "plan.py has left something out");
  static_assert(TileN % 64 == 0 && TileM % 8 == 0, "a tile is whole warp groups and fragments");
  static_assert(kSlices <= kKTiles, "a split-K slice needs a k tile");
  static_assert(kStages >= 2 && (kParts == 1 || kParts == 2));
  static_assert(kCluster == 1 || (kCluster == 2 && kWgmma), "see Cursor::release");
};

template <class C>
struct Arguments {
  const uint4* staged;               // see staged.cuh
  const typename C::Chunk* weights;  // [experts][kKTiles][kStrips]
  const u32* grid;                   // IQ2_S's
  const float* addend;               // bias [experts][n], or residual [slots][n]
  float* y;                          // [slots][n]
  float4* partial_sums;              // see GlobalSplitK; a group is one strip of one tile
  u32* tickets;
  u32 x_rows;
};

// A unit of work is one split-K slice of one tile.
template <class C>
struct Unit {
  u32 tile, slice, expert, first_row, rows, first_strip;

  __device__ __forceinline__ u32 first_k_tile() const { return C::kKTiles * slice / C::kSlices; }
  __device__ __forceinline__ u32 end_k_tile() const {
    return C::kKTiles * (slice + 1) / C::kSlices;
  }
};

// A warp's position in the pipeline. A stage is full once its weights and its x have arrived. It is
// empty once every lane of the block's consumer warps has released it, and every consumer warp of
// the cluster's other block. One lane for a warp would do, but racecheck cannot follow that.
template <class C>
struct Cursor : Pipeline<C::kStages>::Cursor {
  static constexpr u32 kEmptyArrivals = (32 + C::kCluster - 1) * C::kConsumerWarps;
  u32 buffer = 0;  // of this stage's weights and rows

  // Steps past this part of a k tile.
  __device__ __forceinline__ void advance(int part = 0) {
    Pipeline<C::kStages>::Cursor::advance();
    if (C::kParts == 1)
      buffer = this->stage;
    else if (part == C::kParts - 1 && ++buffer == C::kBuffers)
      buffer = 0;
  }

  // It has no branch, with which ptxas would make each product wait for the one before.
  __device__ __forceinline__ void release(u32 own_lane_id, bool wanted = true) const {
    const u32 empty = C::shared().pipeline.empty_barrier(*this);
    mbarrier_arrive_if(wanted, empty);
    if constexpr (C::kCluster > 1)  // whose copies only wgmma reads, for all lanes at once
      remote_mbarrier_arrive_if(wanted & own_lane_id == 0, mapa(empty, ~blockIdx.x % 2));
  }
};

}  // namespace gguf
