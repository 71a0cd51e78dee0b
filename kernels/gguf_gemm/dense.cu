// The dense product. layout.cuh has the partition.
#include "tile.cuh"

namespace gguf {

// A wave of units covers a band of so many row tiles, whose x then stays in L2.
constexpr u32 kBand = 16;
constexpr u32 kColumnGroups = (kColumnTiles + kCluster - 1) / kCluster;

struct Dense {
  static constexpr bool kUnitsAreKnown = true;
  static constexpr u32 kArrivals = 1;
  const Problem& problem;
  const Row* rows;

  __device__ __forceinline__ bool weights_are_shared() const { return problem.x_rows > kTileM; }

  // A cluster's blocks have neighbouring columns. The last may have none, and only keeps step.
  template <class Function>
  __device__ __forceinline__ void for_each(Function function) const {
    const u32 row_tiles = (problem.x_rows + kTileM - 1) / kTileM, rank = blockIdx.x % kCluster;
    const u32 turns = row_tiles * kColumnGroups * kSlices;
#pragma unroll 1
    for (u32 turn = blockIdx.x / kCluster; turn < turns; turn += gridDim.x / kCluster) {
      const u32 group = turn / kSlices, top = group / (kBand * kColumnGroups) * kBand;
      const u32 within = group - top * kColumnGroups, height = min(kBand, row_tiles - top);
      const u32 first_row = (top + within % height) * kTileM;
      const u32 first_strip = (within / height * kCluster + rank) * kMultipliers;
      const u32 count = min(kTileM, problem.x_rows - first_row);
      function(Unit{group * kCluster + rank, turn % kSlices, 0, first_row, count, first_strip});
    }
  }

  __device__ __forceinline__ void feed_x(u32 feeder) const {
    if (feeder > 0) return;
    Cursor cursor;
    for_each([&](const Unit& unit) {
#pragma unroll 1
      for (u32 stage = unit.first_stage(); stage < unit.end_stage(); ++stage)
#pragma unroll
        for (int part = 0; part < kParts; cursor.advance(part++)) {
          cursor.wait_until_empty();
          if (elect_one()) copy_part(unit, 2 * stage + part * kPartSlabs, cursor);
        }
    });
    // A block must outlive the other's arrivals at its barriers.
    for (int i = 0; kCluster > 1 && i < kRing; ++i, cursor.advance()) cursor.wait_until_empty();
  }

  __device__ __forceinline__ void finish(u32) const {}

 private:
  // In a cluster, each block fetches half of the rows for both.
  __device__ __forceinline__ void copy_part(const Unit& unit, u32 first_slab, Cursor cursor) const {
    Shared& shared = block_memory();
    const bool is_last = first_slab + kPartSlabs == 2 * unit.end_stage();
    const u32 bytes = unit.rows * kSlabRowBytes, share = bytes / kCluster;
    const u32 offset = blockIdx.x % kCluster * share;
    const u32 row_bytes = is_last ? (unit.rows + 1) / 2 * 2 * sizeof(Row) : 0;
    barrier_expect(cursor.full(), kPartSlabs * bytes + row_bytes);
#pragma unroll
    for (u32 i = 0; i < kPartSlabs; ++i) {
      const u32 to = shared_address(shared.x[cursor.slot][i]) + offset;
      const uint4* from = slab_row(problem.staged, problem.x_rows, first_slab + i, unit.first_row);
      if constexpr (kCluster == 1)
        bulk_copy(to, from, bytes, cursor.full(), evict_normal_policy());
      else
        bulk_copy_to_pair(to, from + offset / 16, share, cursor.full());
    }
    if (is_last)
      bulk_copy(shared_address(shared.rows[cursor.stage]), rows + unit.first_row, row_bytes,
                cursor.full(), evict_normal_policy());
  }
};

__global__ void __launch_bounds__(kThreads, BLOCKS_PER_SM)
    dense(const uint4* staged, const Record* weights, const u32* grid, const float* addend,
          float* y, float4* partial_sums, u32* tickets, u32 m,
          const Row* rows,  // [m], padded to be even
          Stamps stamps) {
  const Problem problem{staged, weights, grid, addend, y, partial_sums, tickets, m};
  run_block(problem, Dense{problem, rows}, stamps);
}

}  // namespace gguf
