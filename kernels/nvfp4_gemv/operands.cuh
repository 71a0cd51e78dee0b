// c[l][m] = A[l][m][k] . b[l][k], on NVFP4 operands in their stored layout, with no repacking.
#pragma once

#include <mkbench/block.cuh>
#include <mkbench/stamps.cuh>

namespace gemv {

using namespace mkbench;
using namespace mkbench::intrinsics;

constexpr int kChunkK = 32;  // a chunk is 16 bytes of codes, and has two scales
constexpr int kAtomRows = 128;

// The scales of 128 rows by two chunks. Those of row i are word `i % 128 / 32` of [i % 32].
using Atom = uint4[32];

struct Operands {
  const uint4* a;        // [l][m][chunks]
  const Atom* a_scales;  // [l][row_blocks][chunks / 2]
  const uint4* b;        // [l][chunks]
  const Atom* b_scales;  // [l][chunks / 2], of which only row 0 counts
  u16* c;                // [l][m] fp16
  int m, chunks;

  // The batch is the grid's y.
  __device__ __forceinline__ const uint4* a_row(int row) const {
    return a + (size_t(blockIdx.y) * m + row) * chunks;
  }

  __device__ __forceinline__ const Atom* a_atoms(u32 row) const {
    const u32 row_blocks = u32(m + kAtomRows - 1) / kAtomRows;
    return a_scales + size_t(blockIdx.y * row_blocks + row / kAtomRows) * (u32(chunks) / 2);
  }

  __device__ __forceinline__ const uint4* b_row() const { return b + blockIdx.y * chunks; }

  __device__ __forceinline__ const u16* b_scales_of(u32 chunk) const {
    return reinterpret_cast<const u16*>(b_scales + (blockIdx.y * chunks + chunk) / 2) + chunk % 2;
  }

  __device__ __forceinline__ void store(int row, float sum) const {
    if (row < m) c[size_t(blockIdx.y) * m + row] = pack_f16x2(sum, 0);
  }
};

__device__ __forceinline__ int unit() { return blockIdx.y * gridDim.x + blockIdx.x; }

}  // namespace gemv
