// Brings a consumer the x that it multiplies, a round at a time. The warps of a group share the
// work of fetching and quantising it, and exchange it through shared memory.
#pragma once

#include "layout.cuh"
#include "quantise.cuh"

namespace w4a8 {

// kQuantises is false for an x that is quantised already.
template <class C, bool kQuantises>
class Activations {
 public:
  // Only works out addresses, so it may run before the PDL wait. Rows beyond m repeat the last
  // row, whose sums are never stored, and k-blocks beyond the slice's end meet weights of zero.
  __device__ __forceinline__ Activations(const uint4* x, const Context<C>& context)
      : position_(context.position), shared_(context.shared) {
    const auto& [problem, unit, position, shared] = context;
#pragma unroll
    for (int t = 0; t < kOwnTiles; ++t) {
      const u32 tile = min(own_tile(t), kTiles - 1);
      const int row = min(tile % C::kBands * 8 + position.lane_id / 4, problem.m - 1);
      int block = tile / C::kBands * C::kWarpsK + position.warp_k;
      if (!C::kEvenSlices) block = min(block, unit.blocks - 1);
      const u32 run = (row * problem.k_blocks + unit.first_block + block) * kRunsPerBlock;
      from_[t] = materialise(x + (run + position.lane_id % 4 * 2));
      blocks_beyond_[t] = unit.blocks - 1 - block;
    }
  }

  __device__ __forceinline__ void fetch(int round) {
    const int on = round * C::kRoundSteps * C::kWarpsK;
#pragma unroll
    for (int t = 0; t < kOwnTiles; ++t) {
      const int blocks = C::kEvenSlices || round == 0 ? on : min(on, blocks_beyond_[t]);
      fetched_[t] = load_x_tile(from_[t] + blocks * kRunsPerBlock);
    }
  }

  // After this the next round may be fetched. sync_group() must follow.
  __device__ __forceinline__ void stage(int round) {
#pragma unroll
    for (int t = 0; t < kOwnTiles; ++t)
      ready_[t] = kQuantises ? quantise(fetched_[t]) : fetched_[t];
    if constexpr (C::kWarpsN > 1) {
      staged_ = shared_.x[round % 2][position_.warp_k];
#pragma unroll
      for (int t = 0; t < kOwnTiles; ++t)
        if (kTiles % C::kWarpsN == 0 || own_tile(t) < kTiles)
#pragma unroll
          for (int word = 0; word < 4; ++word)
            staged_[own_tile(t)][word][position_.lane_id] = ready_[t].runs[word];
    }
  }

  template <int kGroup = 0>
  __device__ __forceinline__ void sync_group() const {
    if constexpr (C::kWarpsN > 1 && kGroup < C::kWarpsK) {
      if (C::kWarpsK == 1 || position_.warp_k == kGroup)
        bar_sync<kFirstGroupBarrier + kGroup>(C::kWarpsN);
      sync_group<kGroup + 1>();
    }
  }

  __device__ __forceinline__ uint4 run(int step, int band, int word) const {
    const int tile = step * C::kBands + band;
    return C::kWarpsN > 1 ? staged_[tile][word][position_.lane_id] : ready_[tile].runs[word];
  }

 private:
  static constexpr int kTiles = C::kRoundSteps * C::kBands;  // of x, for a warp group in a round
  static constexpr int kOwnTiles = ceil_div(kTiles, C::kWarpsN);

  __device__ __forceinline__ int own_tile(int t) const { return t * C::kWarpsN + position_.warp_n; }

  const Position<C>& position_;
  Shared<C>& shared_;
  const uint4* from_[kOwnTiles];
  int blocks_beyond_[kOwnTiles];
  XTile fetched_[kOwnTiles], ready_[kOwnTiles];
  SharedXTile* staged_;
};

}  // namespace w4a8
