// y[m][n] = alpha * A[m][k] B[n][k]^T, with a block for each tile and slice of k.
//
// Both operands are expanded to bf16, a strip of 16 rows by a k-block of 128 at a time. The tensor
// cores take one, the wide one, from registers, 64 rows at once. They take the narrow one from
// shared memory, 8 rows at once. With kSwap that is A, so that a small m wastes little.
//
//   a stager for each narrow strip:    global -> its ring -> expand -> a stage of the block
//   a multiplier for each wide strip:  global -> its ring -> expand -> multiply by that stage
//
// Where the narrow strips are few, several stagers take one's k-blocks in turn.
#pragma once

#include <mkbench/matrices.cuh>
#include <mkbench/nvfp4.cuh>
#include <mkbench/stamps.cuh>

namespace gemm {

using namespace mkbench;
using nvfp4::Record;

constexpr bool kSwap = SWAP_AB;
constexpr int kWide = WIDE, kNarrow = NARROW;
constexpr int kTileM = kSwap ? kNarrow : kWide, kTileN = kSwap ? kWide : kNarrow;
constexpr int kBlockK = 128, kStageBlocks = TILE_K / kBlockK;
constexpr int kSlices = KSR;  // a cluster

constexpr int kStripRows = 16;
constexpr int kMultipliers = kWide / kStripRows, kStagers = STAGERS;
constexpr int kNarrowStrips = (kNarrow + kStripRows - 1) / kStripRows;
constexpr int kTurns = kStagers / kNarrowStrips;
constexpr int kThreads = 32 * (kMultipliers + kStagers);
constexpr int kFragments = kNarrow / 8;  // of a multiplier's sums

constexpr int kStages = STAGES, kWideRing = WIDE_RING, kNarrowRing = NARROW_RING;
static_assert(kTurns <= kStages * kStageBlocks, "or a stager could mistake a barrier's phase");

// A k-block of the narrow operand: for each 8 rows, 16 matrices along k.
constexpr int kFragmentPitch = kBlockK / 8 * kMatrixBytes, kWordBytes = 4 * kMatrixBytes;
constexpr int kStagedBlockBytes = kFragments * kFragmentPitch;

constexpr int kQuads = kMultipliers * kFragments;  // see output.cuh
constexpr int kOwnedQuads = (kQuads + kSlices - 1) / kSlices;

struct Shared {
  union {
    struct {
      char stages[kStages][kStageBlocks][kStagedBlockBytes];
      Record wide[kMultipliers][kWideRing], narrow[kStagers][kNarrowRing];
    };
    float4 partial_sums[kSlices > 1 ? kOwnedQuads : 1][kSlices][32];
  };
  u64 full[kStages], empty[kStages], folded;
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "plan.py has left something out");

__device__ __forceinline__ Shared& block_memory() {
  extern __shared__ __align__(128) uint4 memory[];
  return *reinterpret_cast<Shared*>(memory);
}

__device__ __forceinline__ u32 lane() { return threadIdx.x % 32; }

struct Problem {
  const uint4* a;       // [m][k / 32]
  const u32* a_scales;  // blocked
  const Record* b;      // [k-blocks][strips], padded to whole stages
  u16* y;               // [m][n]
  float alpha;
  int m, n, k;
};

// The tiles that share columns of B are neighbours, so that one finds them in L2 after another.
struct Unit {
  int slice, first_row, first_column, first_block, stages;

  __device__ __forceinline__ explicit Unit(const Problem& problem) {
    const u32 tile = blockIdx.x / kSlices, row_tiles = u32(problem.m + kTileM - 1) / kTileM;
    const u32 all_stages = u32(problem.k + TILE_K - 1) / TILE_K;
    slice = blockIdx.x % kSlices;
    first_row = tile % row_tiles * kTileM, first_column = tile / row_tiles * kTileN;
    const u32 first_stage = all_stages * slice / kSlices;
    first_block = first_stage * kStageBlocks;
    stages = all_stages * (slice + 1) / kSlices - first_stage;
  }
};

}  // namespace gemm
