// The power of two that brings fp32 activations into f16's range.
#pragma once

#include "staged.cuh"

namespace gguf {

constexpr int kTop = 14;  // the exponent of the largest value, which then cannot round to inf
constexpr int kBias = 127, kFractionBits = 23;

// Returns twice the bits of the largest magnitude of four floats, which drops the sign.
__device__ __forceinline__ u32 doubled_bits(uint4 v) {
  return max(max(2 * v.x, 2 * v.y), max(2 * v.z, 2 * v.w));
}

// The scale and its inverse are both normal floats, for zeros and infinities too.
__device__ __forceinline__ int scaling_exponent(u32 doubled_bits) {
  return min(kTop + kBias - int(doubled_bits >> kFractionBits + 1), kBias - 1);
}

__device__ __forceinline__ float two_to(int exponent) {
  return __int_as_float(exponent + kBias << kFractionBits);
}

// Four floats times a scale, as two pairs of f16.
__device__ __forceinline__ uint2 narrow(uint4 v, float scale) {
  return {pack_f16x2(__uint_as_float(v.x) * scale, __uint_as_float(v.y) * scale),
          pack_f16x2(__uint_as_float(v.z) * scale, __uint_as_float(v.w) * scale)};
}

}  // namespace gguf
