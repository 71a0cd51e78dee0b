// The routed product, on the row tiles that route.cu has cut. gemm.cuh has the partition.
//
// A token's activations are staged once, however many experts it has, so producers gather them.
#include "../gguf_gemm/gemm.cuh"

namespace gguf {

template <class C, u32 kSlotsPerRow>
struct RoutedScheduler {
  static_assert(C::kParts == 1 && C::kCluster == 1);
  static constexpr u32 kUnitsPerRowTile = C::kColumnTiles * C::kSlices;
  // With more gathering warps than stages, the barriers' phases would alias.
  static constexpr u32 kGatherWarps = C::kStages < kProducerWarps ? C::kStages : kProducerWarps - 1;
  static constexpr int kLaneRows = ceil_div(C::kTileM, 32);
  static constexpr bool kUnitsAreKnown = false;
  static constexpr u32 kArrivals = 32;
  const Arguments<C>& args;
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
      const u32 first_row = uniform(next.x), both = uniform(next.y), tile = turn / C::kSlices;
      if (turn + gridDim.x < turns) next = fetch(turn + gridDim.x);
      const u32 first_strip = tile % C::kColumnTiles * C::kConsumerWarps;
      function(Unit<C>{tile, turn % C::kSlices, both >> 16, first_row, both & 0xffff, first_strip});
    }
  }

  // The gathering warps take stages in turn, since each waits for its copies to land.
  __device__ __forceinline__ void load_x(u32 producer) const {
    if (producer >= kGatherWarps) return;
    Cursor<C> cursor;
    u32 whose = 0;
    for_each([&](const Unit<C>& unit) {
      u32 sources[kLaneRows];
#pragma unroll
      for (int i = 0; i < kLaneRows; ++i) {
        const u32 row = unit.first_row + min(32 * i + lane_id(), unit.rows - 1);
        sources[i] = first_piece(sorted[row].slot / kSlotsPerRow);
      }
#pragma unroll 1
      for (u32 k_tile = unit.first_k_tile(); k_tile < unit.end_k_tile();
           ++k_tile, cursor.advance()) {
        if (whose == producer) gather(unit, k_tile, cursor, sources);
        whose = whose + 1 == kGatherWarps ? 0 : whose + 1;
      }
    });
  }

  // The slots with no valid id give zeros.
  __device__ __forceinline__ void finish(u32 warp) const {
    const u32 first = totals->routed_slots + blockIdx.x * C::kConsumerWarps + warp;
    for (u32 at = first; at < slots; at += gridDim.x * C::kConsumerWarps) {
      float* row = args.y + u64(sorted[at].slot) * C::kN;
      for (u32 column = lane_id(); column < C::kN; column += 32) row[column] = 0.f;
    }
  }

 private:
  // Where a row's piece 0 lies in its slab. The swizzle puts piece p at this xor p.
  static __device__ __forceinline__ u32 first_piece(u32 row) {
    return row * kSlabPieces + row % kSlabPieces;
  }

  // Each half of the warp copies one row's two slabs, and changes the swizzle to its new place's.
  __device__ __forceinline__ void gather(const Unit<C>& unit, u32 k_tile, Cursor<C> cursor,
                                         const u32 (&sources)[kLaneRows]) const {
    auto& shared = C::shared();
    const u32 slab = lane_id() / kSlabPieces % 2;
    // Short of registers, ptxas would work these out again for each pair, from the thread's id.
    const u32 piece = materialise(lane_id() % kSlabPieces);
    const uint4* from = materialise(slab_row(args.staged, args.x_rows, 2 * k_tile + slab, 0));
    const u32 to = shared_address(shared.x[cursor.stage][slab]);
    shared.pipeline.wait_empty(cursor);
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
#pragma unroll 1
      for (u32 pair = 32 * i; pair < min(unit.rows, 32 * i + 32); pair += 2) {
        const u32 row = pair + lane_id() / 16, source = __shfl_sync(kFullMask, sources[i], row);
        cp_async(to + row * kSlabRowBytes + 16 * (piece ^ row % 8), from + (source ^ piece));
      }
    }
    if (k_tile + 1 == unit.end_k_tile())
      for (u32 word = lane_id(); word < 2 * unit.rows; word += 32)
        cp_async(shared_address(shared.rows[cursor.stage]) + 4 * word,
                 reinterpret_cast<const u32*>(sorted + unit.first_row) + word);
    cp_async_commit_group();
    cp_async_wait_group<0>();
    fence_proxy_async();
    mbarrier_arrive(shared.pipeline.full_barrier(cursor));
  }
};

template <class C, u32 kSlotsPerRow>  // slots that share a row of x
__global__ void __launch_bounds__(C::kThreads, C::kBlocksPerSm)
    routed(const uint4* staged, const typename C::Chunk* weights, const u32* grid,
           const float* addend, float* y, float4* partial_sums, u32* tickets, u32 x_rows,
           const Row* sorted, const RowTile* tiles, const Totals* totals, Stamps stamps) {
  const Arguments<C> args{staged, weights, grid, addend, y, partial_sums, tickets, x_rows};
  const u32 slots = x_rows * kSlotsPerRow;
  run_block(args, RoutedScheduler<C, kSlotsPerRow>{args, sorted, tiles, totals, slots}, stamps);
}

}  // namespace gguf
