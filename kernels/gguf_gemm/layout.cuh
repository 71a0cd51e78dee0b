// y = epilogue(x W^T), from staged activations and packed GGUF weights.
//
// The blocks stay resident, and take units in turn. A unit is a tile and a slice of k. The tensor
// cores take the weights from registers, where they are dequantised, and x from shared memory.
//
//   feeders (4 warps):        weights and x -> a ring of stages, which runs on from unit to unit
//   multipliers (one warp     a stage -> dequantise a record -> multiply by the stage's x
//   for each 16 weight rows): after the unit's last stage: fold the slices -> epilogue -> y
#pragma once

#include <mkbench/matrices.cuh>
#include <mkbench/stamps.cuh>

#include "formats.cuh"

namespace gguf {

enum Epilogue { none, bias, residual, swiglu };

using Format = FORMAT;
using Record = Format::Record;
constexpr Epilogue kEpilogue = EPILOGUE;

// With SwiGLU, weight row 2j is the gate of column j, and row 2j + 1 its other factor.
constexpr int kN = N, kWeightRows = kEpilogue == swiglu ? 2 * kN : kN;
constexpr int kAllStrips = (kWeightRows + kStripRows - 1) / kStripRows;

constexpr int kTileM = TILE_M, kMultipliers = TILE_N / kStripRows, kFeeders = 4;
constexpr int kThreads = 32 * (kMultipliers + kFeeders);
constexpr int kColumnTiles = (kAllStrips + kMultipliers - 1) / kMultipliers;
constexpr int kSlices = KSR, kStages = STAGES;
constexpr int kCluster = CLUSTER;  // blocks that share their x
constexpr int kSlabBytes = kTileM * kSlabRowBytes;
constexpr int kGridRows = kGridRowsOf<Format>;

// Rows of x and strips of weights beyond a unit's own hold anything, and their sums are dropped.
struct Shared {
  char x[kStages][2][kSlabBytes];
  Record weights[kStages][kMultipliers];
  Row rows[kStages][kTileM];  // only with a unit's last stage
  u32 grid[kGridRows ? kGridRows : 2];
  u64 full[kStages], empty[kStages];
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "plan.py has left something out");

__device__ __forceinline__ Shared& block_memory() {
  extern __shared__ __align__(1024) uint4 memory[];  // the swizzle goes by address
  return *reinterpret_cast<Shared*>(memory);
}

__device__ __forceinline__ u32 lane() { return threadIdx.x % 32; }

struct Problem {
  const uint4* staged;    // see staged.cuh
  const Record* weights;  // [experts][kAllStages][kAllStrips]
  const u32* grid;        // IQ2_S's
  const float* addend;    // bias [experts][n], or residual [slots][n]
  float* y;               // [slots][n]
  float4* partial_sums;   // [tiles][kMultipliers][kSlices][kTileM / 8][32]
  u32* tickets;           // [tiles][kMultipliers], zero between launches
  u32 x_rows;
};

struct Unit {
  u32 tile, slice, expert, first_row, rows, first_strip;

  __device__ __forceinline__ u32 first_stage() const { return kAllStages * slice / kSlices; }
  __device__ __forceinline__ u32 end_stage() const { return kAllStages * (slice + 1) / kSlices; }
};

// A warp's place in the ring. A stage is full after two arrivals: the weights' and x's.
struct Cursor {
  u32 slot = 0, parity = 0;

  __device__ __forceinline__ void advance() {
    if (++slot == kStages) slot = 0, parity ^= 1;
  }

  __device__ __forceinline__ u32 full() const { return shared_address(&block_memory().full[slot]); }

  __device__ __forceinline__ u32 empty() const {
    return shared_address(&block_memory().empty[slot]);
  }

  __device__ __forceinline__ void wait_until_full() const { barrier_wait(full(), parity); }

  // On the first lap, the phase before the first counts as over.
  __device__ __forceinline__ void wait_until_empty() const { barrier_wait(empty(), parity ^ 1); }

  __device__ __forceinline__ void release() const {
    __syncwarp();
    if (kCluster == 1 && elect_one()) barrier_arrive(empty());
    if (kCluster > 1 && lane() < kCluster) barrier_arrive_in_cluster(in_block(empty(), lane()));
  }
};

}  // namespace gguf
