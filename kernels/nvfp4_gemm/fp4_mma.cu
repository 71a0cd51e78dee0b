// NVFP4 GEMM, lane fp4_mma: y[m][n] = alpha * A[m][k] B[n][k]^T by block-scaled FP4 products, from
// both operands as they are stored. A block takes one tile and one slice of k (split-K).
//
// A product has 16 rows of the wide operand and 8 of the narrow one. With kSwap the narrow one is
// A, so that a small m wastes little. All threads copy both into a stage, and each warp multiplies
// its own 16 wide rows by all the narrow ones, 64 of k at a step.
#include <mkbench/copy_pipeline.cuh>
#include <mkbench/epilogue.cuh>
#include <mkbench/fp4_mma.cuh>
#include <mkbench/matrices.cuh>
#include <mkbench/split_k.cuh>
#include <mkbench/stamps.cuh>

namespace fp4_gemm {

using namespace mkbench;

constexpr int kStripRows = 16, kStepK = 64, kPieceK = 32;  // a piece is 16 bytes of codes
constexpr int kAtomRows = 128;                             // and as many words of scales

template <bool Swap, int Wide, int Narrow, int TileK, int SplitK, int Stages, bool Emulated,
          bool EvenN, bool Fp16, int SharedBytes>
struct Config {
  static constexpr bool kSwap = Swap, kEmulated = Emulated, kEvenN = EvenN, kFp16 = Fp16;
  static constexpr int kTileM = Swap ? Narrow : Wide, kTileN = Swap ? Wide : Narrow, kTileK = TileK;
  static constexpr int kSplitK = SplitK, kStages = Stages, kSharedBytes = SharedBytes;
  static constexpr int kWarps = Wide / kStripRows, kThreads = 32 * kWarps, kFragments = Narrow / 8;
  static constexpr int kSteps = TileK / kStepK, kPieces = TileK / kPieceK;
  static_assert(kSteps % 2 == 0 && kPieces <= 8);
};

struct Operand {
  const uint4* codes;  // [rows][k / 32]
  const u32* scales;   // blocked
  int rows;
};

struct Problem {
  Operand a, b;
  u16* y;  // [m][n]
  float alpha;
  int k;
  float4* partial_sums;  // see GlobalSplitK; a group is one warp's sums
  u32* tickets;
};

// One k tile of so many rows of an operand. With kEvenFirst, a strip's even rows come before its
// odd ones, so that a lane's two rows are neighbours in y.
template <class C, int kRows, bool kEvenFirst>
struct Tile {
  alignas(128) uint4 codes[kRows][C::kPieces];
  u32 scales[C::kSteps][kRows];

  // ldmatrix reads one piece of eight rows at once, which this order spreads over all banks.
  __device__ __forceinline__ u32 address(u32 row, u32 piece) const {
    return shared_address(&codes[row][piece ^ row * C::kPieces / 8 % C::kPieces]);
  }

  // A row beyond the operand repeats its last. What lies beyond k is left as it is.
  __device__ __forceinline__ void copy(const Operand& from, int first_row, u32 tile, u32 k) {
    const auto source = [&](u32 row) -> u32 {
      if (kEvenFirst) row = row / 16 * 16 + row % 8 * 2 + row / 8 % 2;
      return min(first_row + int(row), from.rows - 1);
    };
    const u32 pieces = k / kPieceK, steps = (pieces + 1) / 2;
#pragma unroll 1
    for (u32 i = threadIdx.x; i < kRows * C::kPieces; i += C::kThreads) {
      const u32 row = i / C::kPieces, piece = i % C::kPieces, in_k = tile * C::kPieces + piece;
      if (in_k < pieces) cp_async(address(row, piece), from.codes + source(row) * pieces + in_k);
    }
#pragma unroll 1
    for (u32 i = threadIdx.x; i < kRows * C::kSteps; i += C::kThreads) {
      const u32 row = source(i % kRows), step = tile * C::kSteps + i / kRows;
      const u32* atom = from.scales + (row / kAtomRows * steps + step) * kAtomRows;
      if (step < steps)
        cp_async(shared_address(&scales[i / kRows][i % kRows]),
                 atom + row % 32 * 4 + row % kAtomRows / 32);
    }
  }
};

template <class C>
struct Stage {
  Tile<C, C::kTileM, false> a;
  Tile<C, C::kTileN, C::kSwap> b;
};

// The instruction's scales have no sign, so a negative one hands its sign to its codes. These are
// the lane's word in one half of a step.
__device__ __forceinline__ u32 with_sign(u32 codes, u32 scales, int half) {
  constexpr u32 kSignOfByte0 = 0x8888, kNextByte = 0x1111;
  const u32 group = 2 * half + lane_id() % 4 / 2;
  return codes ^ prmt(scales, 0, kSignOfByte0 + group * kNextByte) & 0x88888888;
}

// `left` is how much of k there is from this tile on. Beyond that the scales count as 0.
template <class C, class Wide, class Narrow>
__device__ __forceinline__ void multiply(float4 (&sums)[C::kFragments], const Wide& wide,
                                         const Narrow& narrow, int left) {
  const u32 strip = threadIdx.x / 32 * kStripRows, g = lane_id() / 4;
#pragma unroll(C::kEmulated ? 1 : C::kSteps / 2)
  for (int first = 0; first < C::kSteps; first += 2) {
    uint4 a[2];
    u32 a_scales[2], sizes[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int step = first + i, in_step = left - step * kStepK;
      const u32 upper = wide.scales[step][strip + g], lower = wide.scales[step][strip + g + 8];
      const uint4 codes =
          ldmatrix_x4(wide.address(strip + lane_id() % 16, 2 * step + lane_id() / 16));
      a[i] = {with_sign(codes.x, upper, 0), with_sign(codes.y, lower, 0),
              with_sign(codes.z, upper, 1), with_sign(codes.w, lower, 1)};
      sizes[i] = in_step >= kStepK ? 0x7f7f7f7f : in_step > 0 ? 0x7f7f : 0;
      a_scales[i] = (lane_id() % 2 ? lower : upper) & sizes[i];
    }
#pragma unroll
    for (int f = 0; f < C::kFragments; ++f) {
      const uint4 codes =
          ldmatrix_x4(narrow.address(8 * f + lane_id() % 8, 2 * first + lane_id() / 8));
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const u32 scales = narrow.scales[first + i][8 * f + g];
        const uint2 b = {with_sign(i ? codes.z : codes.x, scales, 0),
                         with_sign(i ? codes.w : codes.y, scales, 1)};
        if constexpr (C::kEmulated)
          fp4::emulated_mma_16x8x64(sums[f], a[i], b, a_scales[i], scales & sizes[i]);
        else
          fp4::mma_16x8x64(sums[f], a[i], b, a_scales[i], scales & sizes[i]);
      }
    }
  }
}

template <class C>
__device__ __forceinline__ void write_strip(const Problem& problem, int first_row, int first_column,
                                            const float4 (&sums)[C::kFragments]) {
  using E = Epilogue<C::kFp16 ? Output::f16 : Output::bf16, C::kEvenN>;
  const int m = problem.a.rows, n = problem.b.rows;
  const auto store = [&](int row, int column, float2 pair) {
    if (row >= m || column >= n) return;
    E::store(problem.y + u32(row * n + column), E::convert(E::scale(pair, problem.alpha)), column,
             n);
  };
  const int strip = threadIdx.x / 32 * kStripRows, g = lane_id() / 4;
#pragma unroll
  for (int f = 0; f < C::kFragments; ++f) {
    const int narrow = 8 * f + lane_id() % 4 * 2;
    const auto [x, y, z, w] = sums[f];
    if (C::kSwap) {
      store(first_row + narrow, first_column + strip + 2 * g, {x, z});
      store(first_row + narrow + 1, first_column + strip + 2 * g, {y, w});
    } else {
      store(first_row + strip + g, first_column + narrow, {x, y});
      store(first_row + strip + g + 8, first_column + narrow, {z, w});
    }
  }
}

template <class C>
__global__ void __launch_bounds__(C::kThreads, 1)
    fp4_mma(const __grid_constant__ Problem problem, Stamps stamps) {
  using Stages = Stage<C>[C::kStages];
  static_assert(sizeof(Stages) <= C::kSharedBytes, "fp4_mma.py has left something out");
  stamps.mark(blockIdx.x, kEntry);
  const u32 tile = blockIdx.x / C::kSplitK, slice = blockIdx.x % C::kSplitK;
  const u32 row_tiles = ceil_div(problem.a.rows, C::kTileM);
  const int first_row = tile % row_tiles * C::kTileM, first_column = tile / row_tiles * C::kTileN;
  const u32 k_tiles = ceil_div(problem.k, C::kTileK), first = k_tiles * slice / C::kSplitK;
  const int count = k_tiles * (slice + 1) / C::kSplitK - first;

  const CopyPipeline<Stage<C>, C::kStages> pipeline{dynamic_shared<Stages>()};
  const auto copy_a = [&](Stage<C>& to, int i) {
    if (i < count) to.a.copy(problem.a, first_row, first + i, problem.k);
  };
  const auto copy_b = [&](Stage<C>& to, int i) {
    if (i < count) to.b.copy(problem.b, first_column, first + i, problem.k);
  };
  // The weights set out before the wait for the previous launch, which may be writing A.
#pragma unroll 1
  for (int i = 0; i < C::kStages; ++i) copy_b(pipeline.stage_of(i), i);
  pdl_wait();
  pdl_launch_dependents();
  stamps.mark(blockIdx.x, kReleased);
  pipeline.template start<Prologue::kLoop>(copy_a);

  float4 sums[C::kFragments] = {};
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const Stage<C>& stage = pipeline.wait(i);
    __syncthreads();
    if (i == 0) stamps.mark(blockIdx.x, kFirstRecord);
    const int left = problem.k - (first + i) * C::kTileK;
    if constexpr (C::kSwap)
      multiply<C>(sums, stage.b, stage.a, left);
    else
      multiply<C>(sums, stage.a, stage.b, left);
    __syncthreads();
    pipeline.refill(i, [&](Stage<C>& to, int next) { copy_a(to, next), copy_b(to, next); });
  }
  stamps.mark_last(blockIdx.x, kLoopDone);

  const GlobalSplitK<C::kSplitK, C::kFragments> split_k{problem.partial_sums, problem.tickets};
  if (C::kSplitK == 1 || split_k.reduce(tile * C::kWarps + threadIdx.x / 32, slice, sums))
    write_strip<C>(problem, first_row, first_column, sums);
  stamps.mark_last(blockIdx.x, kExit);
}

}  // namespace fp4_gemm
