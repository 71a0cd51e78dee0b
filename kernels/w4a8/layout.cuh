// How the W4A8 GEMM is partitioned, and what a block keeps in shared memory.
//
//   y[m, n] = alpha * quantise(x)[m, k] @ W[n, k].T
//
// A unit is one tile of columns by one slice of k (split-K). A producer copies its weights into a
// pipeline, a chunk (one strip by one k-block) for each consumer warp in each stage. The consumers
// are laid out kWarpsK by kWarpsN. The kWarpsN warps that share k-blocks are a warp group, of any
// size. The groups take the k-blocks in turn, one each at a step, and a group's warps the strips:
//
//                         k-block 0   1   2   3   4 ...      (two groups of two)
//   strip 0 (16 columns)          w0  w2  w0  w2  w0
//   strip 1                       w1  w3  w1  w3  w1
//   strip 2                       w0  w2  w0  w2  w0
//
// A group of one keeps its x in registers, and waits for no other warp until its last multiply.
// Weights are the wide (16-row) operand of the tensor-core product and x the narrow (8-row) one,
// so m = 8 wastes nothing.
#pragma once

#include <mkbench/nvfp4.cuh>
#include <mkbench/pipeline.cuh>
#include <mkbench/split_k.cuh>
#include <mkbench/stamps.cuh>

#include "quantise.cuh"

namespace w4a8 {

using namespace mkbench;

struct NothingFused;
struct FusedOperands;  // fused.cuh has these, and what may be fused

// Plan.config in plan.py gives the arguments, in this order.
template <int Bands, bool OneRow, int TileStrips, int SplitK, int WarpsK, int WarpsN, int Rounds,
          int RoundSteps, int Stages, int Interleave, int Expanded, bool PrefetchX,
          bool ProducerWarp, bool ClusterReduction, bool EarlyTrigger, int TriggerStage,
          bool EvenSlices, bool EvenN, bool SeveralUnits, int Registers, int SharedBytes>
struct Config {
  static constexpr int kBands = Bands;            // of 8 rows of x
  static constexpr bool kOneRow = OneRow;         // m is 1, and one_row.cuh has the product
  static constexpr int kTileStrips = TileStrips;  // in the widest tile
  static constexpr int kSplitK = SplitK;          // slices in one tile's k range
  static constexpr int kWarpsK = WarpsK, kWarpsN = WarpsN;
  static constexpr int kRounds = Rounds;  // x is fetched and quantised a round at a time
  static constexpr int kRoundSteps = RoundSteps;
  static constexpr int kStages = Stages;
  static constexpr int kInterleave = Interleave;  // chunks that a consumer multiplies side by side
  static constexpr int kExpanded = Expanded;      // chunks that it expands before the PDL wait
  static constexpr bool kPrefetchX = PrefetchX;   // a round ahead
  static constexpr bool kProducerWarp = ProducerWarp;  // or else the last consumer produces first
  static constexpr bool kClusterReduction = ClusterReduction;  // or else through global memory
  static constexpr bool kEvenSlices = EvenSlices;      // every group has a k-block at every step
  static constexpr bool kEvenN = EvenN;                // every row of y starts on a word
  static constexpr bool kSeveralUnits = SeveralUnits;  // a block may take more than one unit
  static constexpr int kRegisters = Registers, kSharedBytes = SharedBytes;

  // Whether the next launch may start at once, and not only after this one's PDL wait. It then gets
  // in as soon as the previous launch's blocks end. But it would fill any other free place too, and
  // so have two blocks on some SMs. So the grid should have a block for every SM, or as many
  // clusters as fit that way.
  static constexpr bool kEarlyTrigger = EarlyTrigger;
  // Unless this is 0, a late trigger waits until the producer asks for that stage. See plan.py.
  static constexpr int kTriggerStage = TriggerStage;

  using Fused = NothingFused;

  static constexpr int kConsumers = kWarpsK * kWarpsN, kWarps = kConsumers + kProducerWarp;
  static constexpr int kSteps = kRounds * kRoundSteps;
  static constexpr int kWarpStrips = ceil_div(kTileStrips, kWarpsN);
  static constexpr int kRoundChunks = kRoundSteps * kWarpStrips;  // for each consumer
  static constexpr int kWarpFragments = kWarpStrips * kBands;     // each 16 columns by 8 rows of y
  static constexpr int kTileFragments = kTileStrips * kBands;
  static constexpr bool kWraps = kStages < kRounds * kRoundChunks;
  // With a single step a strip's sums are final at once, and leave the registers if there is room.
  static constexpr bool kStashesAtOnce = kWarpsK > 1 && kSteps == 1 &&
                                         kStages >= ceil_div(kBands, 2) * kWarpStrips;

  static_assert(kInterleave <= kWarpStrips, "or interleaving would change the order of the sums");
  static_assert(!kOneRow || (kBands == 1 && kWarpsN == 1));
  static_assert(kTriggerStage == 0 || kTriggerStage >= kStages, "it must follow the PDL wait");
  static_assert(kProducerWarp || !kWraps, "a consumer cannot wait for itself to empty a stage");
  static_assert(kExpanded <= kRoundChunks && (kExpanded == 0 || !kWraps));
  static_assert(kWarpsK == 1 || kWarpFragments <= 2 * kStages, "see Slot");
};

// Warp group g has kFirstGroupBarrier + g.
enum NamedBarrier { kSetUpBarrier = 1, kConsumersBarrier, kFirstGroupBarrier };

constexpr int kXStaged = kExtra;  // the stamp for "the first round's x is quantised"

// A consumer's chunk of one stage, and after its last multiply two of its sums.
union Slot {
  nvfp4::Chunk chunk;
  Fragment sums[2];
};

// Eight rows by one k-block of quantised x, as [word][lane].
using SharedXTile = uint4[4][32];

// The buffers that a configuration may lack are base classes, which take no room when empty.
template <class C>
struct XBuffer {
  // With two, a warp group needs no barrier before it stages its next round.
  SharedXTile x[C::kRounds > 1 ? 2 : 1][C::kWarpsK][C::kRoundSteps * C::kBands];
};

template <class C>
struct OneRowBuffer {
  uint4 x[C::kWarpsK][C::kRoundSteps][kRunsPerBlock];
};

template <class C>
using XBufferFor =
    typename Conditional<C::kOneRow, OneRowBuffer<C>,
                         typename Conditional<(C::kWarpsN > 1), XBuffer<C>, NoBuffers>::Type>::Type;

template <class C, bool = C::kClusterReduction>
struct Buffers : XBufferFor<C> {
  Slot slots[C::kStages][C::kWarpsN][C::kWarpsK];
};

template <class C>
struct Buffers<C, true> : Buffers<C, false> {
  Inbox<C::kSplitK, C::kTileFragments> inbox;
};

template <class C>
struct Shared : Pipeline<C::kStages, C::kWraps, Buffers<C>, int> {
  u64 inbox_full;
  u32 ticket;

  // Through a shuffle, so that the address is worked out once and stays in a uniform register.
  static __device__ __forceinline__ Shared& of_block() {
    static_assert(sizeof(Shared) == C::kSharedBytes, "plan.py must count the same bytes");
    const u32 address = uniform(shared_address(&dynamic_shared<Shared>()));
    return *static_cast<Shared*>(__cvta_shared_to_generic(address));
  }
};

// How the weights are held back. See Throttle.
struct Pace {
  int stages_in_flight;            // with a late trigger
  u32 first_clocks, stage_clocks;  // with an early one: before the first stage, and each other
};

struct Problem {
  const nvfp4::Chunk* weights;  // [strips][k_blocks]
  u16* y;                       // [m][n] bf16
  float alpha;
  int m, n, k_blocks;
  int narrow_strips, wide_tiles;  // the first so many tiles have one strip more than the others
  Pace pace;
  const FusedOperands* fused = nullptr;
};

// A thread's position in the warp layout.
template <class C>
struct Position {
  int lane_id = threadIdx.x % 32;
  int warp = uniform(threadIdx.x / 32);
  int warp_n = u32(warp) % C::kWarpsN;
  int warp_k = u32(warp) / C::kWarpsN;

  __device__ __forceinline__ bool produces() const { return warp == C::kWarps - 1; }
  __device__ __forceinline__ bool consumes() const {
    return !C::kProducerWarp || warp < C::kConsumers;
  }
};

// Tiles are as even as the strips allow, and slices as even as the k-blocks allow. In a grid that
// is made to cover every SM, a tile may have no strip.
template <class C>
struct Unit {
  int index, tile, slice;
  int first_strip, strips;
  int first_block, blocks;

  __device__ __forceinline__ Unit(const Problem& problem, u32 unit)
      : index(unit), tile(unit / C::kSplitK), slice(unit % C::kSplitK) {
    constexpr int kMostBlocks = C::kSteps * C::kWarpsK;
    first_strip = tile * problem.narrow_strips + min(tile, problem.wide_tiles);
    strips = problem.narrow_strips + (tile < problem.wide_tiles);
    first_block = C::kEvenSlices ? slice * kMostBlocks : u32(slice * problem.k_blocks) / C::kSplitK;
    blocks = C::kEvenSlices ? kMostBlocks
                            : u32((slice + 1) * problem.k_blocks) / C::kSplitK - first_block;
  }
};

// What the parts of the kernel are built from, for one unit. A part that has arrays keeps only the
// references that it needs, since the compiler optimises late whatever such a part can reach.
template <class C>
struct Context {
  const Problem& problem;
  const Unit<C>& unit;
  const Position<C>& position;
  Shared<C>& shared;
};

}  // namespace w4a8
