// W4A8 decode GEMM, lane v2: tiles x ksr independent blocks, one unit each. Every block quantises
// its own slice of x. layout.cuh has the maths and the partition.
//
// Where it can, a block takes at most half an SM. In a chain the next launch moves into the other
// half and copies its weights while this one multiplies.
#include "fold.cuh"

namespace w4a8 {

// The workers must not touch a barrier before the feeder has set it up. The feeder need not wait.
__device__ __forceinline__ void meet_after_set_up(bool waits) {
  if (CLUSTER_FOLD)
    waits ? cluster_meet() : cluster_pass();
  else
    waits ? meet_warps<kSetUp>(kThreads / 32) : pass_warps<kSetUp>(kThreads / 32);
}

__global__ void __launch_bounds__(kThreads, 2)
    v2(const uint4* x,                // [m][k] bf16
       const nvfp4::Record* weights,  // [strips][k_blocks]
       u16* y,                        // [m][n] bf16
       uint4* partial_sums,           // see Partials; only the global fold uses these two
       u32* tickets, float alpha, int m, int n, int k_blocks, int narrow_strips, int wide_tiles,
       int stages_in_flight, u32 first_clocks, u32 stage_clocks, Stamps stamps) {
  if (kEarlyTrigger) allow_next_launch();
  if (kEarlyTrigger && m < 0) claim_registers<REGISTERS>();
  stamps.mark(blockIdx.x, kEntry);
  Shared& shared = block_memory();
  const Pace pace{stages_in_flight, first_clocks, stage_clocks};
  const Problem problem{weights, y, alpha, m, n, k_blocks, narrow_strips, wide_tiles, pace};
  const Seat seat;
  const Unit unit(problem, uniform(blockIdx.x));

  if (seat.feeds()) {
    if (elect_one()) {
      set_up_ring(shared);
#if CLUSTER_FOLD
      ClusterFold::set_up(unit, shared);
#endif
    }
    barrier_publish();
    __syncwarp();
    if (kFeederWarp) meet_after_set_up(false);
    if (elect_one()) feed_ring(problem, unit, shared);
    if (kFeederWarp) return;
    __syncwarp();
  }

  Activations<true> activations(x, problem, unit, seat, shared);
#if CLUSTER_FOLD
  ClusterFold fold(problem, unit, seat, shared);
#else
  GlobalFold fold(problem, unit, seat, {partial_sums, tickets});
#endif
  meet_after_set_up(true);
  Worker worker(activations, unit, seat, shared);
  // It runs once. As a loop it keeps ptxas from putting off the work above until after the wait.
#pragma unroll 1
  do {
    wait_for_previous_launch();
    activations.fetch(0);
    if (!kEarlyTrigger) allow_next_launch();
  } while (m < 0);
  stamps.mark(unit.index, kReleased);

  fold.begun();
  fold.finish(worker.multiply(fold, stamps));
  stamps.mark_last(unit.index, kExit);
}

}  // namespace w4a8
