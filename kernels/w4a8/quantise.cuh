// Quantises x to e4m3 with one power-of-two scale s for each row and k-block, and carries the
// result as bf16 with s multiplied back in, which is exact. (Hopper emulates the fp8 mma.sync.)
#pragma once

#include <mkbench/bf16.cuh>
#include <mkbench/block.cuh>

namespace w4a8 {

using namespace mkbench;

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

// A lane's share of eight rows by one k-block, as the tensor core wants it: lane 4g + t has row g,
// and of each half of the k-block the values 16t to 16t + 15.
struct XTile {
  uint4 runs[4];
};

constexpr int kRunsPerBlock = 16;

// Where a lane's run lies, counted from its first.
__device__ __forceinline__ constexpr int run_offset(int run) { return run / 2 * 8 + run % 2; }

// Runs 0 and 2 touch every sector, so L2 is asked for whole lines, and 1 and 3 find them in L1.
// Asking for half lines takes twice as long.
__device__ __forceinline__ XTile load_x_tile(const uint4* first_run) {
  XTile x;
#pragma unroll
  for (int order = 0; order < 4; ++order) {
    const int run = order % 2 * 2 + order / 2;
    x.runs[run] = load_in_order(first_run + run_offset(run));
  }
  return x;
}

// s, in both halves.
__device__ __forceinline__ u32 block_scale(const XTile& x) {
  const u32 own = max_magnitude2(max_magnitude2(largest_in(x.runs[0]), largest_in(x.runs[1])),
                                 max_magnitude2(largest_in(x.runs[2]), largest_in(x.runs[3])));
  u32 amax = own;
#pragma unroll
  for (int other = 1; other < 4; ++other)
    amax = max_magnitude2(amax, __shfl_xor_sync(kFullMask, own, other));
  return scale_for(max_magnitude2(repeat_half(amax, false), repeat_half(amax, true)));
}

// e4m3(pair / s) * factor. Adding 24 times a value's own power of two pushes all but three of its
// fraction bits out of a bf16, rounding to nearest even, and taking it away again is exact.
__device__ __forceinline__ u32 round_pair(u32 pair, u32 scale, u32 factor) {
  constexpr u32 kPlus24 = both_halves(0x41c0), kMinus24 = both_halves(0xc1c0);
  constexpr u32 kSmallestNormal = both_halves(0x3c80);  // 2^-6; below it e4m3's steps are fixed
  const u32 value = mul2(pair, reciprocal_of(scale));
  const u32 power = max2(value & both_halves(0x7f80), kSmallestNormal);
  return mul2(fma2(power, kMinus24, fma2(power, kPlus24, value)), factor);
}

// Whole warps call this.
__device__ __forceinline__ XTile quantise(XTile x) {
  const u32 scale = block_scale(x);
  const auto round = [scale](u32 pair) { return round_pair(pair, scale, scale); };
#pragma unroll
  for (uint4& run : x.runs) run = {round(run.x), round(run.y), round(run.z), round(run.w)};
  return x;
}

}  // namespace w4a8
