// Finds the place in the cache of every token of a split, through its list and the block table.
#pragma once

#include "config.cuh"

namespace qsa {

template <class Config>
struct Places {
  static constexpr int kLookups = ceil_div(Config::kTiles, kWarps);  // by each lane

  const Unit<Config>& unit;
  int request, count;
  int tiles;  // that this split has before the count
  u32 tokens[kLookups];
  int pages[kLookups];

  // This takes one trip to L2, however long the list is: no address depends on the count.
  __device__ __forceinline__ explicit Places(const Unit<Config>& unit) : unit(unit) {
    const int* list = unit.in.indices + size_t(unit.row) * (Config::kSelection + 1);
    request = unit.in.requests[unit.row], count = list[Config::kSelection];
#pragma unroll
    for (int i = 0; i < kLookups; ++i) tokens[i] = list[min(position(i), Config::kSelection)];
  }

  __device__ __forceinline__ int position(int i) const {
    return (unit.split + Config::kSplits * (kWarps * i + warp_id())) * kTileTokens + lane_id();
  }

  __device__ __forceinline__ void find_pages() {
    count = max(0, min(count, Config::kSelection));
    tiles = ceil_div(ceil_div(count, kTileTokens) - unit.split, Config::kSplits);
#pragma unroll
    for (int i = 0; i < kLookups; ++i) {
      const bool listed = position(i) < count && int(tokens[i]) >= 0;
      pages[i] = unit.in.table.page(listed ? request : -1, tokens[i] / Config::kPage);
    }
  }

  __device__ __forceinline__ void share() const {
#pragma unroll
    for (int i = 0; i < kLookups; ++i) {
      const int place = pages[i] * unit.in.page_stride + unit.kv_head * unit.in.head_stride +
                        tokens[i] % Config::kPage * unit.in.token_stride;
      if (const int tile = kWarps * i + warp_id(); tile < Config::kTiles)
        unit.shared.places[tile][lane_id()] = pages[i] < 0 ? -1 : place;
    }
    __syncthreads();
  }
};

}  // namespace qsa
