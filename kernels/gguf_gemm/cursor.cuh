// A warp's position in the pipeline. A stage is full once its weights and its x have arrived. It is
// empty once every lane of the block's consumer warps has released it, and every consumer warp of
// the cluster's other block. One lane for a warp would do, but racecheck cannot follow that.
#pragma once

#include "config.cuh"

namespace gguf {

template <class C>
struct Cursor : Pipeline<C::kStages>::Cursor {
  static constexpr u32 kEmptyArrivals = (32 + C::kCluster - 1) * C::kConsumerWarps;
  u32 buffer = 0;  // of this stage's weights and rows

  // Steps past this part of a k tile.
  __device__ __forceinline__ void advance(int part = 0) {
    Pipeline<C::kStages>::Cursor::advance();
    if (C::kParts == 1)
      buffer = this->stage;
    else if (part == C::kParts - 1 && ++buffer == C::kBuffers)
      buffer = 0;
  }

  // It has no branch, with which ptxas would make each product wait for the one before.
  __device__ __forceinline__ void release(u32 own_lane_id, bool wanted = true) const {
    const u32 empty = C::shared().pipeline.empty_barrier(*this);
    mbarrier_arrive_if(wanted, empty);
    if constexpr (C::kCluster > 1)  // whose copies only wgmma reads, for all lanes at once
      remote_mbarrier_arrive_if(wanted & own_lane_id == 0, mapa(empty, ~blockIdx.x % 2));
  }
};

}  // namespace gguf
