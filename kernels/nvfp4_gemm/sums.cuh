// A multiplier's sums: its 16 wide rows by all the narrow ones.
#pragma once

#include "layout.cuh"

namespace gemm {

constexpr int kWords = WORDS;  // of the four that a lane has of each row in a k-block

struct Sums {
  float4 fragments[kFragments] = {};

  // Adds kWords words of a k-block, from `first` on. Its narrow operand is at `staged + offset`.
  // It waits for the product, and the other warps use the time: a second group in flight needs
  // more registers, and is no quicker.
  template <class Block>
  __device__ __forceinline__ void add(const Block& wide, int first, u32 staged, u32 offset) {
    uint4 steps[2 * kWords];  // each for 16 of k
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      const uint4 upper = wide.pairs(0, first + word), lower = wide.pairs(1, first + word);
      steps[2 * word] = {upper.x, lower.x, upper.y, lower.y};
      steps[2 * word + 1] = {upper.z, lower.z, upper.w, lower.w};
    }
    offset += first * kWordBytes;
#if WGMMA
    const wgmma::Descriptor narrow = wgmma::Descriptor::of(staged, kFragmentPitch) + offset;
#pragma unroll
    for (uint4& step : steps) wgmma::pin(step);
    pin();
    wgmma::begin_group();
#pragma unroll
    for (int i = 0; i < 2 * kWords; ++i)
      wgmma::add_product<kFragments>(fragments, steps[i], narrow + 2 * i * kMatrixBytes);
    wgmma::end_group();
    wgmma::wait<0>();
    pin();
#else
    // One load serves two products. Where fragments are many, those are two fragments': with two
    // that depend on each other, the compiler loads far ahead, and spills.
    constexpr int kNextStep = kFragments <= 2, kNextFragment = !kNextStep;
    const u32 own = 16 * (kNextStep ? lane() : lane() % 16 + lane() / 16 * (kFragmentPitch / 16));
#pragma unroll
    for (int i = 0; i < 2 * kWords; i += 1 + kNextStep) {
      const uint4 a = steps[i], b = steps[i + kNextStep];
#pragma unroll
      for (int f = 0; f < kFragments; f += 1 + kNextFragment) {
        const uint4 narrow =
            load_matrices(staged + own + offset + 2 * i * kMatrixBytes + f * kFragmentPitch);
        mma_16x8x16(fragments[f], a.x, a.y, a.z, a.w, narrow.x, narrow.y);
        mma_16x8x16(fragments[f + kNextFragment], b.x, b.y, b.z, b.w, narrow.z, narrow.w);
      }
    }
#endif
  }

 private:
  __device__ __forceinline__ void pin() {
#pragma unroll
    for (float4& fragment : fragments) wgmma::pin(fragment);
  }
};

}  // namespace gemm
