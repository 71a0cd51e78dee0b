// The types that queries, caches and masks may have. A pair is a word, with its low half first.
#pragma once

#include <mkbench/bf16.cuh>
#include <mkbench/block.cuh>
#include <mkbench/f16.cuh>
#include <mkbench/stamps.cuh>

namespace qsa {

using namespace mkbench;

__device__ __forceinline__ float minus_infinity() { return __uint_as_float(0xff800000); }

struct bf16 {
  using Bits = u16;
  static __device__ __forceinline__ float widen(Bits bits) {
    return __uint_as_float(u32(bits) << 16);
  }
  static __device__ __forceinline__ Bits round(float value) { return pack(value, 0); }
  static __device__ __forceinline__ u32 pack(float low, float high) {
    return pack_bf16x2(low, high);
  }
  static __device__ __forceinline__ void mma(float4& sum, uint4 a, u32 b0, u32 b1) {
    mma_16x8x16(sum, a.x, a.y, a.z, a.w, b0, b1);
  }
};

struct fp16 {
  using Bits = u16;
  static __device__ __forceinline__ float widen(Bits bits) { return f16_to_float(bits); }
  static __device__ __forceinline__ Bits round(float value) { return pack(value, 0); }
  static __device__ __forceinline__ u32 pack(float low, float high) {
    return pack_f16x2(low, high);
  }
  static __device__ __forceinline__ void mma(float4& sum, uint4 a, u32 b0, u32 b1) {
    f16::mma_16x8x16(sum, a, b0, b1);
  }
};

struct fp32 {
  using Bits = u32;
  static __device__ __forceinline__ float widen(Bits bits) { return __uint_as_float(bits); }
  static __device__ __forceinline__ Bits round(float value) { return __float_as_uint(value); }
};

}  // namespace qsa
