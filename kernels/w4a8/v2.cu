// W4A8 decode GEMM, lane v2: tiles x ksr independent blocks, one unit each. Every block quantises
// its own slice of x. layout.cuh has the maths and the partition.
//
// A block takes at most half an SM. In a chain the next launch moves into the other half and
// copies its weights while this one multiplies.
#include "fold.cuh"
#include "quantise.cuh"

namespace w4a8 {

// The XSource that reads bf16 x and quantises it on the way to shared memory.
class QuantisingSource {
 public:
  // Works out the addresses, which can be done before the PDL wait.
  __device__ __forceinline__ QuantisingSource(const Problem& problem, const uint4* x,
                                              Shared& shared)
      : x_(x), shared_(shared) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      offsets_[round] = piece_offset(problem, place(round));
      compute_now(offsets_[round]);
    }
  }

  // Rows beyond m, and k-blocks beyond a short slice's end, read as zeros.
  __device__ __forceinline__ void fetch(int first_block, int blocks) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      pieces_[round] = {};
      if (offsets_[round] != kNoRow && place(round).block < blocks)
        pieces_[round] = load_piece(x_ + u32(first_block * kRunsPerBlock + offsets_[round]));
    }
  }

  // Only the last round can reach past the buffer. With no branch between the others, their
  // shuffles overlap.
  __device__ __forceinline__ void finish() const {
#pragma unroll
    for (int round = 0; round < kRounds; ++round)
      if ((round + 1) * kThreads <= kPieces || place(round).block < kChunkBlocks)
        quantise_piece(pieces_[round], place(round), shared_.x[0]);
  }

 private:
  static constexpr int kPieces = kChunkBlocks * kPiecesPerBlock;
  static constexpr int kRounds = (kPieces + kThreads - 1) / kThreads;

  static __device__ __forceinline__ PiecePlace place(int round) {
    __builtin_assume(threadIdx.x < kThreads);
    return PiecePlace(threadIdx.x + round * kThreads);
  }

  const uint4* x_;
  Shared& shared_;
  int offsets_[kRounds];
  Piece pieces_[kRounds];
};

__global__ void __launch_bounds__(kThreads, 2)
    v2(const uint4* x,                // [m][k] bf16
       const nvfp4::Record* weights,  // [strips][k_blocks]
       u16* y,                        // [m][n] bf16
       uint4* partial_sums,           // see Partials; only the global fold uses these two
       u32* tickets, float alpha, int m, int n, int k_blocks, Stamps stamps) {
  extern __shared__ __align__(128) unsigned char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  stamps.mark(blockIdx.x, kEntry);
  const Problem problem{weights, y, alpha, m, n, k_blocks};
  const Seat seat;
  const Unit unit(problem, blockIdx.x);

  QuantisingSource source(problem, x, shared);
  WeightRing ring(shared, seat);
  ring.start(problem, unit, seat);
#if CLUSTER_FOLD
  ClusterFold fold(problem, unit, seat, shared);
#else
  GlobalFold fold(problem, unit, seat, {partial_sums, tickets});
#endif
  wait_for_previous_launch();
  // Not sooner: launches further ahead would take this one's bandwidth and its place on the SMs.
  allow_next_launch();
  stamps.mark(unit.index, kReleased);

  fold.finish(multiply_unit(shared, seat, unit, ring, source, fold, stamps));
  stamps.mark_last(unit.index, kExit);
}

}  // namespace w4a8
