// One block's share of a long row, which passes through shared memory once, a tile at a time.
//
// The row is cut into pieces of 32 vectors, one load of a warp. They are dealt to the tiles in
// turn, and a tile's to the cluster's blocks in turn. So the first tile of every block is a sample
// from all along the row. With three tiles and two blocks:
//
//   tile   0 1 2 0 1 2 0 1 2 0 1 2 ...
//   block  0 0 0 1 1 1 0 0 0 1 1 1 ...
//
// A thread reads only what it has copied itself, so the ring needs no barrier.
#pragma once

#include "row.cuh"

namespace topk {

constexpr int kTileVectors = TILE_VECTORS;  // for each thread
constexpr int kStages = STAGES;
static_assert(kTileVectors * kPerVector <= 32, "a thread's scores of a tile make one mask");

// It must start on a line. Copies into one that does not are split, and the stream is slower.
using Ring = uint4[kStages][kTileVectors][kThreads];

struct Stream {
  const Row& row;
  Ring& ring;
  int tiles;
  int first, stride;  // this thread's vector v of a tile is first + v * stride + 32 * tile
  const uint4* from;  // vector `first`

  __device__ __forceinline__ Stream(const Row& row, Ring& ring)
      : row(row),
        ring(ring),
        tiles(u32(row.vectors - 1) / (kCluster * kThreads * kTileVectors) + 1),
        first(opaque((warp() * kCluster + rank()) * 32 * tiles + lane())),
        stride(opaque(kCluster * kThreads * tiles)),
        from(held(row.vector(first))) {}

  __device__ __forceinline__ void start() const {
#pragma unroll
    for (int tile = 0; tile < kStages; ++tile) fetch(tile);
  }

  // The first tile's greatest score, or with `sparse` the greatest of every fourth.
  __device__ __forceinline__ float sample(bool sparse) const {
    wait_for_copies<kStages - 1>();
    float of_fourths = -infinity(), of_others = -infinity();
#pragma unroll
    for (int v = 0; v < kTileVectors; ++v) {
      const uint4 vector = *slot(0, v);
#pragma unroll
      for (int i = 0; i < kPerVector; ++i) {
        float& greatest = i % 4 ? of_others : of_fourths;
        greatest = fmaxf(greatest, score_in(vector, i));
      }
    }
    return sparse ? of_fourths : fmaxf(of_fourths, of_others);
  }

  // Appends all that reach a finite threshold. `used` goes on counting when the list is full.
  __device__ __forceinline__ void keep(float threshold, Candidate* list, int capacity,
                                       int& used) const {
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      wait_for_copies<kStages - 1>();
      u32 mask = survivors(tile, threshold);
      const int place = mask ? atomicAdd(&used, __popc(mask)) : 0;  // few lanes: no prefix sum
      if (place + __popc(mask) > capacity) mask = 0;
      const Score* scores = reinterpret_cast<const Score*>(slot(tile, 0));
      const int column = row.column(index(tile, 0));
#pragma unroll 1
      for (Candidate* next = list + place; mask; ++next) {
        // The thread's vectors lie apart, both in the ring and in the row.
        const u32 item = take_last(mask), gaps = item / kPerVector;
        *next = {widen(scores[item + gaps * ((kThreads - 1) * kPerVector)]),
                 int(column + item + gaps * ((stride - 1) * kPerVector))};
      }
      fetch(tile + kStages);
    }
  }

 private:
  __device__ __forceinline__ int index(int tile, int v) const {
    return first + v * stride + 32 * tile;
  }

  __device__ __forceinline__ uint4* slot(u32 tile, int v) const {
    return &ring[tile % kStages][v][threadIdx.x];
  }

  // Beyond the row's end lies -inf.
  __device__ __forceinline__ void fetch(int tile) const {
    const auto copy = [&](int v) {
      copy_async(shared_address(slot(tile, v)), from + u32(32 * tile + v * stride));
    };
    if (tile < tiles && index(tile, kTileVectors - 1) < row.vectors) {
#pragma unroll
      for (int v = 0; v < kTileVectors; ++v) copy(v);
    } else if (tile < tiles) {
#pragma unroll 1
      for (int v = 0; v < kTileVectors; ++v) {
        if (index(tile, v) < row.vectors)
          copy(v);
        else
          *slot(tile, v) = padding();
      }
    }
    end_copy_group();
  }

  // A bit for each score. A NaN's distance is a NaN without a sign. A threshold of 0 drops -0,
  // which does no harm, since it ties with whatever is kept in its place.
  __device__ __forceinline__ u32 survivors(int tile, float threshold) const {
    u32 dropped = ~0u;
#pragma unroll
    for (int v = kTileVectors - 1; v >= 0; --v) {
      const uint4 vector = *slot(tile, v);
#pragma unroll
      for (int i = kPerVector - 1; i >= 0; --i) {
        const float distance = __fsub_rn(score_in(vector, i), threshold);
        dropped = with_sign_of(__float_as_uint(distance), dropped);
      }
    }
    return ~dropped;
  }
};

}  // namespace topk
