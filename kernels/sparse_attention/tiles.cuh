// A warp's own tiles of keys and values in shared memory, and its products with them.
//
// Heads are the 16 rows of a product: lane 4g + t has heads g and g + 8, and columns 2t and 2t + 1.
// A piece is 16 bytes, or 8 elements.
#pragma once

#include <mkbench/matrices.cuh>
#include <mkbench/split_k.cuh>

#include "formats.cuh"

namespace qsa {

constexpr int kTileHeads = 16, kPieceElements = 8;

__device__ __forceinline__ int warp_id() { return threadIdx.x / 32; }
__device__ __forceinline__ int lane_head() { return lane_id() / 4; }
__device__ __forceinline__ int lane_pair() { return lane_id() % 4; }

// Copies tokens into a tile, neighbouring pieces by neighbouring lanes. A token lies at
// place_of(token) head sizes from `start`. At -1 it is zeros, since a weight of 0 would keep a NaN.
// All places are read first: no load may pass a copy, so each copy would wait for its own.
template <int kTokens, int kHeadSize, class Tile, class PlaceOf>
__device__ __forceinline__ void copy_tile(Tile& tile, const uint4* start, u64 policy,
                                          PlaceOf place_of) {
  constexpr int kTokensAtOnce = 32 / Tile::kPieces, kCopies = kTokens / kTokensAtOnce;
  const u32 first = lane_id() / Tile::kPieces, piece = lane_id() % Tile::kPieces;
  const uint4* own = materialise(start + piece);
  int places[kCopies];
#pragma unroll
  for (int i = 0; i < kCopies; ++i) places[i] = place_of(first + i * kTokensAtOnce);
#pragma unroll
  for (int i = 0; i < kCopies; ++i)
    cp_async_or_zeros(shared_address(&tile.at(first + i * kTokensAtOnce, piece)),
                      own + size_t(u32(max(places[i], 0))) * (kHeadSize / kPieceElements),
                      places[i] >= 0, policy);
}

// Eight lanes read four pieces each of two tokens at once, so odd tokens swap their halves of a
// line.
template <int kTokens, int kHeadSize>
struct KeyTile {
  static constexpr int kPieces = kHeadSize / kPieceElements;
  static_assert(kPieces == 8 || kPieces == 16 || kPieces == 32);

  alignas(128) uint4 pieces[kTokens][kPieces];

  __device__ __forceinline__ uint4& at(u32 token, u32 piece) {
    return pieces[token][piece ^ token % 2 * 4];
  }
};

// ldmatrix reads one piece of eight tokens at once, which this order spreads over all banks.
template <int kTokens, int kWidth>
struct ValueTile {
  static constexpr int kPieces = kWidth / kPieceElements;
  static_assert(kPieces == 2 || kPieces == 4 || kPieces == 8);

  alignas(128) uint4 pieces[kTokens][kPieces];

  __device__ __forceinline__ uint4& at(u32 token, u32 piece) {
    return pieces[token][piece ^ token * kPieces / 8 % kPieces];
  }

  // sums[piece] += weights x the 16 tokens from `first` on.
  template <class Format>
  __device__ __forceinline__ void add_product(float4 (&sums)[kPieces], uint4 weights, int first) {
#pragma unroll
    for (int piece = 0; piece < kPieces; piece += 2) {
      const uint4 b =
          ldmatrix_x4_trans(shared_address(&at(first + lane_id() % 16, piece + lane_id() / 16)));
      Format::mma(sums[piece], weights, b.x, b.y);
      Format::mma(sums[piece + 1], weights, b.z, b.w);
    }
  }
};

// Up to 16 query heads in registers. A dot product may take its terms in any order, so each lane
// has whole pieces of the queries and of the keys, and each piece serves two products.
template <class Format, int kHeadSize, int kMostHeads>
struct Queries {
  static constexpr int kPieces = kHeadSize / kPieceElements, kSteps = kPieces / 4;
  static constexpr int kChains = kSteps < 4 ? 2 : 4;  // of products that wait for each other

  uint4 low[kSteps], high[kSteps] = {};

  // A row beyond `heads` repeats the last head.
  __device__ __forceinline__ Queries(const uint4* first_head, int heads) {
    const auto piece = [&](int head, int step) {
      return load_in_order(first_head + min(head, heads - 1) * kPieces + 4 * step + lane_pair());
    };
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      low[step] = piece(lane_head(), step);
      if (kMostHeads > 8) high[step] = piece(lane_head() + 8, step);
    }
  }

  // The products with the 8 keys from `first` on.
  template <class Tile>
  __device__ __forceinline__ float4 dot(Tile& keys, int first = 0) const {
    float4 sums[kChains] = {};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const uint4 key = keys.at(first + lane_id() / 4, 4 * step + lane_pair());
      const uint4 &a = low[step], &b = high[step];
      Format::mma(sums[2 * step % kChains], {a.x, b.x, a.y, b.y}, key.x, key.y);
      Format::mma(sums[2 * step % kChains + 1], {a.z, b.z, a.w, b.w}, key.z, key.w);
    }
#pragma unroll
    for (int i = 1; i < kChains; ++i) accumulate(sums[0], sums[i]);
    return sums[0];
  }
};

}  // namespace qsa
