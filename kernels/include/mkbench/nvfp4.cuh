// Expands NVFP4 weights to bf16 tensor-core operands, for GPUs without FP4 instructions.
// mkbench/formats/records.py writes the layout that is read here.
//
// A record is a strip of 16 output columns by one k-block of 128:
//
//   uint4 codes[2][32]   [h][lane 4g + t]: column 2g + h, k = 32t to 32t + 31, 8 codes a word
//   u32   scales[32]     [lane]: the four scales of those 64 codes
//
// A code's sign at bit 15 of a bf16 and its other three bits at 8, 7, 6 read as the code's value
// times 2^-126, the subnormal 0.5 included. Scales are stored times 2^119, the most that fits, so
// one exact multiply gives weight * 2^-7.
#pragma once

#include "bf16.cuh"

namespace mkbench::nvfp4 {

constexpr int kStripColumns = 16;
constexpr int kRecordBytes = 1152;
constexpr float kExpandedToWeight = 128.f;

struct Record {
  uint4 codes[2][32];
  u32 scales[32];
};
static_assert(sizeof(Record) == kRecordBytes);

// One lane's share of a record: [h][word][pair], where pair p holds k = 32t + 8 word + 2p, + 1.
struct Expanded {
  u32 pairs[2][4][4];
};

__device__ __forceinline__ u32 rotate_right(u32 word, int bits) {
  return __funnelshift_r(word, word, bits);
}

// No four shifts of the bit pattern cover a word, but three and a half do: the last pair finds
// three of its bits in place, and its mantissa bit eight places up. Nine integer instructions.
__device__ __forceinline__ void expand_word(u32 word, u32 scale, u32 (&pairs)[4]) {
  constexpr u32 kCode = both_halves(0x81c0), kMantissa = both_halves(0x0040);
  pairs[0] = mul2((word << 6) & kCode, scale);
  pairs[1] = mul2((word << 2) & kCode, scale);
  pairs[2] = mul2(rotate_right(word, 4) & kCode, scale);
  pairs[3] = mul2((word & (kCode ^ kMantissa)) | ((word >> 8) & kMantissa), scale);
}

// A stored scale is bits 4 to 11 of its bf16. The bits above are the same for every scale.
__device__ __forceinline__ u32 expand_scales(u32 stored) {
  return (stored & both_halves(0x0ff0)) | both_halves(0x7000);
}

__device__ __forceinline__ Expanded expand(const Record& record, int lane) {
  Expanded expanded;
  const u32 stored = record.scales[lane];
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    const uint4 codes = record.codes[h][lane];
    const u32 scales = expand_scales(rotate_right(stored, 8 * h));
    expand_word(codes.x, repeat_half(scales, false), expanded.pairs[h][0]);
    expand_word(codes.y, repeat_half(scales, false), expanded.pairs[h][1]);
    expand_word(codes.z, repeat_half(scales, true), expanded.pairs[h][2]);
    expand_word(codes.w, repeat_half(scales, true), expanded.pairs[h][3]);
  }
  return expanded;
}

}  // namespace mkbench::nvfp4
