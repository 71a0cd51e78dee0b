// NVFP4 GEMV, lane lut: fp32 arithmetic on values from tables in constant memory. A block stages b
// in shared memory, a span of k at a time, and each of its warps takes a few rows. It is what lane
// fast is compared with, so it shares only the operands, and none of that lane's arithmetic.
#include "operands.cuh"

namespace gemv {

constexpr int kWarps = 16, kThreads = 32 * kWarps;
constexpr int kSpanChunks = 256, kChunkQuads = kChunkK / 4;

struct ScaleTable {
  float values[128];

  __host__ __device__ constexpr ScaleTable() : values() {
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

// A span of b, dequantised, and laid out so that the lanes of a warp read neighbouring addresses.
template <int kLaneChunks>
struct Span {
  static constexpr int kStepChunks = 32 * kLaneChunks;
  float4 quads[kSpanChunks / kStepChunks][kLaneChunks * kChunkQuads][32];

  __device__ __forceinline__ float4& at(u32 chunk, u32 quad) {
    const u32 in_step = chunk % kStepChunks;
    return quads[chunk / kStepChunks][in_step % kLaneChunks * kChunkQuads + quad]
                [in_step / kLaneChunks];
  }

  // The whole block calls this. Each thread dequantises the 16 codes that share a scale.
  __device__ __forceinline__ void stage(const Operands& in, int first) {
    static_assert(kThreads == 2 * kSpanChunks);
    const u32 chunk = threadIdx.x / 2, group = threadIdx.x % 2;
    if (first + chunk >= in.chunks) return;
    const uint2 words = reinterpret_cast<const uint2*>(in.b_row() + first)[threadIdx.x];
    const float scale = scale_of(*in.b_scales_of(first + chunk) >> 8 * group);
#pragma unroll
    for (int quad = 0; quad < 4; ++quad) {
      const auto value = [&](int i) {
        return code_at(quad < 2 ? words.x : words.y, quad % 2 * 4 + i) * scale;
      };
      at(chunk, 4 * group + quad) = {value(0), value(1), value(2), value(3)};
    }
  }
};

// One thread's codes of each row for one step along k, and their scales.
template <int kRows, int kLaneChunks>
struct Fragment {
  uint4 codes[kRows][kLaneChunks];
  u32 scales[kRows];

  __device__ __forceinline__ Fragment(const Operands& in, int first_row, u32 chunk) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const u32 row = min(first_row + r, in.m - 1);
#pragma unroll
      for (int p = 0; p < kLaneChunks; ++p) codes[r][p] = in.a_row(row)[chunk + p];
      const u32* words = &in.a_atoms(row)[chunk / 2][row % 32].x;
      scales[r] = words[row % kAtomRows / 32] >> 16 * (chunk % 2);
    }
  }

  __device__ __forceinline__ void multiply(float (&sums)[kRows], Span<kLaneChunks>& span,
                                           u32 chunk) const {
#pragma unroll
    for (int group = 0; group < 2 * kLaneChunks; ++group) {
      float partial[kRows] = {};
#pragma unroll
      for (int quad = 4 * (group % 2); quad < 4 * (group % 2 + 1); ++quad) {
        const float4 b = span.at(chunk + group / 2, quad);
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

// A warp takes kRows rows, and a thread loads kLaneChunks chunks of each at once.
template <int kRows, int kLaneChunks>
__global__ void __launch_bounds__(kThreads, 1)
    lut(const uint4* a, const Atom* a_scales, const uint4* b, const Atom* b_scales, u16* c, int m,
        int chunks, Stamps stamps) {
  static_assert(kLaneChunks <= 2, "a thread reads one word of scales for each row");
  __shared__ Span<kLaneChunks> span;
  stamps.mark(unit(), kEntry);
  const Operands in{a, a_scales, b, b_scales, c, m, chunks};
  const int lane = lane_id(), row = (blockIdx.x * kWarps + threadIdx.x / 32) * kRows;
  pdl_wait();
  pdl_launch_dependents();
  stamps.mark(unit(), kReleased);

  float sums[kRows] = {};
#pragma unroll 1
  for (int first = 0; first < chunks; first += kSpanChunks) {
    if (first) __syncthreads();
    span.stage(in, first);
    __syncthreads();
    if (!first) stamps.mark(unit(), kFirstRecord);
    const int end = min(kSpanChunks, chunks - first);
#pragma unroll 1
    for (int chunk = lane * kLaneChunks; chunk < end; chunk += span.kStepChunks)
      Fragment<kRows, kLaneChunks>(in, row, first + chunk).multiply(sums, span, chunk);
  }
  stamps.mark_last(unit(), kLoopDone);

#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const float sum = butterfly_sum<16, 1>(sums[r]);
    if (lane == r) in.store(row + r, sum);
  }
  stamps.mark_last(unit(), kExit);
}

}  // namespace gemv
