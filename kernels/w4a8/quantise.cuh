// Quantises x to e4m3 with one power-of-two scale s for each row and k-block, and carries the
// result as bf16 with s multiplied back in, which is exact. (Hopper emulates the fp8 mma.sync.)
//
// Eight neighbouring lanes share one row of one k-block. A lane's piece is two runs of 8 values,
// 64 apart, so that each of its two loads is part of a whole 128-byte line.
#pragma once

#include "layout.cuh"
#include "scale.cuh"

namespace w4a8 {

constexpr int kPiecesPerBlock = kBands * 8 * 8;

struct Piece {
  uint4 runs[2];
};

struct PiecePlace {
  int part, row, block;

  __device__ __forceinline__ explicit PiecePlace(u32 piece)
      : part(piece % 8), row(piece % kPiecesPerBlock / 8), block(piece / kPiecesPerBlock) {}
};

constexpr int kRunsPerBlock = kBlockK / 8;
constexpr int kNoRow = -1;

// Where a piece starts in x, counted in runs.
__device__ __forceinline__ int piece_offset(const Problem& problem, PiecePlace at) {
  if (at.row >= problem.m) return kNoRow;
  return (at.row * problem.k_blocks + at.block) * kRunsPerBlock + at.part;
}

// The loads skip L1, where lines from before the previous launch's writes could linger.
__device__ __forceinline__ Piece load_piece(const uint4* from) {
  return {{__ldcg(from), __ldcg(from + 8)}};
}

// s, in both halves.
__device__ __forceinline__ u32 block_scale(const Piece& piece) {
  u32 amax = max_magnitude2(largest_in(piece.runs[0]), largest_in(piece.runs[1]));
#pragma unroll
  for (int distance = 4; distance > 0; distance /= 2)
    amax = max_magnitude2(amax, __shfl_xor_sync(kAllLanes, amax, distance));
  return scale_for(max_magnitude2(repeat_half(amax, false), repeat_half(amax, true)));
}

// e4m3(pair / s) * s. Adding 24 times a value's own power of two pushes all but three of its
// fraction bits out of a bf16, rounding to nearest even, and taking it away again is exact.
__device__ __forceinline__ u32 round_pair(u32 pair, u32 scale) {
  constexpr u32 kPlus24 = both_halves(0x41c0), kMinus24 = both_halves(0xc1c0);
  constexpr u32 kSmallestNormal = both_halves(0x3c80);  // 2^-6; below it e4m3's steps are fixed
  const u32 value = mul2(pair, reciprocal_of(scale));
  const u32 power = max2(value & both_halves(0x7f80), kSmallestNormal);
  return mul2(fma2(power, kMinus24, fma2(power, kPlus24, value)), scale);
}

// Whole warps call this. `to` is [k-blocks][kBands], in shared or in global memory.
__device__ __forceinline__ void quantise_piece(const Piece& piece, PiecePlace at, XBand* to) {
  const u32 scale = block_scale(piece);
  XBand& band = to[at.block * kBands + at.row / 8];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const uint4 run = piece.runs[half];
    band.words[at.part % 4][at.row % 8 * 4 + at.part / 4 + 2 * half] = {
        round_pair(run.x, scale), round_pair(run.y, scale), round_pair(run.z, scale),
        round_pair(run.w, scale)};
  }
}

}  // namespace w4a8
