// Sorts the slots by expert, in one block. Their order within an expert varies from launch to
// launch, which no output shows, since each row's sums are its own.
//
// It runs beside the staging, which lets it start only once all earlier launches have ended. So it
// waits only before it reads the rows' scales.
#include "routing.cuh"

namespace gguf {

constexpr int kThreads = 1024, kWarps = kThreads / 32;
constexpr u32 kExperts = EXPERTS, kTileM = TILE_M;
constexpr int kOwned = (kExperts + kThreads - 1) / kThreads;  // experts for each thread
constexpr int kBatch = 8;                                     // loads in flight

// Calls `use(slot, loaded)` for each of this thread's slots.
template <class Load, class Use>
__device__ __forceinline__ void for_each_slot(u32 slots, Load load, Use use) {
  for (u32 first = threadIdx.x; first < slots; first += kBatch * kThreads) {
    decltype(load(0)) loaded[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) loaded[i] = load(min(first + i * kThreads, slots - 1));
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      if (first + i * kThreads < slots) use(first + i * kThreads, loaded[i]);
  }
}

// The sum over the threads before this one.
__device__ __forceinline__ u32 sum_before(u32 own, u32 (&of_warps)[kWarps]) {
  const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  int through = own;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) through = plus_lane_below(through, distance);
  if (lane == 31) of_warps[warp] = through;
  __syncthreads();
  return __reduce_add_sync(kAllLanes, lane < warp ? of_warps[lane] : 0) + through - own;
}

// Turns each expert's count into the place of its first slot.
__device__ __forceinline__ void cut_tiles(u32* counts, RowTile* tiles, Totals* totals) {
  __shared__ u32 warp_rows[kWarps], warp_tiles[kWarps];
  const u32 first = threadIdx.x * kOwned, end = min(first + kOwned, kExperts);
  u32 row = 0, tile = 0;
  for (u32 expert = first; expert < end; ++expert)
    row += counts[expert], tile += (counts[expert] + kTileM - 1) / kTileM;
  row = sum_before(row, warp_rows), tile = sum_before(tile, warp_tiles);
  for (u32 expert = first; expert < end; ++expert) {
    const u32 count = counts[expert];
    for (u32 done = 0; done < count; done += kTileM)
      tiles[tile++] = {row + done, u16(min(kTileM, count - done)), u16(expert)};
    counts[expert] = row;
    row += count;
  }
  if (threadIdx.x == kThreads - 1) counts[kExperts] = row, *totals = {tile, row};
}

__global__ void __launch_bounds__(kThreads)
    route(const u32* ids,  // [slots]
          const Row* x_rows, Row* sorted, RowTile* tiles, Totals* totals, u32 slots) {
  __shared__ u32 counts[kExperts + 1];
  allow_next_launch();
  for (u32 expert = threadIdx.x; expert <= kExperts; expert += kThreads) counts[expert] = 0;
  __syncthreads();
  const auto expert_of = [&](u32 slot) { return min(ids[slot], kExperts); };
  for_each_slot(slots, expert_of, [&](u32, u32 expert) { atomicAdd(&counts[expert], 1); });
  __syncthreads();
  cut_tiles(counts, tiles, totals);
  __syncthreads();

  wait_for_previous_launch();
  struct Loaded {
    u32 expert;
    float scale;
  };
  for_each_slot(
      slots, [&](u32 slot) { return Loaded{expert_of(slot), x_rows[slot / kSlotsPerRow].scale}; },
      [&](u32 slot, Loaded own) { sorted[atomicAdd(&counts[own.expert], 1)] = {slot, own.scale}; });
}

}  // namespace gguf
