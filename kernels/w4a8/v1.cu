// W4A8 decode GEMM, lane v1: one resident grid. x is quantised once, published behind a grid
// barrier, and blocks then take units from a counter. layout.cuh has the maths and the partition.
//
// A block's first unit is its own number, so that those weights can be copied before the PDL wait.
#include "fold.cuh"

namespace w4a8 {

// Both are zero between launches. They lie on separate lines, since one is polled.
struct Counters {
  alignas(128) u32 published;  // blocks whose share of quantised x is written
  alignas(128) u32 begun;      // units
};

// The grid barrier, for workers. Only the first few blocks have x to quantise, so only they are
// counted.
__device__ __forceinline__ void publish_x(const Problem& problem, const Seat& seat, const uint4* x,
                                          uint4* published, Counters* counters) {
  const u32 pieces = problem.k_blocks * kBands;
  const u32 publishers = min((pieces + kWorkers - 1) / kWorkers, gridDim.x);
  if (blockIdx.x < publishers) {
    for (u32 each = blockIdx.x * kWorkers + seat.warp; each < pieces;
         each += publishers * kWorkers) {
      const int row = each % kBands * 8 + seat.lane / 4;
      const u32 block = min(row, problem.m - 1) * problem.k_blocks + each / kBands;
      const u32 first_run = block * kRunsPerBlock + seat.lane % 4 * 2;
      const Piece piece = quantise(load_piece(x + first_run));
#pragma unroll
      for (int run = 0; run < 4; ++run)
        if (row < problem.m) published[first_run + run_offset(run)] = piece.runs[run];
    }
    meet_warps<kAllWorkers>(kWorkers);
    if (threadIdx.x == 0) add_release(&counters->published, 1);
  }
  if (threadIdx.x == 0)
    while (load_acquire(&counters->published) != publishers) {
    }
  meet_warps<kAllWorkers>(kWorkers);
}

// The whole block calls this. A feeder warp of its own is back only when it has asked for all.
__device__ __forceinline__ void start_ring(const Problem& problem, const Unit& unit,
                                           const Seat& seat, Shared& shared, bool again) {
  if (seat.feeds() && elect_one()) {
    if (again) take_down_ring(shared);
    set_up_ring(shared);
  }
  barrier_publish();
  __syncthreads();
  if (seat.feeds() && elect_one()) feed_ring(problem, unit, shared);
  __syncwarp();
}

__global__ void __launch_bounds__(kThreads, 2)
    v1(const uint4* x,                // [m][k] bf16
       const nvfp4::Record* weights,  // [strips][k_blocks]
       u16* y,                        // [m][n] bf16
       uint4* partial_sums,           // see Partials
       u32* tickets,
       uint4* published,  // [m][k] bf16
       Counters* counters, int units, float alpha, int m, int n, int k_blocks, int narrow_strips,
       int wide_tiles, int stages_in_flight, u32 first_clocks, u32 stage_clocks, Stamps stamps) {
  Shared& shared = block_memory();
  const Pace pace{stages_in_flight, first_clocks, stage_clocks};
  const Problem problem{weights, y, alpha, m, n, k_blocks, narrow_strips, wide_tiles, pace};
  const Seat seat;

  for (u32 index = blockIdx.x;;) {
    const bool first = index == blockIdx.x;
    stamps.mark(index, kEntry);
    const Unit unit(problem, uniform(index));
    start_ring(problem, unit, seat, shared, !first);
    if (seat.works()) {
      if (first) {
        wait_for_previous_launch();
        allow_next_launch();
        stamps.mark(index, kReleased);
        publish_x(problem, seat, x, published, counters);
      }
      // Drawn now and read after the multiply, which hides the round trip. Every unit draws once,
      // so the last ticket wraps the counter, and shows that all blocks have left the barrier.
      u32 ticket = 0;
      if (threadIdx.x == 0) ticket = atomicInc(&counters->begun, units - 1);
      Activations<false> activations(published, problem, unit, seat, shared);
      activations.fetch(0);
      GlobalFold fold(problem, unit, seat, {partial_sums, tickets});
      fold.begun();
      fold.finish(Worker(activations, unit, seat, shared).multiply(fold, stamps));
      if (threadIdx.x == 0) {
        if (ticket == units - 1) counters->published = 0;
        shared.ticket = ticket;
      }
      stamps.mark_last(index, kExit);
    }
    if (!kSeveralUnits) return;

    fence_before_bulk_copy();  // the next weights overwrite the teams' sums
    __syncthreads();
    index = gridDim.x + shared.ticket;
    if (index >= units) return;
  }
}

}  // namespace w4a8
