// The running state of one head's softmax, and the gated output. Scores are in units of log2.
#pragma once

#include "formats.cuh"

namespace qsa {

// The weights so far are 2^(score - largest), and add up to `sum`. With no token yet, `largest`
// is -inf: any finite start would lose the scores that lie far below it.
struct alignas(8) Softmax {
  float largest, sum;

  static __device__ __forceinline__ Softmax empty() { return {minus_infinity(), 0}; }

  __device__ __forceinline__ float weight(float score) const {
    return ex2(score - (largest == minus_infinity() ? 0 : largest));
  }

  // Takes a new largest score, and returns the factor for what has been summed.
  __device__ __forceinline__ float raise_to(float score) {
    const float before = largest;
    largest = fmaxf(largest, score);
    const float factor = weight(before);
    sum *= factor;
    return factor;
  }

  __device__ __forceinline__ float normaliser() const { return sum == 0 ? 0 : __frcp_rn(sum); }
};

// The largest among the lanes whose ids differ only in the bits from kFirst to kLast.
template <int kFirst, int kLast>
__device__ __forceinline__ float butterfly_max(float value) {
#pragma unroll
  for (int bit = kFirst; bit <= kLast; bit *= 2)
    value = fmaxf(value, __shfl_xor_sync(kFullMask, value, bit));
  return value;
}

constexpr float kLog2E = 1.442695041f;

// Rounds two outputs, each times the sigmoid of its half of `gates` if there is a gate.
template <class Format, bool kGated>
__device__ __forceinline__ u32 gated_pair(float first, float second, u32 gates) {
  const auto sigmoid = [](u16 bits) { return __frcp_rn(1 + ex2(-kLog2E * Format::widen(bits))); };
  if (kGated) first *= sigmoid(gates), second *= sigmoid(gates >> 16);
  return Format::pack(first, second);
}

}  // namespace qsa
