// The block-scaled FP4 product of sm_120 and sm_121, and an emulation of it for any other GPU.
//
// sum[16 x 8] += a[16 x 64] * b[64 x 8], on e2m1 codes with an unsigned e4m3 scale for each 16
// along k. A word has 8 codes along k, the first one lowest. Lane 4g + t holds:
//
//   a.x, a.y   rows g and g + 8, from k = 8t on      a.z, a.w   the same, from k = 32 + 8t on
//   b.x        column g, from k = 8t on              b.y        the same, from k = 32 + 8t on
//   a_scales   the four of row g if t is 0, and of row g + 8 if t is 1
//   b_scales   the four of column g if t is 0
//   sum        as in mma_16x8x16
#pragma once

#include "block.cuh"

namespace mkbench::fp4 {

__device__ __forceinline__ void mma_16x8x64(float4& sum, uint4 a, uint2 b, u32 a_scales,
                                            u32 b_scales) {
  asm volatile(
      "mma.sync.aligned.m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X"
      ".f32.e2m1.e2m1.f32.ue4m3 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}, "
      "%10, {0, 0}, %11, {0, 0};"
      : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y), "r"(a_scales), "r"(b_scales));
}

// Four times the dot product of two words of codes.
__device__ __forceinline__ int quadrupled_dot(u32 a, u32 b) {
  const auto doubled = [](u32 code) {
    const int size = 0xc8643210 >> 4 * (code & 7) & 15;
    return code & 8 ? -size : size;
  };
  int sum = 0;
#pragma unroll 1
  for (int at = 0; at < 32; at += 4) sum += doubled(a >> at) * doubled(b >> at);
  return sum;
}

// The instruction defines no scale that has a sign, so here that gives NaN.
__device__ __forceinline__ float scale_in(u32 scales, int group) {
  const u32 byte = scales >> 8 * group & 0xff;
  return e4m3x2_to_float2(min(byte, 0x7fu)).x;
}

// It takes each operand from the lane that the table above names, and from no other.
__device__ __forceinline__ void emulated_mma_16x8x64(float4& sum, uint4 a, uint2 b, u32 a_scales,
                                                     u32 b_scales) {
  const auto from = [](u32 value, u32 lane) { return __shfl_sync(kFullMask, value, lane); };
  const u32 row = lane_id() / 4 * 4, column = lane_id() % 4 * 8;  // the first lanes of their quads
#pragma unroll 1
  for (int word = 0; word < 8; ++word) {
    const int t = word % 4, group = word / 2;
    const auto term = [&](u32 codes, u32 lower, u32 second) {
      const u32 quad = column + 4 * second;
      const int dot = quadrupled_dot(from(codes, row + t), from(word < 4 ? b.x : b.y, quad + t));
      return 0.25f * dot * scale_in(from(a_scales, row + lower), group) *
             scale_in(from(b_scales, quad), group);
    };
    const u32 upper = word < 4 ? a.x : a.z, lower = word < 4 ? a.y : a.w;
    sum.x += term(upper, 0, 0), sum.y += term(upper, 0, 1);
    sum.z += term(lower, 1, 0), sum.w += term(lower, 1, 1);
  }
}

}  // namespace mkbench::fp4
