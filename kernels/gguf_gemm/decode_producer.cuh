// A producer warp of the decode kernel. It fills the stages, and takes the sums out of them.
#pragma once

#include "decode_sums.cuh"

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
  u32 first_stage;  // each stage has one producer, which so sees every phase of its barriers

  // Filling reads weights only, so it needs no PDL wait. Nor does the rest, which follows sums.
  __device__ __forceinline__ void run(u32 entry_clock, Pace pace) const {
#pragma unroll 1
    for (u32 turn = first_stage; turn < C::kStages; turn += C::kProducers) {
      while (sm_clock() - entry_clock < pace.first_clocks + turn * pace.stage_clocks) {
      }
      fill(turn);
    }
    Adder<C> adder;
    if (C::kProducersUnscale && first_stage < C::kStages) {
      wait_for_sums(first_stage);
      adder.fetch_scales();
    }
#pragma unroll 1
    for (u32 turn = first_stage; turn < C::kTurns; ++turn) {
      if (turn % C::kStages % C::kProducers != first_stage) continue;
      float4 sums[C::kFragments];
      wait_for_sums(turn);
      adder.add_consumers(turn % C::kStages, sums);
      if (turn + C::kStages < C::kTurns) {
        __syncwarp();
        fence_proxy_async();
        fill(turn + C::kStages);
      }
      if constexpr (C::kByPiece) adder.add_pieces(sums);
      send(unit.batch_at(turn), sums);
    }
    bar_sync<kOwnedBarrier>(C::kWarps);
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

  static __device__ __forceinline__ void wait_for_sums(u32 turn) {
    mbarrier_wait(C::shared().pipeline.empty_barrier({turn % C::kStages}), turn / C::kStages % 2);
  }

  __device__ __forceinline__ void send(u32 batch, const float4 (&sums)[C::kFragments]) const {
    const u32 owner = unit.owner_of(batch);
    if (owner == unit.slice) {
#pragma unroll
      for (int f = 0; f < C::kFragments; ++f)
        C::shared().owned[(batch - unit.first_owned) * C::kFragments + f][lane_id()] = sums[f];
    } else if constexpr (C::kSlices > 1) {
      const typename C::Exchange exchange{args.partial_sums};
#pragma unroll
      for (int f = 0; f < C::kFragments; ++f)
        exchange.publish(unit.group_of(batch, f), unit.slice - (unit.slice > owner),
                         place_in_exchange<C>(), sums[f], f % C::kGroup);
    }
  }
};

}  // namespace gguf::decoding
