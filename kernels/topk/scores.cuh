// The three types of scores, all widened to float, and their order.
#pragma once

#include "block.cuh"

namespace topk {

enum Format { fp32, bf16, fp16 };
constexpr Format kFormat = FORMAT;

#if SCORE_BYTES == 4
using Score = u32;
#else
using Score = u16;
#endif
constexpr int kPerVector = sizeof(uint4) / sizeof(Score);

// Two different scores have keys that are at least this far apart.
constexpr u32 kKeyStep = kFormat == fp32 ? 1 : kFormat == bf16 ? 1 << 16 : 1 << 13;
constexpr float kLargest = 3.402823466e38f;

__device__ __forceinline__ float infinity() { return __uint_as_float(0x7f800000); }
__device__ __forceinline__ bool is_finite(float value) { return fabsf(value) <= kLargest; }

__device__ __forceinline__ float widen(Score bits) {
  if (kFormat == fp16) return widen_half(bits);
  return __uint_as_float(kFormat == bf16 ? u32(bits) << 16 : bits);
}

__device__ __forceinline__ float score_in(const uint4& vector, int index) {
  constexpr int kPerWord = kPerVector / 4;
  const u32 words[] = {vector.x, vector.y, vector.z, vector.w};
  const u32 word = words[index / kPerWord];
  if (index % kPerWord == 0) return widen(word);
  return kFormat == bf16 ? __uint_as_float(word & 0xffff0000) : widen(word >> 16);
}

// A vector of -inf.
__device__ __forceinline__ uint4 padding() {
  constexpr u32 kWord = kFormat == fp32 ? 0xff800000 : kFormat == bf16 ? 0xff80ff80 : 0xfc00fc00;
  return {kWord, kWord, kWord, kWord};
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
