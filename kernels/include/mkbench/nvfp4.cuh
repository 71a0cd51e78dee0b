// Expands NVFP4 weights to bf16 tensor-core operands, for GPUs without FP4 instructions.
// mkbench/formats/chunks.py writes the layout that is read here.
//
// A chunk is a strip of 16 output columns by one k-block of 128:
//
//   uint4 codes[2][32]   [h][lane 4g + t]: column 2g + h, k = 16t to 16t + 15 and the same 64 on,
//                        8 codes a word
//   u32   scales[32]     [lane]: the four scales of those 64 codes
//
// A code's sign at bit 15 of a bf16 and its other three bits at 8, 7, 6 read as the code's value
// times 2^-126, the subnormal 0.5 included. Scales are stored times 2^119, the most that fits, so
// one exact multiply gives weight * 2^-7.
#pragma once

#include "bf16.cuh"

namespace mkbench::nvfp4 {

constexpr int kStripColumns = 16;
constexpr int kChunkBytes = 1152;
constexpr float kExpandedToWeight = 128.f;
constexpr u32 kCode = both_halves(0x81c0);

struct Chunk {
  uint4 codes[2][32];
  u32 scales[32];
};
static_assert(sizeof(Chunk) == kChunkBytes);

__device__ __forceinline__ u32 rotate_right(u32 word, int bits) {
  return __funnelshift_r(word, word, bits);
}

// Eight codes of one column, times 2^-126, with two neighbours along k in each pair.
// No four shifts of the bit pattern cover a word, but three and a half do: the last pair finds
// three of its bits in place, and its mantissa bit eight places up. Nine integer instructions.
__device__ __forceinline__ uint4 codes_in(u32 word) {
  constexpr u32 kMantissa = both_halves(0x0040);
  return {(word << 6) & kCode, (word << 2) & kCode, rotate_right(word, 4) & kCode,
          (word & (kCode ^ kMantissa)) | ((word >> 8) & kMantissa)};
}

// The same eight as weights.
__device__ __forceinline__ uint4 expand_word(u32 word, u32 scale) {
  const uint4 codes = codes_in(word);
  return {mul2(codes.x, scale), mul2(codes.y, scale), mul2(codes.z, scale), mul2(codes.w, scale)};
}

// The same from a word as NVFP4 stores it. Pair p has codes p and p + 4. A multiply sets each code
// down twice, so that one copy has its sign in place and the other its remaining bits.
__device__ __forceinline__ uint4 expand_stored_word(u32 word, u32 scale) {
  const auto pair = [scale](u32 bytes, int nibble) {
    const u32 twice = (bytes & both_halves(0xf << 4 * nibble)) * (0x1040 >> 4 * nibble);
    return mul2(twice & kCode, scale);
  };
  return {pair(word, 0), pair(word, 1), pair(word >> 8, 0), pair(word >> 8, 1)};
}

// Two e4m3 scales, as the pair of bf16 that either expansion takes.
__device__ __forceinline__ u32 expand_scales(u16 scales) {
  const float2 wide = intrinsics::e4m3x2_to_float2(scales);
  return intrinsics::pack_bf16x2(wide.x * 0x1p119f, wide.y * 0x1p119f);
}

// One lane's share of a chunk, in 10 registers. It is expanded word by word, as it is used.
class Packed {
 public:
  Packed() = default;

  // Unless it is `wanted`, the weights are zeros, whatever the chunk holds.
  __device__ __forceinline__ Packed(const Chunk& chunk, int lane_id, bool wanted = true) {
    const u32 kept = wanted ? both_halves(0x0ff0) : 0, above = wanted ? both_halves(0x7000) : 0;
    const u32 stored = chunk.scales[lane_id];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      codes_[h] = chunk.codes[h][lane_id];
      // A stored scale is bits 4 to 11 of its bf16. The bits above are the same for every scale.
      scales_[h] = intrinsics::lop3_and_or(rotate_right(stored, 8 * h), kept, above);
    }
  }

  __device__ __forceinline__ uint4 pairs(int h, int word) const {
    const u32 words[4] = {codes_[h].x, codes_[h].y, codes_[h].z, codes_[h].w};
    return expand_word(words[word], repeat_half(scales_[h], word >= 2));
  }

 private:
  uint4 codes_[2];
  u32 scales_[2];
};

// The same, expanded beforehand into 32 registers.
class Expanded {
 public:
  Expanded() = default;

  __device__ __forceinline__ explicit Expanded(const Packed& packed) {
#pragma unroll
    for (int h = 0; h < 2; ++h)
#pragma unroll
      for (int word = 0; word < 4; ++word) pairs_[h][word] = packed.pairs(h, word);
  }

  __device__ __forceinline__ uint4 pairs(int h, int word) const { return pairs_[h][word]; }

 private:
  uint4 pairs_[2][4];
};

}  // namespace mkbench::nvfp4

#define MKBENCH_ALIASES_FOR_NVFP4
#include "aliases.cuh"
