// W4A8 decode GEMM, lane v1: one resident grid. x is quantised once, published behind a grid
// barrier, and blocks then take units from a counter. layout.cuh has the maths and the partition.
//
// A block's first unit is its own number, so that those weights can be copied before the PDL wait.
#include "fold.cuh"
#include "quantise.cuh"

namespace w4a8 {

// Both are zero between launches. They lie on separate lines, since one is polled.
struct Counters {
  alignas(128) u32 published;  // blocks whose share of quantised x is written
  alignas(128) u32 begun;      // units
};

// The XSource that copies x, already quantised, from global memory.
struct PublishedSource {
  const XBand* published;  // [k_blocks][kBands]
  Shared& shared;

  __device__ __forceinline__ void fetch(int first_block, int blocks) const {
    constexpr int kWordsPerBlock = kBands * sizeof(XBand) / sizeof(uint4);
    const uint4* from = reinterpret_cast<const uint4*>(published + first_block * kBands);
    for (int word = threadIdx.x; word < blocks * kWordsPerBlock; word += kThreads)
      copy_16_bytes(shared_address(shared.x) + word * sizeof(uint4), from + word);
  }

  __device__ __forceinline__ void finish() const { wait_for_16_byte_copies(); }
};

// The grid barrier. Only the first few blocks have x to quantise, so only they are counted.
__device__ __forceinline__ void publish_x(const Problem& problem, const uint4* x, XBand* published,
                                          Counters* counters) {
  const u32 pieces = problem.k_blocks * kPiecesPerBlock;
  const u32 publishers = min((pieces + kThreads - 1) / kThreads, gridDim.x);
  if (blockIdx.x < publishers) {
    for (u32 piece = blockIdx.x * kThreads + threadIdx.x; piece < pieces;
         piece += publishers * kThreads) {
      const PiecePlace at(piece);
      const int offset = piece_offset(problem, at);
      quantise_piece(offset == kNoRow ? Piece{} : load_piece(x + offset), at, published);
    }
    __syncthreads();
    if (threadIdx.x == 0) add_release(&counters->published, 1);
  }
  if (threadIdx.x == 0)
    while (load_acquire(&counters->published) != publishers) {
    }
  __syncthreads();
}

__global__ void __launch_bounds__(kThreads, 2)
    v1(const uint4* x,                // [m][k] bf16
       const nvfp4::Record* weights,  // [strips][k_blocks]
       u16* y,                        // [m][n] bf16
       uint4* partial_sums,           // see Partials
       u32* tickets,
       XBand* published,  // [k_blocks][kBands]
       Counters* counters, float alpha, int m, int n, int k_blocks, Stamps stamps) {
  extern __shared__ __align__(128) unsigned char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  stamps.mark(blockIdx.x, kEntry);
  const Problem problem{weights, y, alpha, m, n, k_blocks};
  constexpr u32 kTileColumns = kTileStrips * nvfp4::kStripColumns;
  const u32 units = (n + kTileColumns - 1) / kTileColumns * kSlices;
  const Seat seat;
  Unit unit(problem, blockIdx.x);

  WeightRing ring(shared, seat);
  ring.start(problem, unit, seat);
  wait_for_previous_launch();
  allow_next_launch();
  stamps.mark(unit.index, kReleased);
  publish_x(problem, x, published, counters);

  const PublishedSource source{published, shared};
  while (true) {
    // Drawn now and read after the multiply, which hides the round trip. Every unit draws once,
    // so the last ticket wraps the counter, and shows that all blocks have left the barrier.
    u32 ticket = 0;
    if (threadIdx.x == 0) ticket = atomicInc(&counters->begun, units - 1);
    GlobalFold fold(problem, unit, seat, {partial_sums, tickets});
    fold.finish(multiply_unit(shared, seat, unit, ring, source, fold, stamps));
    if (threadIdx.x == 0) {
      if (ticket == units - 1) counters->published = 0;
      shared.ticket = ticket;
    }
    stamps.mark_last(unit.index, kExit);
    if (!kSeveralUnits) return;

    fence_before_bulk_copy();  // the next weights overwrite the k-warps' sums
    __syncthreads();
    const u32 next = gridDim.x + shared.ticket;
    if (next >= units) return;
    stamps.mark(next, kEntry);
    unit = Unit(problem, next);
    ring.start(problem, unit, seat);
  }
}

}  // namespace w4a8
