// How the W4A8 GEMM is cut up, and what a block keeps in shared memory. plan.py sets the macros.
//
//   y[m, n] = alpha * quantise(x)[m, k] @ W[n, k].T
//
// A unit is one tile of columns by one slice of k. Its warps divide it both ways:
//
//                 k-block 0   1   2   3   4 ...      (two k-warps, one strip a warp)
//   strip 0 (16 columns)  w0  w3  w0  w3  w0
//   strip 1               w1  w4  w1  w4  w1
//   strip 2               w2  w5  w2  w5  w2
//
// Weights are the wide (16-row) operand of the tensor-core product and x the narrow (8-row) one,
// so m = 8 wastes nothing. Warps beyond the grid above only help to stage x.
#pragma once

#include <mkbench/nvfp4.cuh>
#include <mkbench/stamps.cuh>

namespace w4a8 {

using namespace mkbench;

constexpr int kBands = BANDS;               // groups of 8 rows of x
constexpr int kTileStrips = TILE_STRIPS;    // strips of 16 columns
constexpr int kWarps = WARPS;               // in a block
constexpr int kNWarps = N_WARPS;            // across the tile
constexpr int kKWarps = K_WARPS;            // along the slice
constexpr int kWarpStrips = WARP_STRIPS;    // strips that share a warp's loads of x
constexpr int kSlices = KSR;                // in one tile's k range
constexpr int kSliceBlocks = SLICE_BLOCKS;  // k-blocks in the longest slice
constexpr int kChunkBlocks = CHUNK_BLOCKS;  // k-blocks of x in shared memory at a time
constexpr int kStages = STAGES;             // k-blocks of weights that a warp has in flight
constexpr int kEarly = EARLY;               // of those, how many it expands while x is on its way
constexpr bool kEvenSlices = EVEN_SLICES;   // whether every slice is that long
constexpr bool kEvenN = EVEN_N;             // whether every row of y starts on a word
constexpr bool kSeveralUnits = SEVERAL_UNITS;  // whether a block may take more than one unit

constexpr int kBlockK = 128;
constexpr int kThreads = 32 * kWarps;
constexpr int kWorkers = kNWarps * kKWarps;
constexpr int kWarpFragments = kWarpStrips * kBands;  // a fragment is 16 columns by 8 rows of y
constexpr int kTileFragments = kNWarps * kWarpFragments;
constexpr int kOwnedFragments = (kTileFragments + kSlices - 1) / kSlices;

static_assert(kWorkers <= kWarps && kTileStrips <= kNWarps * kWarpStrips);
static_assert(kChunkBlocks >= kSliceBlocks || kChunkBlocks % kKWarps == 0,
              "a warp keeps its stride from one chunk to the next");
static_assert(kStages <= 32, "a word holds one parity bit for each stage");

constexpr int kXStaged = kExtra;  // the stamp for "quantised x is in shared memory"

// Eight rows by one k-block of quantised x. Lane 4g + t reads [word][lane] for row g and
// k = 32t + 8 word. Two spare columns keep the quantiser's stores on different banks.
struct XBand {
  uint4 words[4][32 + 2];
};

using Fragment = float4[32];

// A warp's weights, and after its last multiply its sums.
union WarpSpace {
  nvfp4::Record stages[kStages][kWarpStrips];
  Fragment sums[kWarpFragments];
};

struct Shared {
  WarpSpace warps[kWorkers];
  XBand x[kChunkBlocks][kBands];
#if CLUSTER_FOLD
  Fragment inbox[kOwnedFragments][kSlices];
#endif
  unsigned long long landed[kWorkers][kStages];
  unsigned long long inbox_full;
  u32 ticket;
};
static_assert(sizeof(Shared) == SHARED_BYTES, "plan.py must count the same bytes");

struct Problem {
  const nvfp4::Record* weights;  // [strips][k_blocks]
  u16* y;                        // [m][n] bf16
  float alpha;
  int m, n, k_blocks;
};

// Where this thread stands in its block. The shuffle tells the compiler that a warp's number is
// the same in all its lanes, which moves the weight addresses to the uniform registers.
struct Seat {
  int lane = threadIdx.x % 32;
  int warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);
  int n_warp = u32(warp) % kNWarps;
  int k_warp = u32(warp) / kNWarps;
};

// Slices are as even as the k-blocks allow.
struct Unit {
  int index, tile, slice;
  int first_strip, end_strip;
  int first_block, blocks;

  __device__ __forceinline__ Unit(const Problem& problem, u32 unit)
      : index(unit), tile(unit / kSlices), slice(unit % kSlices) {
    const int strips = (problem.n + nvfp4::kStripColumns - 1u) / nvfp4::kStripColumns;
    first_strip = tile * kTileStrips;
    end_strip = min(first_strip + kTileStrips, strips);
    first_block = kEvenSlices ? slice * kSliceBlocks : u32(slice * problem.k_blocks) / kSlices;
    blocks =
        kEvenSlices ? kSliceBlocks : u32((slice + 1) * problem.k_blocks) / kSlices - first_block;
  }
};

}  // namespace w4a8
