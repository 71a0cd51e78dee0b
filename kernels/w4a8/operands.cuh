// Brings the operands to the consumers. The producer fills the pipeline with copies of a unit's
// weights, and every consumer takes one chunk from each stage: its strips, for step after step.
#pragma once

#include <mkbench/stage_copy.cuh>

#include "layout.cuh"

namespace w4a8 {

// Asking for all stages at once would gain no bandwidth, but queue in front of all that earlier
// launches are waiting for: their x, their stores, and the flush at their end.
//
// A late trigger leaves no time to spare, so a stage is asked for as soon as an older one lands.
// After an early one the pipeline is filled by the clock, and not at once: the launch whose place
// this block took has yet to flush. A stage is then refilled as soon as it is empty.
template <class C>
struct Throttle {
  Pace pace;
  u32 start = C::kEarlyTrigger ? sm_clock() : 0;
  typename Shared<C>::Cursor oldest = {};

  __device__ __forceinline__ void wait(int asked, const Shared<C>& shared) {
    if (C::kEarlyTrigger) {
      const u32 due = asked < C::kStages ? pace.first_clocks + asked * pace.stage_clocks : 0;
      while (sm_clock() - start < due) {
      }
    } else if (asked >= pace.stages_in_flight) {
      shared.wait_full(oldest);
      oldest.advance();
    }
  }
};

// The lanes that take part in a StageCopy call this. It reads weights only, so it needs no PDL
// wait.
template <class C>
__device__ __forceinline__ void produce_weights(const Context<C>& context) {
  const auto& [problem, unit, position, shared] = context;
  const u64 read_once = evict_first_policy();
  const nvfp4::Chunk* from =
      problem.weights + u32(unit.first_strip * problem.k_blocks + unit.first_block);
  Throttle<C> throttle{problem.pace};
  typename Shared<C>::Cursor next;
  int asked = 0;
#pragma unroll 1
  for (int block = 0; block < C::kSteps * C::kWarpsK; block += C::kWarpsK) {
    const int blocks = C::kEvenSlices ? C::kWarpsK : min(C::kWarpsK, unit.blocks - block);
#pragma unroll 1
    for (int strip = 0; strip < C::kTileStrips; strip += C::kWarpsN, ++asked, next.advance()) {
      const int strips = blocks > 0 ? max(0, min(C::kWarpsN, unit.strips - strip)) : 0;
      const u32 full = shared.full_barrier(next);
      throttle.wait(asked, shared);
      if (C::kWraps && asked >= C::kStages) {
        shared.wait_empty(next);
        fence_proxy_async();
        if (C::kTriggerStage > 0 && asked == C::kTriggerStage) pdl_launch_dependents();
      }
      const StageCopy copy(full, strips * blocks * nvfp4::kChunkBytes);
#pragma unroll
      for (int warp_n = 0; warp_n < C::kWarpsN; ++warp_n)
        if (warp_n < strips)
          copy.add(shared_address(shared.slots[next.stage][warp_n]),
                   from + u32((strip + warp_n) * problem.k_blocks + block),
                   blocks * nvfp4::kChunkBytes, read_once);
      copy.end();
    }
  }
  if (C::kProducerWarp) StageCopy::drain();
}

// A consumer's end of the pipeline.
template <class C>
struct WeightReader {
  const Unit<C>& unit;
  const Position<C>& position;
  Shared<C>& shared;
  typename Shared<C>::Cursor taken = {}, released = {};

  // Waits for the next chunk, which is this one of its round. Past the slice's end its
  // weights are zero. Past the tile's edge they are anything, and their sums are never stored.
  template <class Packed>
  __device__ __forceinline__ Packed take(int round, int of_round) {
    const int step = round * C::kRoundSteps + of_round / C::kWarpStrips;
    shared.wait_full(taken);
    const nvfp4::Chunk& chunk = shared.slots[taken.stage][position.warp_n][position.warp_k].chunk;
    advance(taken, of_round);
    return {chunk, position.lane_id,
            C::kEvenSlices || step * C::kWarpsK + position.warp_k < unit.blocks};
  }

  // Empties the oldest stages that were taken. Their chunks must have been multiplied: an arrival
  // can overtake loads from shared memory that are queued behind loads of x.
  __device__ __forceinline__ void release(int first_of_round, int stages) {
    if (!C::kWraps) return;
    __syncwarp();
#pragma unroll
    for (int each = 0; each < stages; advance(released, first_of_round + each++))
      if (position.lane_id == 0) mbarrier_arrive(shared.empty_barrier(released));
  }

  // Where whole rounds fill the pipeline, it wraps only between two of them.
  static __device__ __forceinline__ void advance(typename Shared<C>::Cursor& cursor, int of_round) {
    if (C::kStages % C::kRoundChunks == 0 && of_round + 1 < C::kRoundChunks)
      ++cursor.stage;
    else
      cursor.advance();
  }
};

// A consumer's x, a round at a time. The warps of a group share the work of fetching and quantising
// it, and exchange it through shared memory. Without kQuantises, x is quantised already.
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
