// A multiplier's sums: its 16 rows of weights by kRows rows of x.
#pragma once

#include "layout.cuh"

namespace gguf {

constexpr int kOctetSteps = 2, kSlabOctets = kSlabSteps / kOctetSteps;
constexpr int kStepBytes = kSlabRowBytes / kSlabSteps;

template <int kRows>
struct Sums {
  static constexpr int kFragments = kRows / 8;
  static constexpr bool kWgmma = WGMMA && kRows > 16;  // for fewer, mma.sync is the quicker
  // Whether add() returns while its product is at work, which takes more registers.
  static constexpr bool kOverlaps = kWgmma && OVERLAP;

  // Lane 4g + t has weight rows 2g (x, y) and 2g + 1 (z, w), and rows 2t and 2t + 1 of each 8 of x.
  float4 fragments[kFragments] = {};

  // Adds an octet of the lane's even row and of its odd one. x is the address of their part.
  __device__ __forceinline__ void add(uint4 even, uint4 odd, u32 x, int octet) {
    uint4 steps[kOctetSteps] = {{even.x, odd.x, even.y, odd.y}, {even.z, odd.z, even.w, odd.w}};
    const u32 slab = octet / kSlabOctets * kSlabBytes, first = octet % kSlabOctets * kOctetSteps;
    if constexpr (kWgmma)
      add_by_group(steps, wgmma::Descriptor::of_swizzled(x) + (slab + first * kStepBytes));
    else
      add_by_warp(steps, x + slab, first);
  }

  __device__ __forceinline__ void finish() {
    if constexpr (kOverlaps) wgmma::wait<0>(), pin();
  }

 private:
  __device__ __forceinline__ void add_by_group(uint4 (&steps)[kOctetSteps], wgmma::Descriptor x) {
#pragma unroll
    for (uint4& step : steps) wgmma::pin(step);
    pin();
    wgmma::begin_group();
#pragma unroll
    for (int i = 0; i < kOctetSteps; ++i)
      wgmma::add_product<kFragments, wgmma::kF16, kFragments>(fragments, steps[i],
                                                              x + i * kStepBytes);
    wgmma::end_group();
    wgmma::wait<kOverlaps>();
    pin();
  }

  // One load serves two products. Where there are several fragments, those are two fragments': with
  // two that depend on each other, the compiler loads far ahead, and spills.
  __device__ __forceinline__ void add_by_warp(const uint4 (&steps)[kOctetSteps], u32 slab,
                                              int first) {
    constexpr int kNextStep = kFragments == 1, kNextFragment = !kNextStep;
    const u32 row = lane() % 8 + kNextFragment * (lane() / 16 * 8);
    const u32 piece = lane() / 8 % (2 + 2 * kNextStep);
#pragma unroll
    for (int i = 0; i < kOctetSteps; i += 1 + kNextStep) {
      const u32 own = slab + row * kSlabRowBytes + 16 * (2 * (first + i) + piece ^ lane() % 8);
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
