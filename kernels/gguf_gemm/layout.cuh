// y = epilogue(x W^T), from staged activations and packed GGUF weights.
//
// The blocks take units in turn. A unit is a tile and a slice of k. The tensor cores take the
// weights from registers, where they are dequantised, and x from shared memory.
//
//   4 feeders:     weights and x -> a ring, which runs on from unit to unit
//   multipliers:   the ring -> dequantise -> multiply -> fold the slices -> epilogue -> y
//
// Each is a warp. There is a multiplier for each strip of 16 rows of weights.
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
constexpr int kSlices = KSR;
// The ring holds parts. A part is a stage, or one slab of it where stages are large.
constexpr int kParts = PARTS, kRing = RING, kPartSlabs = 2 / kParts;
constexpr int kStages = (kRing + 2 * kParts - 2) / kParts;  // that can have a part in the ring
constexpr int kCluster = CLUSTER;                           // blocks that share their x
constexpr int kSlabBytes = kTileM * kSlabRowBytes;
constexpr int kGridRows = kGridRowsOf<Format>;

// Rows of x and strips of weights beyond a unit's own hold anything, and their sums are dropped.
struct Shared {
  char x[kRing][kPartSlabs][kSlabBytes];
  Record weights[kStages][kMultipliers];  // with a stage's first part
  Row rows[kStages][kTileM];              // with a unit's last part
  u32 grid[kGridRows ? kGridRows : 2];
  u64 full[kRing], empty[kRing];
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

}  // namespace gguf
