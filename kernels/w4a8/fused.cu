// The GEMM of v2.cu, with the small work of a transformer layer that fused.cuh folds into it.
#include "fused.cuh"

#include "run_block.cuh"

namespace w4a8 {

template <class C>
__global__ void __launch_bounds__(32 * C::kWarps, 2)
    fused(const uint4* x, const nvfp4::Chunk* weights, u16* y, float4* partial_sums, u32* tickets,
          float alpha, int m, int n, int k_blocks, int narrow_strips, int wide_tiles,
          int stages_in_flight, u32 first_clocks, u32 stage_clocks, Stamps stamps,
          const __grid_constant__ FusedOperands operands) {
  const Pace pace{stages_in_flight, first_clocks, stage_clocks};
  const Problem problem{weights,       y,          alpha, m,        n, k_blocks,
                        narrow_strips, wide_tiles, pace,  &operands};
  run_block<C>(x, problem, {partial_sums, tickets}, stamps, [](const Context<C>& context) {
    if constexpr (C::kNormed) find_inverse_rms(context);
  });
}

}  // namespace w4a8
