// W4A8 decode GEMM, lane v2: tiles x ksr independent blocks, one unit each. Every block quantises
// its own slice of x. layout.cuh has the maths and the partition.
//
// A block takes at most half an SM. In a chain the next launch moves into the other half and
// copies its weights while this one multiplies.
#include "fold.cuh"
#include "quantise.cuh"

namespace w4a8 {

// The XSource that reads bf16 x and quantises it on the way to shared memory.
struct QuantisingSource {
  static constexpr int kRounds = (kChunkBlocks * kPiecesPerBlock + kThreads - 1) / kThreads;

  const Problem& problem;
  const uint4* x;
  Shared& shared;
  Piece pieces[kRounds];

  __device__ __forceinline__ void fetch(int first_block, int blocks) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const PiecePlace at(threadIdx.x + round * kThreads);
      if (at.block < blocks) pieces[round] = load_piece(x + first_block * (kBlockK / 8), problem, at);
    }
  }

  // Rounds that lie wholly within the buffer run even past a short slice's end, on zeros or on
  // the previous chunk: without branches between them their shuffles overlap.
  __device__ __forceinline__ void finish(int) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const PiecePlace at(threadIdx.x + round * kThreads);
      if ((round + 1) * kThreads <= kChunkBlocks * kPiecesPerBlock || at.block < kChunkBlocks)
        quantise_piece(pieces[round], at, shared.x[0]);
    }
  }
};

__global__ void __launch_bounds__(kThreads, 2)
    v2(const uint4* x,                // [m][k] bf16
            const nvfp4::Record* weights,  // [strips][k_blocks]
            u16* y,                        // [m][n] bf16
            Fragment* partial_sums,        // see Partials; only the global fold uses these two
            u32* arrivals, float alpha, int m, int n, int k_blocks, int tiles, Stamps stamps) {
  extern __shared__ __align__(128) unsigned char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  stamps.mark(blockIdx.x, kEntry);
#if TRIGGER == 0
  allow_next_launch();
#endif
  const Problem problem{weights, y, alpha, m, n, k_blocks, tiles};
  const Seat seat;
  const Unit unit(problem, blockIdx.x);

  WeightRing ring(shared, seat);
  ring.start(problem, unit, seat);
#if CLUSTER_FOLD
  open_inbox(shared, unit);
#endif
  wait_for_previous_launch();
  // Not sooner: launches further ahead would take this one's bandwidth and its place on the SMs.
#if TRIGGER == 1
  allow_next_launch();
#endif
  stamps.mark(unit.index, kReleased);

  const Sums sums =
      multiply_unit(shared, seat, unit, ring, QuantisingSource{problem, x, shared, {}}, stamps);
#if CLUSTER_FOLD
  fold_through_cluster(problem, unit, seat, shared, sums);
#else
  fold_through_global(problem, unit, seat, {partial_sums, arrivals}, sums);
#endif
  stamps.mark_last(unit.index, kExit);
}

}  // namespace w4a8
