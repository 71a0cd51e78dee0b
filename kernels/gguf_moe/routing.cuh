// What route.cu tells routed.cu. A slot is one token's place for one of its experts.
//
// The slots are sorted by expert, and those with no valid id come last. Each expert's slots are cut
// into row tiles. An expert with none has no tile, so its weights are never read.
#pragma once

#include "../gguf_gemm/staged.cuh"

namespace gguf {

struct alignas(8) RowTile {
  u32 first_row;  // among the sorted ones
  u16 rows, expert;
};

struct alignas(8) Totals {
  u32 row_tiles, routed_slots;
};

}  // namespace gguf
