// The product for bands of eight rows of x, by weights that have their scales multiplied in.
#pragma once

#include "operands.cuh"

namespace w4a8 {

// Eight mma.sync for each chunk and band. Accumulator would load x from shared memory for each
// chunk; here chunks share it in registers.
template <class C, class X>
class BandProduct {
 public:
  // The two forms of a lane's share of a chunk.
  using Packed = nvfp4::Packed;
  using Expanded = nvfp4::Expanded;

  __device__ __forceinline__ explicit BandProduct(const X& x) : x_(x) {}

  // Multiplies so many of the round's chunks, side by side. Form is Packed or Expanded.
  template <int kFirst, int kCount, class Form>
  __device__ __forceinline__ void add(const Form* chunks) {
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      uint4 even[kCount], odd[kCount];  // columns 2g and 2g + 1
#pragma unroll
      for (int c = 0; c < kCount; ++c)
        even[c] = chunks[c].pairs(0, word), odd[c] = chunks[c].pairs(1, word);
#pragma unroll
      for (int band = 0; band < C::kBands; ++band)
#pragma unroll
        for (int c = 0; c < kCount; ++c) {
          const uint4 run = x_.run((kFirst + c) / C::kWarpStrips, band, word);
          float4& sum = sums_[(kFirst + c) % C::kWarpStrips * C::kBands + band];
          mma_16x8x16(sum, even[c].x, odd[c].x, even[c].y, odd[c].y, run.x, run.y);
          mma_16x8x16(sum, even[c].z, odd[c].z, even[c].w, odd[c].w, run.z, run.w);
        }
    }
  }

  // The warp's fragments count [strip][band].
  __device__ __forceinline__ float4 sum(int f) const { return sums_[f]; }

 private:
  const X& x_;
  float4 sums_[C::kWarpFragments] = {};
};

}  // namespace w4a8
