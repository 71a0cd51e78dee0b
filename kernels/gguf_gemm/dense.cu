// The dense product. gemm.cuh has the partition.
#include "gemm.cuh"

namespace gguf {

// A wave of units covers a band of so many row tiles, whose x then stays in L2.
constexpr u32 kBand = 16;

template <class C>
struct DenseScheduler {
  static constexpr bool kUnitsAreKnown = true;
  static constexpr u32 kCopiers = StageCopy::kBulk ? 1 : kProducerWarps - 1;  // warps, of x
  static constexpr u32 kArrivals = kCopiers * StageCopy::kArrivals;
  static constexpr u32 kColumnGroups = ceil_div(C::kColumnTiles, C::kCluster);
  const Arguments<C>& args;
  const Row* rows;

  __device__ __forceinline__ bool weights_are_shared() const { return args.x_rows > C::kTileM; }

  // A cluster's blocks have neighbouring columns. The last may have none, and only keeps step.
  template <class Function>
  __device__ __forceinline__ void for_each(Function function) const {
    const u32 row_tiles = (args.x_rows + C::kTileM - 1) / C::kTileM;
    const u32 rank = blockIdx.x % C::kCluster;
    const u32 turns = row_tiles * kColumnGroups * C::kSlices;
#pragma unroll 1
    for (u32 turn = blockIdx.x / C::kCluster; turn < turns; turn += gridDim.x / C::kCluster) {
      const u32 group = turn / C::kSlices, top = group / (kBand * kColumnGroups) * kBand;
      const u32 within = group - top * kColumnGroups, height = min(kBand, row_tiles - top);
      const u32 first_row = (top + within % height) * C::kTileM;
      const u32 first_strip = (within / height * C::kCluster + rank) * C::kConsumerWarps;
      const u32 count = min(C::kTileM, args.x_rows - first_row);
      const u32 tile = group * C::kCluster + rank;
      function(Unit<C>{tile, turn % C::kSlices, 0, first_row, count, first_strip});
    }
  }

  __device__ __forceinline__ void load_x(u32 producer) const {
    if (producer >= kCopiers) return;
    Cursor<C> cursor;
    for_each([&](const Unit<C>& unit) {
#pragma unroll 1
      for (u32 k_tile = unit.first_k_tile(); k_tile < unit.end_k_tile(); ++k_tile)
#pragma unroll
        for (int part = 0; part < C::kParts; cursor.advance(part++)) {
          C::shared().pipeline.wait_empty(cursor);
          if (StageCopy::takes_part())
            copy_stage(producer, unit, 2 * k_tile + part * C::kStageSlabs, cursor);
        }
    });
    // A block must outlive the other's arrivals at its barriers.
    for (int i = 0; C::kCluster > 1 && i < C::kStages; ++i, cursor.advance())
      C::shared().pipeline.wait_empty(cursor);
  }

  __device__ __forceinline__ void finish(u32) const {}

 private:
  // In a cluster, each block fetches half of the rows for both.
  __device__ __forceinline__ void copy_stage(u32 producer, const Unit<C>& unit, u32 first_slab,
                                             Cursor<C> cursor) const {
    auto& shared = C::shared();
    const bool is_last = first_slab + C::kStageSlabs == 2 * unit.end_k_tile();
    const u32 bytes = unit.rows * kSlabRowBytes, share = bytes / C::kCluster;
    const u32 offset = blockIdx.x % C::kCluster * share;
    const u32 row_bytes = is_last ? (unit.rows + 1) / 2 * 2 * sizeof(Row) : 0;
    const u32 full = shared.pipeline.full_barrier(cursor);
    const StageCopy copy(full, C::kStageSlabs * bytes + row_bytes);
#pragma unroll
    for (u32 i = 0; i < C::kStageSlabs; ++i) {
      const u32 to = shared_address(shared.x[cursor.stage][i]) + offset;
      const uint4* from = slab_row(args.staged, args.x_rows, first_slab + i, unit.first_row);
      if constexpr (C::kCluster == 1)
        copy.add_share<kCopiers>(producer, to, from, bytes, evict_normal_policy());
      else
        cp_async_bulk_multicast(to, from + offset / 16, share, full);
    }
    if (is_last && (kCopiers == 1 || producer == 0))
      copy.add(shared_address(shared.rows[cursor.buffer]), rows + unit.first_row, row_bytes,
               evict_normal_policy());
    copy.end();
  }
};

template <class C>
__global__ void __launch_bounds__(C::kThreads, C::kBlocksPerSm)
    dense(const uint4* staged, const typename C::Chunk* weights, const u32* grid,
          const float* addend, float* y, float4* partial_sums, u32* tickets, u32 m,
          const Row* rows,  // [m], padded to be even
          Stamps stamps) {
  const Arguments<C> args{staged, weights, grid, addend, y, partial_sums, tickets, m};
  run_block(args, DenseScheduler<C>{args, rows}, stamps);
}

}  // namespace gguf
