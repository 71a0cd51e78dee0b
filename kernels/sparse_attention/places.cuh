// Finds the place in the cache of every token of a split, through any list and the block table.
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
    if constexpr (!Config::kListed) {
      request = unit.row, count = unit.in.lengths[unit.row];
#pragma unroll
      for (int i = 0; i < kLookups; ++i) {
        tokens[i] = position(i);
        pages[i] = unit.in.table.page(request, tokens[i] / Config::kPage);
      }
      return;
    }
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
      if (Config::kListed)
        pages[i] = unit.in.table.page(listed ? request : -1, tokens[i] / Config::kPage);
      else if (!listed)
        pages[i] = -1;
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

// Brings the tiles with which a Dense kernel starts into L2, one for each warp. It may come before
// the PDL wait, since a wrong guess at the length or the pages only costs time.
template <class Config>
__device__ __forceinline__ void prefetch_first_tiles(const Unit<Config>& unit) {
  const Operands& in = unit.in;
  const int count = max(0, min(__ldcg(in.lengths + unit.row), Config::kSelection));
  const int tile =
      ceil_div(ceil_div(count, kTileTokens) - unit.split, Config::kSplits) - 1 - warp_id();
  const int token = (unit.split + Config::kSplits * tile) * kTileTokens + lane_id();
  if (tile < 0 || token >= count) return;
  const int page = in.table.template page<true>(unit.row, token / Config::kPage);
  if (page < 0) return;
  const u32 place = page * in.page_stride + unit.kv_head * in.head_stride +
                    token % Config::kPage * in.token_stride;
  constexpr int kPieces = Config::kHeadSize / kPieceElements, kLinePieces = 8;
#pragma unroll
  for (int piece = 0; piece < 2 * kPieces; piece += kLinePieces)
    prefetch_line_to_l2(in.cache + size_t(place) * kPieces + piece);
}

}  // namespace qsa
