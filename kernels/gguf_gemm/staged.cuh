// The activations as stage.cu leaves them: f16, in the order in which shared memory wants them.
//
// A k tile is 128 of k, in two slabs. A slab has 128 bytes for each row, in which the 16-byte piece
// i of row r lies at place i ^ r % 8, so that 8 rows of one piece meet no bank twice.
//
// Within a k tile, k is shuffled so that each lane of a product meets 32 neighbouring weights,
// which share their scales. Step s of the 8 takes k = 32t + 4s to 32t + 4s + 3 from lane 4g + t.
#pragma once

#include <mkbench/block.cuh>

namespace gguf {

using namespace mkbench;
using namespace mkbench::intrinsics;

constexpr int kTileK = 128, kSlabSteps = 4, kSlabPieces = 8, kSlabRowBytes = 128;

struct alignas(8) Row {
  u32 slot;     // its row of y
  float scale;  // undoes what its staging did
};

// A routed product also gets these from gguf_moe/route.cu.
struct alignas(8) RowTile {
  u32 first_row;  // among the sorted ones
  u16 rows, expert;
};

struct alignas(8) Totals {
  u32 row_tiles, routed_slots;
};

// `staged` is [k tiles][2][rows][kSlabPieces].
template <class Piece>
__device__ __forceinline__ Piece* slab_row(Piece* staged, u32 rows, u32 slab, u32 row) {
  return staged + (u64(slab) * rows + row) * kSlabPieces;
}

}  // namespace gguf
