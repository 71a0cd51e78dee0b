// A producer warp of the decode kernel. It fills the stages, and takes the sums out of them.
#pragma once

#include "decode_layout.cuh"

namespace gguf::decoding {

// The SM's clocks before the first stage is asked for, and between it and each other. Asked for all
// at once, they would queue in front of the running launch's x, and of the last one's stores.
struct Pace {
  u32 first_clocks, stage_clocks;
};

template <class C>
struct Producer {
  const Arguments<C>& args;
  const Unit<C>& unit;
  u32 first_stage;  // it has every second one, and so sees every phase of their barriers

  // Filling reads weights only, so it needs no PDL wait. Nor does the rest, which follows sums.
  __device__ __forceinline__ void run(u32 entry_clock, Pace pace) const {
#pragma unroll 1
    for (u32 turn = first_stage; turn < C::kStages; turn += kProducers) {
      while (sm_clock() - entry_clock < pace.first_clocks + turn * pace.stage_clocks) {
      }
      fill(turn);
    }
#pragma unroll 1
    for (u32 turn = first_stage; turn < C::kTurns; ++turn) {
      if (turn % C::kStages % kProducers != first_stage) continue;
      float4 sums[C::kFragments];
      add_consumers(turn, sums);
      if (turn + C::kStages < C::kTurns) {
        __syncwarp();
        fence_proxy_async();
        fill(turn + C::kStages);
      }
      send(unit.batch_at(turn), sums);
    }
    bar_sync<kOwnedBarrier>(kWarps);
  }

 private:
  __device__ __forceinline__ void fill(u32 turn) const {
    const int first = unit.batch_at(turn) * C::kBatchStrips;
    const u32 bytes = max(0, min(C::kBatchStrips, unit.strips - first)) * sizeof(typename C::Chunk);
    const auto* from = args.weights + (unit.first_k_tile * C::kStrips + unit.first_strip + first);
    const u32 stage = turn % C::kStages;
    const u32 full = C::shared().pipeline.full_barrier({stage});
    const u64 read_once = evict_first_policy();
    if (StageCopy::takes_part()) {
      const StageCopy copy(full, unit.k_tiles * bytes);
#pragma unroll
      for (int k_tile = 0; k_tile < kConsumers; ++k_tile)
        if (k_tile < unit.k_tiles && bytes)
          copy.add(shared_address(&C::shared().slots[stage][k_tile]), from + k_tile * C::kStrips,
                   bytes, read_once);
      copy.end();
    }
    __syncwarp();
    mbarrier_arrive(full);
  }

  __device__ __forceinline__ void add_consumers(u32 turn, float4 (&sums)[C::kFragments]) const {
    const u32 stage = turn % C::kStages;
    const auto& slots = C::shared().slots[stage];
    mbarrier_wait(C::shared().pipeline.empty_barrier({stage}), turn / C::kStages % 2);
#pragma unroll
    for (int f = 0; f < C::kFragments; ++f) {
      sums[f] = slots[0].sums[f][lane_id()];
#pragma unroll
      for (int warp = 1; warp < kConsumers; ++warp)
        accumulate(sums[f], slots[warp].sums[f][lane_id()]);
    }
  }

  __device__ __forceinline__ void send(u32 batch, const float4 (&sums)[C::kFragments]) const {
    const u32 owner = unit.owner_of(batch);
#pragma unroll
    for (int f = 0; f < C::kFragments; ++f) {
      if (owner == unit.slice)
        C::shared().owned[(batch - unit.first_owned) * C::kFragments + f][lane_id()] = sums[f];
      else if constexpr (C::kSlices > 1)
        GlobalSplitK<C::kSlices - 1>{args.partial_sums}.publish(
            unit.group_of(batch) + f, unit.slice - (unit.slice > owner), lane_id(), sums[f]);
    }
  }
};

}  // namespace gguf::decoding
