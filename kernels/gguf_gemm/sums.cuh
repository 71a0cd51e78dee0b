// A multiplier's sums: its 16 rows of weights by kRows rows of x.
#pragma once

#include "layout.cuh"

namespace gguf {

template <int kRows>
struct Sums {
  static constexpr int kFragments = kRows / 8;
  static constexpr bool kWgmma = kRows >= WGMMA_ROWS;
  static constexpr int kPending = kWgmma ? PENDING : 0;  // slabs still at work when add() returns

  // Lane 4g + t has weight rows 2g (x, y) and 2g + 1 (z, w), and rows 2t and 2t + 1 of each 8 of x.
  float4 fragments[kFragments] = {};

  __device__ __forceinline__ void add(uint4 (&steps)[kSlabSteps], u32 slab) {
    if constexpr (kWgmma) {
      const wgmma::Descriptor x = wgmma::Descriptor::of_swizzled(slab);
#pragma unroll
      for (uint4& step : steps) wgmma::pin(step);
      pin();
      wgmma::begin_group();
#pragma unroll
      for (int i = 0; i < kSlabSteps; ++i)
        wgmma::add_product<kFragments, wgmma::kF16, WIDEST>(fragments, steps[i], x + 32 * i);
      wgmma::end_group();
      wgmma::wait<kPending>();
      pin();
    } else {
      add_by_warp(steps, slab);
    }
  }

  __device__ __forceinline__ void finish() {
    if constexpr (kPending > 0) wgmma::wait<0>(), pin();
  }

 private:
  // One load serves two products. Where fragments are many, those are two fragments': with two
  // that depend on each other, the compiler loads far ahead, and spills.
  __device__ __forceinline__ void add_by_warp(const uint4 (&steps)[kSlabSteps], u32 slab) {
    constexpr int kNextStep = kFragments == 1, kNextFragment = !kNextStep;
    const u32 row = lane() % 8 + kNextFragment * (lane() / 16 * 8);
    const u32 piece = lane() / 8 % (2 + 2 * kNextStep);
#pragma unroll
    for (int i = 0; i < kSlabSteps; i += 1 + kNextStep) {
      const u32 own = slab + row * kSlabRowBytes + 16 * (2 * i + piece ^ lane() % 8);
#pragma unroll
      for (int f = 0; f < kFragments; f += 1 + kNextFragment) {
        const uint4 x = load_matrices(own + 8 * f * kSlabRowBytes);
        f16::mma_16x8x16(fragments[f], steps[i], x.x, x.y);
        f16::mma_16x8x16(fragments[f + kNextFragment], steps[i + kNextStep], x.z, x.w);
      }
    }
  }

  __device__ __forceinline__ void pin() {
#pragma unroll
    for (float4& fragment : fragments) wgmma::pin(fragment);
  }
};

}  // namespace gguf
