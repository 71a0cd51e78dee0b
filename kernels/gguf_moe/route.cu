// A slot is one token's place for one of its experts. This sorts the slots by expert, with those
// that have no valid id last, and cuts each expert's slots into row tiles. An expert with none has
// no tile, so its weights are never read.
//
// Every block counts all slots, which is quick, and places its own share. Their order within an
// expert varies from launch to launch. No output shows that, since each row's sums are its own.
//
// It runs beside the staging, which lets it start only once all earlier launches have ended. So it
// waits only before it reads the rows' scales.
#include "../gguf_gemm/staged.cuh"

namespace gguf {

constexpr int kThreads = 1024, kWarps = kThreads / 32;
constexpr int kBatch = 8;  // loads in flight

// The last entry is for the slots that have no valid id.
template <u32 kExperts>
struct Counts {
  u32 earlier[kExperts + 1], later[kExperts + 1];  // than the block's first slot

  __device__ __forceinline__ u32 of(u32 expert) const { return earlier[expert] + later[expert]; }

  __device__ __forceinline__ void count(const u32* ids, u32 slots, u32 own_first) {
    for (u32 expert = threadIdx.x; expert <= kExperts; expert += kThreads)
      earlier[expert] = later[expert] = 0;
    __syncthreads();
    for (u32 first = threadIdx.x; first < slots; first += kBatch * kThreads) {
      u32 experts[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        experts[i] = min(ids[min(first + i * kThreads, slots - 1)], kExperts);
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        if (const u32 slot = first + i * kThreads; slot < slots)
          atomicAdd((slot < own_first ? earlier : later) + experts[i], 1);
    }
    __syncthreads();
  }
};

// Returns the sum over the threads before this one.
__device__ __forceinline__ u32 sum_before(u32 own, u32 (&of_warps)[kWarps]) {
  const u32 own_lane_id = lane_id(), warp = threadIdx.x / 32;
  const int through = warp_inclusive_sum(own);
  if (own_lane_id == 31) of_warps[warp] = through;
  __syncthreads();
  return __reduce_add_sync(kFullMask, own_lane_id < warp ? of_warps[own_lane_id] : 0) + through -
         own;
}

// Lists the row tiles, and turns `earlier` into the place of the block's first slot of each expert.
template <u32 kTileM, u32 kExperts>
__device__ __forceinline__ void cut_tiles(Counts<kExperts>& counts, RowTile* tiles, Totals* totals,
                                          u32 (&warp_rows)[kWarps], u32 (&warp_tiles)[kWarps]) {
  constexpr int kOwned = ceil_div(kExperts, kThreads);  // experts for each thread
  const u32 first = threadIdx.x * kOwned, end = min(first + kOwned, kExperts);
  u32 row = 0, tile = 0;
  for (u32 expert = first; expert < end; ++expert)
    row += counts.of(expert), tile += (counts.of(expert) + kTileM - 1) / kTileM;
  row = sum_before(row, warp_rows), tile = sum_before(tile, warp_tiles);
  for (u32 expert = first; expert < end; ++expert) {
    const u32 count = counts.of(expert);
    for (u32 done = 0; blockIdx.x == 0 && done < count; done += kTileM)
      tiles[tile++] = {row + done, u16(min(kTileM, count - done)), u16(expert)};
    counts.earlier[expert] += row;
    row += count;
  }
  if (threadIdx.x == kThreads - 1) {
    counts.earlier[kExperts] += row;
    if (blockIdx.x == 0) *totals = {tile, row};
  }
  __syncthreads();
}

template <u32 kExperts, u32 kTileM, u32 kSlotsPerRow>  // slots that share a row of x
__global__ void __launch_bounds__(kThreads)
    route(const u32* ids,  // [slots]
          const Row* x_rows, Row* sorted, RowTile* tiles, Totals* totals, u32 slots) {
  __shared__ Counts<kExperts> counts;
  __shared__ u32 warp_rows[kWarps], warp_tiles[kWarps];
  pdl_launch_dependents();
  const u32 share = (slots + gridDim.x - 1) / gridDim.x, first = blockIdx.x * share;
  counts.count(ids, slots, first);
  cut_tiles<kTileM>(counts, tiles, totals, warp_rows, warp_tiles);
  for (u32 slot = first + threadIdx.x; slot < min(first + share, slots); slot += kThreads) {
    const u32 place = atomicAdd(&counts.earlier[min(ids[slot], kExperts)], 1);
    pdl_wait();
    sorted[place] = {slot, x_rows[slot / kSlotsPerRow].scale};
  }
}

}  // namespace gguf
