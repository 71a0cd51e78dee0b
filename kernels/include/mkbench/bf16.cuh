// Arithmetic on pairs of bf16 held in a u32, low half first, and the bf16 tensor-core product.
#pragma once

#include "ptx.cuh"

namespace mkbench {

__host__ __device__ constexpr u32 both_halves(u32 half) { return half * 0x00010001u; }

__device__ __forceinline__ float2 widen_pair(u32 pair) {
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
}

__device__ __forceinline__ u32 mul2(u32 a, u32 b) {
  u32 result;
#ifdef MKBENCH_BEFORE_SM90  // adding -0 changes no product
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(both_halves(0x8000)));
#else
  asm("mul.rn.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
#endif
  return result;
}

__device__ __forceinline__ u32 fma2(u32 a, u32 b, u32 c) {
  u32 result;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

__device__ __forceinline__ u32 max2(u32 a, u32 b) {
  u32 result;
  asm("max.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

// The larger magnitude in each half. The signs of the result mean nothing.
__device__ __forceinline__ u32 max_magnitude2(u32 a, u32 b) {
#if defined(MKBENCH_BEFORE_SM90) && MKBENCH_BEFORE_SM90 < 860
  return max2(a & both_halves(0x7fff), b & both_halves(0x7fff));
#else
  u32 result;
  asm("max.xorsign.abs.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
#endif
}

// One half in both halves. Written as moves, it becomes an operand selector and costs nothing.
__device__ __forceinline__ u32 repeat_half(u32 pair, bool high) {
  u32 lows, highs;
  asm("{\n.reg .b16 low, high;\nmov.b32 {low, high}, %2;\n"
      "mov.b32 %0, {low, low};\nmov.b32 %1, {high, high};\n}"
      : "=r"(lows), "=r"(highs)
      : "r"(pair));
  return high ? highs : lows;
}

// sum[16 x 8] += a[16 x 16] * b[16 x 8]. Lane 4g + t holds rows g (a0, a2, sum.x, sum.y) and
// g + 8 (a1, a3, sum.z, sum.w), column g of b, and columns 2t and 2t + 1 of the sum.
// It is volatile, or a run of them would all be put off to its end, with their operands held.
__device__ __forceinline__ void mma_16x8x16(float4& sum, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0,
                                            u32 b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

}  // namespace mkbench
