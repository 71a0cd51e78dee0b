// NVFP4 GEMV, lane lut: fp32 arithmetic on values from tables in constant memory. A block stages b
// in shared memory, a span of k at a time, and each of its warps takes a few rows.
#include "operands.cuh"

namespace gemv {

constexpr int kWarps = 16, kThreads = 32 * kWarps;
constexpr int kRows = ROWS_PER_WARP;
constexpr int kLanePieces = VEC_BYTES / sizeof(uint4), kStepPieces = 32 * kLanePieces;
constexpr int kSpanPieces = 256;
constexpr int kPieceQuads = kPieceK / 4;

struct ScaleTable {
  float values[128];

  constexpr ScaleTable() : values() {
    float step = 0x1p-9f;
    for (int bits = 0; bits < 128; ++bits) {
      if (bits >= 16 && bits % 8 == 0) step *= 2;
      values[bits] = (bits < 8 ? bits : 8 + bits % 8) * step;
    }
  }
};

// A warp reads one address of constant memory at a time, so neither table has the signs.
__constant__ float kMagnitudes[8] = {0, 0.5f, 1, 1.5f, 2, 3, 4, 6};
__constant__ ScaleTable kScales;

__device__ __forceinline__ float with_sign(float size, u32 top_bit) {
  return __uint_as_float(__float_as_uint(size) | (top_bit & 0x80000000));
}

__device__ __forceinline__ float code_at(u32 word, int index) {
  return with_sign(kMagnitudes[word >> 4 * index & 7], word << (28 - 4 * index));
}

__device__ __forceinline__ float scale_of(u32 byte) {
  const u32 size = byte & 0x7f;
  return size == 0x7f ? __uint_as_float(0x7fffffff) : with_sign(kScales.values[size], byte << 24);
}

// b's values, scales included. The lanes of a warp read neighbours.
struct Span {
  float4 quads[kSpanPieces / kStepPieces][kLanePieces * kPieceQuads][32];

  __device__ __forceinline__ float4& at(u32 piece, u32 quad) {
    const u32 in_step = piece % kStepPieces;
    return quads[piece / kStepPieces][in_step % kLanePieces * kPieceQuads + quad]
                [in_step / kLanePieces];
  }

  // For the whole block. A thread takes a group.
  __device__ __forceinline__ void stage(const Operands& in, int first) {
    static_assert(kThreads == 2 * kSpanPieces);
    const u32 piece = threadIdx.x / 2, group = threadIdx.x % 2;
    if (first + piece >= in.pieces) return;
    const uint2 words = reinterpret_cast<const uint2*>(in.b_row() + first)[threadIdx.x];
    const float scale = scale_of(*in.b_scales_of(first + piece) >> 8 * group);
#pragma unroll
    for (int quad = 0; quad < 4; ++quad) {
      const auto value = [&](int i) {
        return code_at(quad < 2 ? words.x : words.y, quad % 2 * 4 + i) * scale;
      };
      at(piece, 4 * group + quad) = {value(0), value(1), value(2), value(3)};
    }
  }
};

// One lane's codes of each row, and their scales.
struct Step {
  uint4 codes[kRows][kLanePieces];
  u32 scales[kRows];

  __device__ __forceinline__ Step(const Operands& in, int first_row, u32 piece) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const u32 row = min(first_row + r, in.m - 1);
#pragma unroll
      for (int p = 0; p < kLanePieces; ++p) codes[r][p] = in.a_row(row)[piece + p];
      const u32* words = &in.a_atoms(row)[piece / 2][row % 32].x;
      scales[r] = words[row % kBandRows / 32] >> 16 * (piece % 2);
    }
  }

  __device__ __forceinline__ void add_products(float (&sums)[kRows], Span& span, u32 piece) const {
#pragma unroll
    for (int group = 0; group < 2 * kLanePieces; ++group) {
      float partial[kRows] = {};
#pragma unroll
      for (int quad = 4 * (group % 2); quad < 4 * (group % 2 + 1); ++quad) {
        const float4 b = span.at(piece + group / 2, quad);
        const float values[] = {b.x, b.y, b.z, b.w};
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          const uint4& own = codes[r][group / 2];
          const u32 words[] = {own.x, own.y, own.z, own.w};
#pragma unroll
          for (int i = 0; i < 4; ++i)
            partial[r] = fmaf(code_at(words[quad / 2], quad % 2 * 4 + i), values[i], partial[r]);
        }
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r)
        sums[r] = fmaf(partial[r], scale_of(scales[r] >> 8 * group), sums[r]);
    }
  }
};

__global__ void __launch_bounds__(kThreads, 1)
    lut(const uint4* a, const Atom* a_scales, const uint4* b, const Atom* b_scales, u16* c, int m,
        int pieces, Stamps stamps) {
  __shared__ Span span;
  stamps.mark(unit(), kEntry);
  const Operands in{a, a_scales, b, b_scales, c, m, pieces};
  const int lane = threadIdx.x % 32, row = (blockIdx.x * kWarps + threadIdx.x / 32) * kRows;
  wait_for_previous_launch();
  allow_next_launch();
  stamps.mark(unit(), kReleased);

  float sums[kRows] = {};
#pragma unroll 1
  for (int first = 0; first < pieces; first += kSpanPieces) {
    if (first) __syncthreads();
    span.stage(in, first);
    __syncthreads();
    if (!first) stamps.mark(unit(), kFirstRecord);
    const int end = min(kSpanPieces, pieces - first);
#pragma unroll 1
    for (int piece = lane * kLanePieces; piece < end; piece += kStepPieces)
      Step(in, row, first + piece).add_products(sums, span, piece);
  }
  stamps.mark_last(unit(), kLoopDone);

#pragma unroll
  for (int r = 0; r < kRows; ++r) {
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2)
      sums[r] += __shfl_xor_sync(kAllLanes, sums[r], distance);
    if (lane == r) in.store(row + r, sums[r]);
  }
  stamps.mark_last(unit(), kExit);
}

}  // namespace gemv
