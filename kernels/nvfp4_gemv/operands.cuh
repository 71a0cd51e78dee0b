// c[l][m] = A[l][m][k] . b[l][k], on the operands as they come.
#pragma once

#include <mkbench/ptx.cuh>
#include <mkbench/stamps.cuh>

namespace gemv {

using namespace mkbench;

constexpr int kPieceK = 32;  // a piece is 16 bytes of codes, and has two scales
constexpr int kBandRows = 128, kAtomK = 64;

// The scales of a band of rows, for two pieces. The word for row i is `i % 128 / 32` of [i % 32].
using Atom = uint4[32];

struct Operands {
  const uint4* a;        // [l][m][pieces]
  const Atom* a_scales;  // [l][bands][pieces / 2]
  const uint4* b;        // [l][pieces]
  const Atom* b_scales;  // [l][pieces / 2], of which only row 0 counts
  u16* c;                // [l][m] fp16
  int m, pieces;

  // The batch is the grid's y.
  __device__ __forceinline__ const uint4* a_row(int row) const {
    return a + (size_t(blockIdx.y) * m + row) * pieces;
  }

  __device__ __forceinline__ const Atom* a_atoms(u32 row) const {
    const u32 bands = u32(m + kBandRows - 1) / kBandRows;
    return a_scales + size_t(blockIdx.y * bands + row / kBandRows) * (u32(pieces) / 2);
  }

  __device__ __forceinline__ const uint4* b_row() const { return b + blockIdx.y * pieces; }

  __device__ __forceinline__ const u16* b_scales_of(u32 piece) const {
    return reinterpret_cast<const u16*>(b_scales + (blockIdx.y * pieces + piece) / 2) + piece % 2;
  }

  __device__ __forceinline__ void store(int row, float sum) const {
    if (row < m) c[size_t(blockIdx.y) * m + row] = round_to_halves(sum, 0);
  }
};

__device__ __forceinline__ int unit() { return blockIdx.y * gridDim.x + blockIdx.x; }

}  // namespace gemv
