// What attend.cu is configured by and given, its shared memory, and a block's share of the work.
#pragma once

#include <mkbench/split_k.cuh>

#include "block_table.cuh"
#include "softmax.cuh"
#include "tiles.cuh"

namespace qsa {

constexpr int kWarps = 4, kTileTokens = 32, kWarpKeys = kTileTokens / kWarps;

template <class format, int head_size, int heads, int kv_heads, int page, int selection, bool gated,
          int cluster, int parts, int stages, int shared_bytes>
struct Config {
  using Format = format;
  static constexpr int kHeadSize = head_size, kHeads = heads, kGroup = heads / kv_heads;
  static constexpr int kPage = page, kSelection = selection, kStages = stages;
  static constexpr int kCluster = cluster, kParts = parts, kSplits = cluster * parts;
  static constexpr int kTiles = ceil_div(ceil_div(selection, kTileTokens), kSplits);  // of a split
  static constexpr int kFragments = head_size / 8, kWarpFragments = kFragments / kWarps;
  static constexpr int kSharedBytes = shared_bytes;
  static constexpr bool kGated = gated, kListed = true;
};

// Each row attends to all of its tokens, of which there are at most kSelection, and is a request.
template <class Base>
struct Dense : Base {
  static constexpr bool kListed = false;
};

struct Operands {
  const uint4* q;
  const u32* gate;
  u32* out;
  const uint4* cache;
  int page_stride, head_stride, token_stride;  // in head sizes, which makes any place an int
  const int* indices;
  const int* requests;  // [rows]
  BlockTable table;
  float scale;
  float2* part_sums;      // [rows][heads][parts][head size / 2]
  Softmax* part_softmax;  // [rows][heads][parts]
  const int* lengths;     // [rows], which a Dense kernel has in place of indices and requests
};

template <class Config>
struct Shared {
  struct Stage {
    KeyTile<kWarpKeys, Config::kHeadSize> keys;
    ValueTile<kTileTokens, Config::kHeadSize / kWarps> values;
  };

  union {
    Stage stages[kWarps][Config::kStages];
    Inbox<Config::kCluster, Config::kFragments> inbox;
  };
  Fragment scores[2][kWarps];  // of this tile and the next, so that one barrier a tile is enough
  Fragment softmax;            // for the rest of the cluster to read
  alignas(8) int places[Config::kTiles][kTileTokens];  // of each key in the cache, or -1
  u64 inbox_full;
};

template <class Config>
struct Unit {
  static constexpr int kHeadTiles = ceil_div(Config::kGroup, kTileHeads);

  const Operands& in;
  Shared<Config>& shared;
  const int split = blockIdx.x, kv_head = blockIdx.y / kHeadTiles, row = blockIdx.z;
  const int rank = blockIdx.x % Config::kCluster;
  const int heads_before = blockIdx.y % kHeadTiles * kTileHeads;
  const int heads = min(kTileHeads, Config::kGroup - heads_before);
  const size_t first_head = size_t(row) * Config::kHeads + kv_head * Config::kGroup + heads_before;
};

// A warp's quarter of the weighted values, and the softmax of the lane's two heads.
template <class Config>
struct Sums {
  Softmax low = Softmax::empty(), high = Softmax::empty();
  float4 fragments[Config::kWarpFragments] = {};

  __device__ __forceinline__ void scale(float for_low, float for_high) {
#pragma unroll
    for (float4& sum : fragments)
      sum.x *= for_low, sum.y *= for_low, sum.z *= for_high, sum.w *= for_high;
  }
};

}  // namespace qsa
