// A warp's fp32 sums of 16 rows by 8 * kFragments columns, for products whose A operand is in
// registers and whose B operand is in shared memory. Each call multiplies kSteps of 16 along k.
#pragma once

#include "block.cuh"
#include "f16.cuh"
#include "matrices.cuh"

namespace mkbench {

template <int kFragments, wgmma::Operands kType>
struct Accumulator {
  float4 fragments[kFragments] = {};

  // A warp group calls this. B's steps are `step_bytes` apart, and one instruction takes at most
  // kWidest fragments. With kOverlaps it returns while the product runs, and drain() must follow.
  template <int kWidest, bool kOverlaps, int kSteps>
  __device__ __forceinline__ void add_wgmma(uint4 (&a)[kSteps], wgmma::Descriptor b,
                                            u32 step_bytes) {
#pragma unroll
    for (uint4& step : a) wgmma::fence_operand(step);
    fence_fragments();
    wgmma::fence();
#pragma unroll
    for (int i = 0; i < kSteps; ++i)
      wgmma::mma_async<kFragments, kType, kWidest>(fragments, a[i], b + i * step_bytes);
    wgmma::commit_group();
    wgmma::wait<kOverlaps>();
    fence_fragments();
  }

  __device__ __forceinline__ void drain() {
    wgmma::wait<0>();
    fence_fragments();
  }

  // One ldmatrix, at this lane's address(step, fragment), serves two products: of two steps with
  // kPairsSteps, and else of two fragments. Pair the steps only where fragments are few: with two
  // products that depend on each other, the compiler loads far ahead, and spills.
  template <bool kPairsSteps, int kSteps, class Address>
  __device__ __forceinline__ void add_mma_sync(const uint4 (&a)[kSteps], Address address) {
#pragma unroll
    for (int i = 0; i < kSteps; i += 1 + kPairsSteps)
#pragma unroll
      for (int f = 0; f < kFragments; f += 2 - kPairsSteps) {
        const uint4 b = ldmatrix_x4(address(i, f));
        mma(fragments[f], a[i], b.x, b.y);
        mma(fragments[f + !kPairsSteps], a[i + kPairsSteps], b.z, b.w);
      }
  }

 private:
  static __device__ __forceinline__ void mma(float4& sum, uint4 a, u32 b0, u32 b1) {
    if constexpr (kType == wgmma::kF16)
      f16::mma_16x8x16(sum, a, b0, b1);
    else
      mma_16x8x16(sum, a.x, a.y, a.z, a.w, b0, b1);
  }

  __device__ __forceinline__ void fence_fragments() {
#pragma unroll
    for (float4& fragment : fragments) wgmma::fence_operand(fragment);
  }
};

}  // namespace mkbench
