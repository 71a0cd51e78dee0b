// How the W4A8 GEMM is cut up, and what a block keeps in shared memory. plan.py sets the macros.
//
//   y[m, n] = alpha * quantise(x)[m, k] @ W[n, k].T
//
// A unit is one tile of columns by one slice of k. Its workers are warps, in teams. The teams take
// the k-blocks in turn, one each at a step, and the warps of a team take the strips in turn:
//
//                         k-block 0   1   2   3   4 ...      (two teams of two)
//   strip 0 (16 columns)          w0  w2  w0  w2  w0
//   strip 1                       w1  w3  w1  w3  w1
//   strip 2                       w0  w2  w0  w2  w0
//
// A team of one keeps its x in registers, and meets no other warp until its last multiply.
// Weights are the wide (16-row) operand of the tensor-core product and x the narrow (8-row) one,
// so m = 8 wastes nothing.
#pragma once

#include <mkbench/nvfp4.cuh>
#include <mkbench/stamps.cuh>

namespace w4a8 {

using namespace mkbench;

constexpr int kBands = BANDS;                  // groups of 8 rows of x
constexpr int kTileStrips = TILE_STRIPS;       // in the widest tile
constexpr int kSlices = KSR;                   // in one tile's k range
constexpr int kTeams = TEAMS;                  // along the slice
constexpr int kTeamWarps = TEAM_WARPS;         // across the tile
constexpr int kRounds = ROUNDS;                // x is fetched and quantised a round at a time
constexpr int kRoundSteps = ROUND_STEPS;       // in a round
constexpr int kStages = STAGES;                // of weights; a stage has a record for each worker
constexpr int kGroup = GROUP;                  // records that a worker multiplies side by side
constexpr int kExpanded = EXPANDED;            // records that it expands before the PDL wait
constexpr bool kXAhead = X_AHEAD;              // whether it fetches x a round ahead
constexpr bool kFeederWarp = FEEDER_WARP;      // whether a further warp asks for the weights
constexpr bool kEvenSlices = EVEN_SLICES;      // whether every team has a k-block at every step
constexpr bool kEvenN = EVEN_N;                // whether every row of y starts on a word
constexpr bool kSeveralUnits = SEVERAL_UNITS;  // whether a block may take more than one unit

// Whether the next launch may start at once, and not only after this one's PDL wait. It then gets
// in as soon as the previous launch's blocks end. But it would fill any other free place too, and
// so have two blocks on some SMs. So the grid should have a block for every SM, or as many
// clusters as fit that way.
constexpr bool kEarlyTrigger = EARLY_TRIGGER;

constexpr int kWorkers = kTeams * kTeamWarps;
constexpr int kThreads = 32 * (kWorkers + kFeederWarp);
constexpr int kSteps = kRounds * kRoundSteps;
constexpr int kWarpStrips = (kTileStrips + kTeamWarps - 1) / kTeamWarps;
constexpr int kRoundRecords = kRoundSteps * kWarpStrips;  // for each worker
constexpr int kWarpFragments = kWarpStrips * kBands;      // a fragment is 16 columns by 8 rows of y
constexpr int kTileFragments = kTileStrips * kBands;
constexpr int kOwnedFragments = (kTileFragments + kSlices - 1) / kSlices;
constexpr bool kRingWraps = kStages < kRounds * kRoundRecords;
// With a single step a strip's sums are final at once, and leave the registers if there is room.
constexpr int kStagesToPark = (kBands + 1) / 2 * kWarpStrips;
constexpr bool kParksAtOnce = kTeams > 1 && kSteps == 1 && kStages >= kStagesToPark;

static_assert(kGroup <= kWarpStrips, "or the group's size would change the order of the sums");
static_assert(kFeederWarp || !kRingWraps, "a worker cannot wait for itself to free a stage");
static_assert(kExpanded <= kRoundRecords && (kExpanded == 0 || !kRingWraps));
static_assert(kTeams == 1 || kWarpFragments <= 2 * kStages, "see Slot");

// Hardware barriers besides that of __syncthreads(). Team t has kFirstTeam + t.
enum Meeting { kSetUp = 1, kAllWorkers, kFirstTeam };

constexpr int kXStaged = kExtra;  // the stamp for "the first round's x is quantised"

using Fragment = float4[32];

// A worker's record of one stage, and after its last multiply two of its sums.
union Slot {
  nvfp4::Record record;
  Fragment sums[2];
};

// Eight rows by one k-block of quantised x, as [word][lane].
using StagedPiece = uint4[4][32];

struct Shared {
#if TEAM_WARPS > 1
  // With two, a team need not meet again before it stages its next round.
  StagedPiece x[kRounds > 1 ? 2 : 1][kTeams][kRoundSteps * kBands];
#endif
  Slot ring[kStages][kTeamWarps][kTeams];
#if CLUSTER_FOLD
  Fragment inbox[kOwnedFragments][kSlices];
#endif
  unsigned long long landed[kStages], freed[kStages];
  unsigned long long inbox_full;
  u32 ticket;
};
static_assert(sizeof(Shared) == SHARED_BYTES, "plan.py must count the same bytes");

__device__ __forceinline__ Shared& block_memory() {
  extern __shared__ __align__(128) unsigned char memory[];
  return *static_cast<Shared*>(__cvta_shared_to_generic(uniform(shared_address(memory))));
}

// How the weights are held back. See Throttle.
struct Pace {
  int stages_in_flight;            // with a late trigger
  u32 first_clocks, stage_clocks;  // with an early one: before the first stage, and each other
};

struct Problem {
  const nvfp4::Record* weights;  // [strips][k_blocks]
  u16* y;                        // [m][n] bf16
  float alpha;
  int m, n, k_blocks;
  int narrow_strips, wide_tiles;  // the first so many tiles have one strip more than the others
  Pace pace;
};

// Where this thread stands in its block.
struct Seat {
  int lane = threadIdx.x % 32;
  int warp = uniform(threadIdx.x / 32);
  int member = u32(warp) % kTeamWarps;
  int team = u32(warp) / kTeamWarps;

  __device__ __forceinline__ bool feeds() const { return warp == kThreads / 32 - 1; }
  __device__ __forceinline__ bool works() const { return !kFeederWarp || warp < kWorkers; }
};

// Tiles are as even as the strips allow, and slices as even as the k-blocks allow. In a grid that
// is made to cover every SM, a tile may have no strip.
struct Unit {
  int index, tile, slice;
  int first_strip, strips;
  int first_block, blocks;

  __device__ __forceinline__ Unit(const Problem& problem, u32 unit)
      : index(unit), tile(unit / kSlices), slice(unit % kSlices) {
    constexpr int kMostBlocks = kSteps * kTeams;
    first_strip = tile * problem.narrow_strips + min(tile, problem.wide_tiles);
    strips = problem.narrow_strips + (tile < problem.wide_tiles);
    first_block = kEvenSlices ? slice * kMostBlocks : u32(slice * problem.k_blocks) / kSlices;
    blocks =
        kEvenSlices ? kMostBlocks : u32((slice + 1) * problem.k_blocks) / kSlices - first_block;
  }
};

}  // namespace w4a8
