// The routed product: the dense tile routine, on the row tiles that route.cu has cut.
//
// A token's activations are staged once, however many experts it has, so the feeders gather them.
#include "../gguf_gemm/tile.cuh"
#include "routing.cuh"

namespace gguf {

constexpr u32 kUnitsPerRowTile = kColumnTiles * kSlices;
constexpr u32 kGatherers = kRing < kFeeders - 1 ? kRing : kFeeders - 1;  // or phases would alias
static_assert(kParts == 1 && kCluster == 1);
constexpr int kLaneRows = (kTileM + 31) / 32;

struct Routed {
  static constexpr bool kUnitsAreKnown = false;
  static constexpr u32 kArrivals = 32;
  const Problem& problem;
  const Row* sorted;
  const RowTile* tiles;
  const Totals* totals;
  u32 slots;

  __device__ __forceinline__ bool weights_are_shared() const { return false; }

  // Each unit's row tile is fetched during the unit before it.
  template <class Function>
  __device__ __forceinline__ void for_each(Function function) const {
    const auto fetch = [&](u32 turn) {
      return *reinterpret_cast<const uint2*>(tiles + turn / kUnitsPerRowTile);
    };
    uint2 next = fetch(blockIdx.x);
    const u32 turns = uniform(totals->row_tiles * kUnitsPerRowTile);
#pragma unroll 1
    for (u32 turn = blockIdx.x; turn < turns; turn += gridDim.x) {
      const u32 first_row = uniform(next.x), both = uniform(next.y), tile = turn / kSlices;
      if (turn + gridDim.x < turns) next = fetch(turn + gridDim.x);
      const u32 first_strip = tile % kColumnTiles * kMultipliers;
      function(Unit{tile, turn % kSlices, both >> 16, first_row, both & 0xffff, first_strip});
    }
  }

  // The gatherers take stages in turn, since each waits for its copies to land.
  __device__ __forceinline__ void feed_x(u32 feeder) const {
    if (feeder >= kGatherers) return;
    Cursor cursor;
    u32 whose = 0;
    for_each([&](const Unit& unit) {
      u32 sources[kLaneRows];
#pragma unroll
      for (int i = 0; i < kLaneRows; ++i)
        sources[i] =
            sorted[unit.first_row + min(32 * i + lane(), unit.rows - 1)].slot / kSlotsPerRow;
#pragma unroll 1
      for (u32 stage = unit.first_stage(); stage < unit.end_stage(); ++stage, cursor.advance()) {
        if (whose == feeder) gather(unit, stage, cursor, sources);
        whose = whose + 1 == kGatherers ? 0 : whose + 1;
      }
    });
  }

  // The slots with no valid id give zeros.
  __device__ __forceinline__ void finish(u32 warp) const {
    const u32 first = totals->routed_slots + blockIdx.x * kMultipliers + warp;
    for (u32 at = first; at < slots; at += gridDim.x * kMultipliers) {
      float* row = problem.y + u64(sorted[at].slot) * kN;
      for (u32 column = lane(); column < kN; column += 32) row[column] = 0.f;
    }
  }

 private:
  // Each half of the warp copies one row's two slabs, and changes the swizzle to its new place's.
  __device__ __forceinline__ void gather(const Unit& unit, u32 stage, Cursor cursor,
                                         const u32 (&sources)[kLaneRows]) const {
    Shared& shared = block_memory();
    const u32 slab = lane() / kSlabPieces % 2, piece = lane() % kSlabPieces;
    const uint4* from = slab_row(problem.staged, problem.x_rows, 2 * stage + slab, 0);
    const u32 to = shared_address(shared.x[cursor.slot][slab]);
    cursor.wait_until_empty();
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
#pragma unroll 1
      for (u32 pair = 32 * i; pair < min(unit.rows, 32 * i + 32); pair += 2) {
        const u32 row = pair + lane() / 16, source = __shfl_sync(kAllLanes, sources[i], row);
        copy_async(to + row * kSlabRowBytes + 16 * (piece ^ row % 8),
                   from + (source * kSlabPieces + (piece ^ source % 8)));
      }
    }
    if (stage + 1 == unit.end_stage())
      for (u32 word = lane(); word < 2 * unit.rows; word += 32)
        copy_async(shared_address(shared.rows[cursor.slot]) + 4 * word,
                   reinterpret_cast<const u32*>(sorted + unit.first_row) + word);
    end_copy_group();
    wait_for_copies<0>();
    fence_before_bulk_copy();
    barrier_arrive(cursor.full());
  }
};

__global__ void __launch_bounds__(kThreads, BLOCKS_PER_SM)
    routed(const uint4* staged, const Record* weights, const u32* grid, const float* addend,
           float* y, float4* partial_sums, u32* tickets, u32 x_rows, const Row* sorted,
           const RowTile* tiles, const Totals* totals, Stamps stamps) {
  const Problem problem{staged, weights, grid, addend, y, partial_sums, tickets, x_rows};
  run_block(problem, Routed{problem, sorted, tiles, totals, x_rows * kSlotsPerRow}, stamps);
}

}  // namespace gguf
