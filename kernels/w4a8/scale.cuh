// The power-of-two scale s that brings some bf16 values into e4m3's range.
#pragma once

#include <mkbench/bf16.cuh>
#include <mkbench/block.cuh>

namespace w4a8 {

using namespace mkbench;
using namespace mkbench::intrinsics;

__device__ __forceinline__ u32 largest_in(uint4 run) {
  return max_magnitude2(max_magnitude2(run.x, run.y), max_magnitude2(run.z, run.w));
}

// The smallest s with amax / s <= 448, at least 2^-126. Each is a bf16, in both halves.
__device__ __forceinline__ u32 scale_for(u32 amax) {
  // 448 is 1.75 * 2^8: a mantissa above 0x60 must carry into the exponent.
  constexpr u32 kCarry = both_halves(0x7f - 0x60), kOctave = both_halves(0x0080);
  const u32 power = ((amax & both_halves(0x7fff)) + kCarry) & both_halves(0x7f80);
  return max(power, 9 * kOctave) - 8 * kOctave;
}

// Negating the exponent gives 1 / s.
__device__ __forceinline__ u32 reciprocal_of(u32 scale) { return both_halves(0x7f00) - scale; }

}  // namespace w4a8
