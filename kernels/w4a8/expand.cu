// For many rows of x, cuBLAS multiplies. This writes its bf16 operands: x rounded as the GEMM
// rounds it, and the weights times 2^-7. Each warp takes one tile of x or one chunk.
#include <mkbench/nvfp4.cuh>

#include "quantise.cuh"

namespace w4a8 {

__device__ __forceinline__ void round_tile(const uint4* x, uint4* rounded, u32 band, u32 block,
                                           u32 m, u32 k_blocks) {
  const u32 row = 8 * band + lane_id() / 4;
  const u64 first = (u64(min(row, m - 1)) * k_blocks + block) * kRunsPerBlock + lane_id() % 4 * 2;
  const XTile tile = quantise(load_x_tile(x + first));
#pragma unroll
  for (int run = 0; run < 4; ++run)
    if (row < m) rounded[first + run_offset(run)] = tile.runs[run];
}

// A lane takes words of two others' shares, so that four lanes write 64 bytes in a row.
__device__ __forceinline__ void expand_chunk(const nvfp4::Chunk& chunk, uint4* weights, u32 strip,
                                             u32 block, u32 k_blocks) {
  const u32 g = lane_id() / 4, t = lane_id() % 4;
#pragma unroll
  for (int pair = 0; pair < 2; ++pair) {
    const nvfp4::Packed packed(chunk, 4 * g + 2 * pair + t / 2);
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const u64 row = nvfp4::kStripColumns * strip + 2 * g + h;
      uint4* to = weights + (row * k_blocks + block) * kRunsPerBlock + 4 * pair + t;
#pragma unroll
      for (int half = 0; half < 2; ++half)
        to[8 * half] = t % 2 ? packed.pairs(h, 2 * half + 1) : packed.pairs(h, 2 * half);
    }
  }
}

__global__ void expand(const uint4* x,              // [m][k] bf16
                       const nvfp4::Chunk* chunks,  // [strips][k_blocks]
                       uint4* rounded,              // [m][k] bf16
                       uint4* weights,              // [16 strips][k] bf16
                       u32 m, u32 strips, u32 k_blocks) {
  const u32 warp = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
  const u32 row = warp / k_blocks, block = warp % k_blocks;
  if (row < strips)
    expand_chunk(chunks[warp], weights, row, block, k_blocks);
  else if (8 * (row - strips) < m)
    round_tile(x, rounded, row - strips, block, m, k_blocks);
}

}  // namespace w4a8
