// The three formats of scores, which all widen to float, and the integer keys that order them.
#pragma once

#include "config.cuh"

namespace topk {

// A format has its bits, a word of -inf, and the least distance between two different scores' keys.
struct fp32 {
  using Score = u32;
  static constexpr u32 kPadding = 0xff800000, kKeyStep = 1;
  static __device__ __forceinline__ float widen(Score bits) { return __uint_as_float(bits); }
};

struct bf16 {
  using Score = u16;
  static constexpr u32 kPadding = 0xff80ff80, kKeyStep = 1 << 16;
  static __device__ __forceinline__ float widen(Score bits) { return fp32::widen(u32(bits) << 16); }
};

struct fp16 {
  using Score = u16;
  static constexpr u32 kPadding = 0xfc00fc00, kKeyStep = 1 << 13;
  static __device__ __forceinline__ float widen(Score bits) { return f16_to_float(bits); }
};

constexpr float kLargest = 3.402823466e38f;

__device__ __forceinline__ float infinity() { return __uint_as_float(0x7f800000); }
__device__ __forceinline__ bool is_finite(float value) { return fabsf(value) <= kLargest; }

template <class Config>
__device__ __forceinline__ float score_in(const uint4& vector, int index) {
  constexpr int kPerWord = Config::kPerVector / 4;
  const u32 words[] = {vector.x, vector.y, vector.z, vector.w};
  return Config::widen(words[index / kPerWord] >> 16 * (index % kPerWord));
}

template <class Config>
__device__ __forceinline__ uint4 padding() {
  return {Config::kPadding, Config::kPadding, Config::kPadding, Config::kPadding};
}

// Keys sort as unsigned integers. Adding 0 turns -0 into 0, and any NaN into the one NaN that a
// GPU's arithmetic gives, 0x7fffffff, whose key is the largest.
__device__ __forceinline__ u32 key_of(float score) {
  const int bits = __float_as_int(__fadd_rn(score, 0.f));
  return bits ^ ((bits >> 31) | 0x80000000);
}

__device__ __forceinline__ float score_of(u32 key) {
  return __int_as_float(key ^ ((int(~key) >> 31) | 0x80000000));
}

// A NaN reaches every threshold.
__device__ __forceinline__ bool reaches(float score, float threshold) {
  return !(score < threshold);
}

struct alignas(8) Candidate {
  float score;
  int column;
};

}  // namespace topk
