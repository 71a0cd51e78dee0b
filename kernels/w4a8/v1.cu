// W4A8 decode GEMM, lane v1: one persistent grid. x is quantised once, published behind a grid
// barrier, and blocks then take units from a counter. layout.cuh has the maths and the partition.
//
// A block's first unit is its own number, so that those weights can be copied before the PDL wait.
#include "output.cuh"

namespace w4a8 {

// Both are zero between launches. They lie on separate lines, since one is polled.
struct Counters {
  alignas(128) u32 published;  // blocks whose share of quantised x is written
  alignas(128) u32 begun;      // units
};

// The grid barrier, for consumers. Only the first few blocks have x to quantise, so only they are
// counted.
template <class C>
__device__ __forceinline__ void publish_x(const Problem& problem, const Position<C>& position,
                                          const uint4* x, uint4* published, Counters* counters) {
  constexpr int kConsumers = C::kConsumers;
  const u32 x_tiles = problem.k_blocks * C::kBands;
  const u32 publishers = min((x_tiles + kConsumers - 1) / kConsumers, gridDim.x);
  if (blockIdx.x < publishers) {
    for (u32 each = blockIdx.x * kConsumers + position.warp; each < x_tiles;
         each += publishers * kConsumers) {
      const int row = each % C::kBands * 8 + position.lane_id / 4;
      const u32 block = min(row, problem.m - 1) * problem.k_blocks + each / C::kBands;
      const u32 first_run = block * kRunsPerBlock + position.lane_id % 4 * 2;
      const XTile tile = quantise(load_x_tile(x + first_run));
#pragma unroll
      for (int run = 0; run < 4; ++run)
        if (row < problem.m) published[first_run + run_offset(run)] = tile.runs[run];
    }
    bar_sync<kConsumersBarrier>(kConsumers);
    if (threadIdx.x == 0) red_add_release(&counters->published, 1);
  }
  if (threadIdx.x == 0)
    while (load_acquire(&counters->published) != publishers) {
    }
  bar_sync<kConsumersBarrier>(kConsumers);
}

// The whole block calls this. The producer returns only when it has asked for all the weights.
template <class C>
__device__ __forceinline__ void start_pipeline(const Context<C>& context, bool again) {
  if (context.position.produces() && elect_one()) {
    if (again) context.shared.invalidate();
    context.shared.init(StageCopy::kArrivals, C::kConsumers);
  }
  fence_mbarrier_init();
  __syncthreads();
  if (context.position.produces() && StageCopy::takes_part()) produce_weights(context);
  __syncwarp();
}

template <class C>
__global__ void __launch_bounds__(32 * C::kWarps, 2)
    v1(const uint4* x,               // [m][k] bf16
       const nvfp4::Chunk* weights,  // [strips][k_blocks]
       u16* y,                       // [m][n] bf16
       float4* partial_sums,         // see GlobalSplitK
       u32* tickets,
       uint4* published,  // [m][k] bf16
       Counters* counters, int units, float alpha, int m, int n, int k_blocks, int narrow_strips,
       int wide_tiles, int stages_in_flight, u32 first_clocks, u32 stage_clocks, Stamps stamps) {
  static_assert(!C::kClusterReduction && !C::kEarlyTrigger);
  Shared<C>& shared = Shared<C>::of_block();
  const Pace pace{stages_in_flight, first_clocks, stage_clocks};
  const Problem problem{weights, y, alpha, m, n, k_blocks, narrow_strips, wide_tiles, pace};
  const Position<C> position;

  for (u32 index = blockIdx.x;;) {
    const bool first = index == blockIdx.x;
    stamps.mark(index, kEntry);
    const Unit<C> unit(problem, uniform(index));
    const Context<C> context{problem, unit, position, shared};
    start_pipeline(context, !first);
    if (position.consumes()) {
      if (first) {
        pdl_wait();
        pdl_launch_dependents();
        stamps.mark(index, kReleased);
        publish_x(problem, position, x, published, counters);
      }
      // Taken now and read after the multiply, which hides the round trip. Every unit takes one,
      // so the last ticket wraps the counter, and shows that all blocks have left the barrier.
      u32 ticket = 0;
      if (threadIdx.x == 0) ticket = atomicInc(&counters->begun, units - 1);
      XFor<C, false> activations(published, context);
      activations.fetch(0);
      Reduction<C> reduction(context, {partial_sums, tickets});
      reduction.on_start();
      reduction.finish(Consumer(activations, context).multiply(reduction, stamps));
      if (threadIdx.x == 0) {
        if (ticket == units - 1) counters->published = 0;
        shared.ticket = ticket;
      }
      stamps.mark_last(index, kExit);
    }
    if (!C::kSeveralUnits) return;

    fence_proxy_async();  // the next weights overwrite the stashed sums
    __syncthreads();
    index = gridDim.x + shared.ticket;
    if (index >= units) return;
  }
}

}  // namespace w4a8
