// y[m][n] = alpha * A[m][k] B[n][k]^T, with a block for each tile and slice of k (split-K).
//
// Both operands are expanded to bf16 a chunk at a time: a strip of 16 rows by a k-block of 128. The
// tensor cores take one, the wide one, from registers, 64 rows at once. They take the narrow one
// from shared memory, 8 rows at once. With kSwap that is A, so that a small m wastes little.
//
//   a producer warp for each narrow strip:  global -> loader -> expand -> a pipeline stage
//   a consumer warp for each wide strip:    global -> loader -> expand -> multiply by a stage
//
// Where the narrow strips are few, several producers take one's k-blocks in turn.
#pragma once

#include <mkbench/accumulator.cuh>
#include <mkbench/epilogue.cuh>
#include <mkbench/nvfp4.cuh>
#include <mkbench/pipeline.cuh>
#include <mkbench/split_k.cuh>
#include <mkbench/stamps.cuh>

namespace gemm {

using namespace mkbench;
using nvfp4::Chunk;

constexpr int kStripRows = 16, kBlockK = 128;
// A k-block of the narrow operand has, for each 8 rows, 16 matrices along k.
constexpr int kFragmentPitch = kBlockK / 8 * kMatrixBytes, kWordBytes = 4 * kMatrixBytes;

// Plan.config in plan.py gives the arguments, in this order.
template <bool Swap, int Wide, int Narrow, int TileK, int SplitK, bool InCluster, int Producers,
          int Stages, int WideStages, int NarrowStages, int Words, bool Wgmma, bool RaggedK,
          bool EvenN, bool Fp16, int BlocksPerSm, int SharedBytes>
struct Config {
  static constexpr bool kSwap = Swap, kWgmma = Wgmma, kRaggedK = RaggedK, kEvenN = EvenN,
                        kFp16 = Fp16;
  static constexpr int kTileM = Swap ? Narrow : Wide, kTileN = Swap ? Wide : Narrow, kTileK = TileK;
  static constexpr int kSplitK = SplitK;
  static constexpr bool kInCluster = InCluster;  // the slices add their sums there, or else in L2
  static constexpr int kStages = Stages, kStageBlocks = TileK / kBlockK;
  static constexpr int kWideStages = WideStages, kNarrowStages = NarrowStages;  // of a loader
  static constexpr int kWords = Words;  // expanded at once, of a lane's four in a row's k-block
  static constexpr int kBlocksPerSm = BlocksPerSm, kSharedBytes = SharedBytes;

  static constexpr int kConsumers = Wide / kStripRows, kProducers = Producers;
  static constexpr int kNarrowStrips = ceil_div(Narrow, kStripRows);
  static constexpr int kTurns = Producers / kNarrowStrips;  // the producers of one strip
  static constexpr int kFragments = Narrow / 8;             // of a consumer's sums
  static constexpr int kTileFragments = kConsumers * kFragments;
  static constexpr bool kTradesHalves = InCluster && SplitK == 2 && kFragments % 2 == 0;
  static constexpr int kStagedBlockBytes = kFragments * kFragmentPitch;

  using Sums = Accumulator<kFragments, wgmma::kBf16>;

  static_assert(Wide % 64 == 0 && Narrow % 8 == 0 && TileK % kBlockK == 0 && 4 % Words == 0);
  static_assert(kTurns <= kStages * kStageBlocks, "or a producer could mistake a barrier's phase");
};

template <class C>
struct Shared {
  union {
    struct {
      char stages[C::kStages][C::kStageBlocks][C::kStagedBlockBytes];
      Chunk wide[C::kConsumers][C::kWideStages], narrow[C::kProducers][C::kNarrowStages];
    };
    Inbox<C::kSplitK, C::kInCluster ? C::kTileFragments : 1> inbox;
  };
  Pipeline<C::kStages> pipeline;
  u64 inbox_full;
};

template <class C>
using SplitK = ClusterSplitK<C::kSplitK, C::kTileFragments, Shared<C>>;

struct Problem {
  const uint4* a;       // [m][k / 32]
  const u32* a_scales;  // blocked
  const Chunk* b;       // [k-blocks][strips], padded to whole stages
  u16* y;               // [m][n]
  float alpha;
  int m, n, k;
  float4* partial_sums;  // only GlobalSplitK uses these two
  u32* tickets;
};

struct Unit {
  int slice, first_row, first_column, first_block, stages;
};

// The tiles that share columns of B are neighbours, so that one finds them in L2 after another.
template <class C>
__device__ __forceinline__ Unit unit_of_block(const Problem& problem) {
  const u32 tile = blockIdx.x / C::kSplitK, row_tiles = u32(problem.m + C::kTileM - 1) / C::kTileM;
  const u32 all_stages = u32(problem.k + C::kTileK - 1) / C::kTileK;
  Unit unit;
  unit.slice = blockIdx.x % C::kSplitK;
  unit.first_row = tile % row_tiles * C::kTileM, unit.first_column = tile / row_tiles * C::kTileN;
  const u32 first_stage = all_stages * unit.slice / C::kSplitK;
  unit.first_block = first_stage * C::kStageBlocks;
  unit.stages = all_stages * (unit.slice + 1) / C::kSplitK - first_stage;
  return unit;
}

}  // namespace gemm
