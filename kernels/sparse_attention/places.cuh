// Finds the place in the cache of every token of a split, through its list and the block table.
#pragma once

#include "config.cuh"

namespace qsa {

template <class Config>
struct Places {
  static constexpr int kLookups = ceil_div(Config::kTiles, kWarps);  // by each lane

  const Unit<Config>& unit;
  int tiles;  // that this split has before the count
  u32 tokens[kLookups];
  int pages[kLookups];

  // This takes two trips to L2, however long the list is: no address depends on the count.
  __device__ __forceinline__ explicit Places(const Unit<Config>& unit) : unit(unit) {
    const int* list = unit.in.indices + size_t(unit.row) * (Config::kSelection + 1);
    const int request = unit.in.requests[unit.row];
    const int count = max(0, min(list[Config::kSelection], Config::kSelection));
    tiles = ceil_div(ceil_div(count, kTileTokens) - unit.split, Config::kSplits);
    const auto position = [&](int i) {
      return int((unit.split + Config::kSplits * (kWarps * i + warp_id())) * kTileTokens +
                 lane_id());
    };
#pragma unroll
    for (int i = 0; i < kLookups; ++i) tokens[i] = list[min(position(i), Config::kSelection)];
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
