// One block's share of a long row, which passes through shared memory once, a tile at a time.
//
// The row is cut into segments of 32 vectors, one load of a warp. They are dealt to the tiles in
// turn, and a tile's to the cluster's blocks in turn. So the first tile of every block is a sample
// from all along the row. With three tiles and two blocks:
//
//   tile   0 1 2 0 1 2 0 1 2 0 1 2 ...
//   block  0 0 0 1 1 1 0 0 0 1 1 1 ...
#pragma once

#include <mkbench/copy_pipeline.cuh>

#include "window.cuh"

namespace topk {

// kTileVectors is each thread's share of a tile.
template <class Config, int kTileVectors, int kStages>
struct Stream {
  using Score = typename Config::Score;
  static constexpr int kThreads = Config::kThreads, kPerVector = Config::kPerVector;
  using Stage = uint4[kTileVectors][kThreads];
  static_assert(kTileVectors * kPerVector <= 32, "a thread's scores of a tile make one mask");

  static constexpr int kTiesAtOnce = 4;  // of a thread in a tile, since it appends them one by one

  const Row<Config>& row;
  CopyPipeline<Stage, kStages> pipeline;
  int tiles;
  int first, stride;  // this thread's vector v of a tile is first + v * stride + 32 * tile
  const uint4* from;  // vector `first`

  __device__ __forceinline__ Stream(const Row<Config>& row, Stage (&stages)[kStages])
      : row(row),
        pipeline{stages},
        tiles(u32(row.vectors - 1) / (Config::kCluster * kThreads * kTileVectors) + 1),
        first(opaque((warp_id() * Config::kCluster + Config::rank()) * 32 * tiles + lane_id())),
        stride(opaque(Config::kCluster * kThreads * tiles)),
        from(materialise(row.vector(first))) {}

  __device__ __forceinline__ void start() const {
    pipeline.template start<Prologue::kUnrolled>([&](Stage&, int next) { copy_tile(next); });
  }

  // Returns the first tile's greatest score, or with `sparse` the greatest of every fourth.
  __device__ __forceinline__ float sample(bool sparse) const {
    pipeline.wait(0);
    float of_fourths = -infinity(), of_others = -infinity();
#pragma unroll
    for (int v = 0; v < kTileVectors; ++v) {
      const uint4 vector = *slot(0, v);
#pragma unroll
      for (int i = 0; i < kPerVector; ++i) {
        float& greatest = i % 4 ? of_others : of_fourths;
        greatest = fmaxf(greatest, Config::score_in(vector, i));
      }
    }
    return sparse ? of_fourths : fmaxf(of_fourths, of_others);
  }

  // Appends the scores that reach a threshold, but of those that equal a tied one only about
  // `most_ties`, which `ties` counts. `used` counts on past a full list.
  __device__ __forceinline__ void filter(Threshold threshold, Candidate* list, int capacity,
                                         int& used, int most_ties, int& ties) const {
    bool wants_ties = threshold.tied;
    const float least = wants_ties ? score_of(key_of(threshold.score) + 1) : threshold.score;
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      pipeline.wait(tile);
      u32 mask = survivors(tile, least);
      if (wants_ties) {
        const u32 equal = lowest_bits<kTiesAtOnce>(equal_to(tile, threshold.score));
        const int earlier = atomicAdd(&ties, __popc(equal));
        if (earlier < most_ties) mask |= equal;
        wants_ties = earlier + __popc(equal) < most_ties;
      }
      const int place = mask ? atomicAdd(&used, __popc(mask)) : 0;  // few lanes: no prefix sum
      if (place + __popc(mask) > capacity) mask = 0;
      const Score* scores = reinterpret_cast<const Score*>(slot(tile, 0));
      const int column = row.column(index(tile, 0));
#pragma unroll 1
      for (Candidate* next = list + place; mask; ++next) {
        // The thread's vectors lie apart, both in the stage and in the row.
        const u32 item = pop_highest_bit(mask), gaps = item / kPerVector;
        *next = {Config::widen(scores[item + gaps * ((kThreads - 1) * kPerVector)]),
                 int(column + item + gaps * ((stride - 1) * kPerVector))};
      }
      pipeline.refill(tile, [&](Stage&, int next) { copy_tile(next); });
    }
  }

 private:
  __device__ __forceinline__ int index(int tile, int v) const {
    return first + v * stride + 32 * tile;
  }

  __device__ __forceinline__ uint4* slot(u32 tile, int v) const {
    return &pipeline.stage_of(tile)[v][threadIdx.x];
  }

  // Beyond the row's end it stores -inf.
  __device__ __forceinline__ void copy_tile(int tile) const {
    const auto copy = [&](int v) {
      cp_async(shared_address(slot(tile, v)), from + u32(32 * tile + v * stride));
    };
    if (tile >= tiles) return;
    if (index(tile, kTileVectors - 1) < row.vectors) {
#pragma unroll
      for (int v = 0; v < kTileVectors; ++v) copy(v);
    } else {
#pragma unroll 1
      for (int v = 0; v < kTileVectors; ++v) {
        if (index(tile, v) < row.vectors)
          copy(v);
        else
          *slot(tile, v) = Config::padding();
      }
    }
  }

  // Returns a bit for each score. A NaN's distance is a NaN without a sign. A threshold of 0 drops
  // -0, which does no harm, since it ties with whatever is kept in its place.
  __device__ __forceinline__ u32 survivors(int tile, float threshold) const {
    u32 dropped = ~0u;
#pragma unroll
    for (int v = kTileVectors - 1; v >= 0; --v) {
      const uint4 vector = *slot(tile, v);
#pragma unroll
      for (int i = kPerVector - 1; i >= 0; --i) {
        const float distance = __fsub_rn(Config::score_in(vector, i), threshold);
        dropped = push_sign_bit(__float_as_uint(distance), dropped);
      }
    }
    return ~dropped;
  }

  // The same for the scores that equal one, which padding never does.
  __device__ __forceinline__ u32 equal_to(int tile, float score) const {
    u32 mask = 0;
#pragma unroll 1
    for (int v = kTileVectors - 1; v >= 0; --v) {
      const uint4 vector = *slot(tile, v);
      u32 own = 0;
#pragma unroll
      for (int i = 0; i < kPerVector; ++i) own |= (Config::score_in(vector, i) == score) << i;
      mask = mask << kPerVector | (index(tile, v) < row.vectors ? own : 0);
    }
    return mask;
  }
};

}  // namespace topk
