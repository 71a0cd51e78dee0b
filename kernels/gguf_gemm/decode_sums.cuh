// How a producer warp adds up what the consumers have left in a stage.
#pragma once

#include "decode_layout.cuh"

namespace gguf::decoding {

template <class C>
class Adder {
 public:
  // With kProducersUnscale this comes first, once the consumers have finished any turn.
  __device__ __forceinline__ void fetch_scales() {
#pragma unroll
    for (int warp = 0; warp < kConsumers; ++warp)
#pragma unroll
      for (int band = 0; band < C::kBands; ++band)
        scales_[warp][band] = C::shared().x_scales[warp][lane_id() % 4][band];
  }

  __device__ __forceinline__ void add_consumers(u32 stage, float4 (&sums)[C::kFragments]) const {
#pragma unroll
    for (int f = 0; f < C::kFragments; ++f)
#pragma unroll
      for (int warp = 0; warp < kConsumers; ++warp) {
        float4 term = C::shared().slots[stage][warp].sums[f][lane_id()].get();
        if constexpr (C::kProducersUnscale) term = times(term, scales_[warp][f % C::kBands]);
        if (warp == 0)
          sums[f] = term;
        else
          accumulate(sums[f], term);
      }
  }

  // By piece, the four lanes of a weight row each have one piece's sums. All get the total.
  static __device__ __forceinline__ void add_pieces(float4 (&sums)[C::kFragments]) {
    const auto total = [](float& sum) {
      sum += __shfl_xor_sync(kFullMask, sum, 1);
      sum += __shfl_xor_sync(kFullMask, sum, 2);
    };
#pragma unroll
    for (float4& sum : sums) {
      total(sum.x), total(sum.z);
      if (C::kRows > 1) total(sum.y), total(sum.w);
    }
  }

 private:
  float2 scales_[kConsumers][C::kBands];
};

}  // namespace gguf::decoding
