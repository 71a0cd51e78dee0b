// W4A8 decode GEMM, lane v2.
#include "run_block.cuh"

namespace w4a8 {

template <class C>
__global__ void __launch_bounds__(32 * C::kWarps, 2)
    v2(const uint4* x,               // [m][k] bf16
       const nvfp4::Chunk* weights,  // [strips][k_blocks]
       u16* y,                       // [m][n] bf16
       float4* partial_sums,         // only GlobalSplitK uses these two
       u32* tickets, float alpha, int m, int n, int k_blocks, int narrow_strips, int wide_tiles,
       int stages_in_flight, u32 first_clocks, u32 stage_clocks, Stamps stamps) {
  const Pace pace{stages_in_flight, first_clocks, stage_clocks};
  const Problem problem{weights, y, alpha, m, n, k_blocks, narrow_strips, wide_tiles, pace};
  run_block<C>(x, problem, {partial_sums, tickets}, stamps, [](const Context<C>&) {});
}

}  // namespace w4a8
