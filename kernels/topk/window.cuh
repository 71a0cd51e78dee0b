// Bins of equal width over the part of the scores in which the cut is likely to lie.
//
// Whatever the window, a higher score never gets a later bin. So a poor window only crowds a bin.
#pragma once

#include "histogram.cuh"
#include "scores.cuh"

namespace topk {

// The keys of each warp's extremes.
struct Extremes {
  u32 least[32], greatest[32];
};

template <class Config>
struct Window {
  float top, height;    // bin 0 starts at `top`, and the last bin lies `height` below it
  float scale, offset;  // 1 / height, and top / height

  __device__ __forceinline__ Window(float low, float high) {
    constexpr float kMargin = 1.f / 8;  // at each end, since the end bins take all that lies beyond
    top = high + kMargin * (high - low);
    height = (1 + 2 * kMargin) * (high - low);
    scale = __fdividef(1, height);
    offset = top * scale;
    if (!(scale > 0 && is_finite(offset))) top = height = scale = offset = 1;
  }

  // The whole block calls this. The window spans the threads' finite scores, less the warps with
  // the highest: a few outliers, or a heavy tail, would widen every bin.
  static __device__ __forceinline__ Window around(float score, Extremes& extremes) {
    constexpr int kWarpsLeftOut = 2;
    const u32 least = warp_min(is_finite(score) ? key_of(score) : ~0u);
    const u32 greatest = warp_max(is_finite(score) ? key_of(score) : 0);
    if (lane_id() == 0) extremes.least[warp_id()] = least, extremes.greatest[warp_id()] = greatest;
    __syncthreads();
    const u32 low = warp_min(extremes.least[lane_id() % Config::kWarps]);
    const u32 own = extremes.greatest[lane_id() % Config::kWarps];
    u32 high = warp_max(own);
#pragma unroll
    for (int i = 0; i < kWarpsLeftOut; ++i) high = warp_max(own < high ? own : 0);
    return {score_of(low), score_of(high)};
  }

  // This takes two float instructions. Saturation takes a NaN to 0, and the bits of a subnormal
  // product are the rounded product of its factor and an integer.
  __device__ __forceinline__ int bin(float score) const {
    const float depth = __saturatef(fmaf(score, -scale, offset));
    return __float_as_int(__fmul_rn(depth, __int_as_float(Config::kLastBin)));
  }

  // Returns a little less than any score of a bin, but for those beyond the window's end.
  __device__ __forceinline__ float below(int bin) const {
    return top - (bin + 1) * (1.f / Config::kLastBin) * height;
  }
};

}  // namespace topk
