// What the GEMM can take over from its neighbours. fusions.py describes each to the host.
//
// RMSNorm is split between two launches, since no block has a whole row. The one that writes a row
// h also writes x = h * gain, and a sum of squares for each 16 of h. The one that multiplies x adds
// those up, and divides its sums by the root mean square.
//
// An epilogue takes a lane's two neighbouring columns of one row, in two calls by whole warps:
//
//   load(problem, place)                  reads what it needs, while the sums are being reduced
//   store(problem, place, pair, loaded)   writes, where place.wanted
#pragma once

#include "output.cuh"

namespace w4a8 {

template <class Base, class Epilogue, bool Normed>
struct FusedConfig : Base {
  using Fused = Epilogue;
  static constexpr bool kNormed = Normed;
};

struct FusedOperands {
  const uint4* squares;  // [m][k / 16] fp32, of what x was before its gain
  float eps;

  const u16* residual;  // [m][n]
  const u32* gain;      // [n] bf16, of the next RMSNorm
  u32* gained;          // [m][n] bf16
  float* new_squares;   // [m][n / 16]

  const float2* angles;  // [m][head size / 2]: a cosine and a sine
  const int* slots;      // [m]: where its first KV head's key goes, in tokens of the cache, or -1
  u16* cache;            // [pages][KV heads][page][2 * head size]
};

// ---- RMSNorm.

// One for each row. They lie behind the block's other shared memory.
template <class C>
__device__ __forceinline__ float* inverse_rms(Shared<C>& shared) {
  return reinterpret_cast<float*>(&shared + 1);
}

// The consumers take the rows in turn. Each meets the others at a barrier before it stores.
template <class C>
__device__ __forceinline__ void find_inverse_rms(const Context<C>& context) {
  const auto& [problem, unit, position, shared] = context;
  const int fours = 2 * problem.k_blocks;
  const uint4* squares = problem.fused->squares;
#pragma unroll 1
  for (int row = position.warp; row < problem.m; row += C::kConsumers) {
    const auto four_at = [&](int at) {
      return at < fours ? load_in_order(squares + (row * fours + at)) : uint4{};
    };
    float sum = 0;
#pragma unroll 1
    for (int at = position.lane_id; at < fours + position.lane_id; at += 64) {
      const uint4 both[] = {four_at(at), four_at(at + 32)};
#pragma unroll
      for (const uint4& bits : both) {
        const auto& [a, b, c, d] = reinterpret_cast<const float4&>(bits);
        sum += (a + b) + (c + d);
      }
    }
    const float mean = __fdividef(butterfly_sum<16, 1>(sum), 64 * fours);
    if (position.lane_id == 0) inverse_rms(shared)[row] = rsqrtf(mean + problem.fused->eps);
  }
  __syncwarp();
}

// ---- The epilogues.

struct Place {
  int row, column;
  bool wanted;
};

struct LoadsNothing {
  struct Loaded {};
  static __device__ __forceinline__ Loaded load(const Problem&, Place) { return {}; }
};

// y, as it is.
template <bool kEvenN>
struct Unchanged : LoadsNothing {
  static __device__ __forceinline__ void store(const Problem& problem, Place at, float2 pair,
                                               Loaded) {
    using E = Epilogue<Output::bf16, kEvenN>;
    u16* to = problem.y + u32(at.row * problem.n + at.column);
    if (at.wanted) E::store(to, E::convert(pair), at.column, problem.n);
  }
};

// y[m][n / 2] = silu(gate) * up, where the rows of weights are a gate's and an up's in turn.
struct SwiGlu : LoadsNothing {
  static __device__ __forceinline__ void store(const Problem& problem, Place at, float2 pair,
                                               Loaded) {
    const float value = silu(pair.x) * pair.y;
    if (at.wanted) problem.y[u32(at.row * problem.n + at.column) / 2] = pack_bf16x2(value, value);
  }
};

// y = residual + the product, for an even n. With kFeedsNorm it is whole strips.
template <bool kFeedsNorm>
struct AddResidual {
  struct Loaded {
    u32 residual, gain;
  };

  static __device__ __forceinline__ Loaded load(const Problem& problem, Place at) {
    if (!at.wanted) return {};
    const u16* from = problem.fused->residual + u32(at.row * problem.n + at.column);
    return {load_in_order(reinterpret_cast<const u32*>(from)),
            kFeedsNorm ? load_in_order(problem.fused->gain + u32(at.column) / 2) : 0};
  }

  static __device__ __forceinline__ void store(const Problem& problem, Place at, float2 pair,
                                               Loaded loaded) {
    const float2 before = widen_pair(loaded.residual);
    const u32 sum = pack_bf16x2(before.x + pair.x, before.y + pair.y);
    const u32 index = at.row * problem.n + at.column;
    if (at.wanted) reinterpret_cast<u32*>(problem.y)[index / 2] = sum;
    if constexpr (kFeedsNorm) {
      if (at.wanted) problem.fused->gained[index / 2] = mul2(sum, loaded.gain);
      const auto [first, second] = widen_pair(sum);
      const float squares = butterfly_sum<4, 16>(fmaf(first, first, second * second));
      if (at.wanted && lane_id() < 4) problem.fused->new_squares[index / 16] = squares;
    }
  }
};

// The columns are the queries, the keys and the values. RoPE rotates the first two, of which the
// queries go to y[m][heads * head size], and the keys and values to the cache. Within a head the
// rows of weights are those of its two halves in turn, so that a lane has both ends of a rotation.
template <int kHeadSize, int kHeads, int kKvHeads, int kPage>
struct RotateAndCache {
  static constexpr u32 kHalf = kHeadSize / 2;

  struct Loaded {
    uint2 angle;
    int slot;
  };

  static __device__ __forceinline__ Loaded load(const Problem& problem, Place at) {
    if (!at.wanted) return {};
    const float2* angle = problem.fused->angles + (at.row * kHalf + u32(at.column) / 2 % kHalf);
    return {load_in_order(reinterpret_cast<const uint2*>(angle)),
            int(load_in_order(reinterpret_cast<const u32*>(problem.fused->slots + at.row)))};
  }

  static __device__ __forceinline__ void store(const Problem& problem, Place at, float2 pair,
                                               Loaded loaded) {
    const u32 head = u32(at.column) / kHeadSize, within = u32(at.column) / 2 % kHalf;
    const bool is_query = head < kHeads, is_value = head >= kHeads + kKvHeads;
    const float cos = __uint_as_float(loaded.angle.x), sin = __uint_as_float(loaded.angle.y);
    if (!is_value) pair = {pair.x * cos - pair.y * sin, pair.y * cos + pair.x * sin};
    const u32 token = loaded.slot + (head - kHeads - is_value * kKvHeads) * kPage;
    u16* to = is_query ? problem.y + (at.row * kHeads + head) * kHeadSize
                       : problem.fused->cache + (2 * u64(token) + is_value) * kHeadSize;
    const u32 both = pack_bf16x2(pair.x, pair.y);
    if (at.wanted && (is_query || loaded.slot >= 0))
      to[within] = both, to[kHalf + within] = both >> 16;
  }
};

template <class C, class Fused>
class Destination {
 public:
  __device__ __forceinline__ Destination(const Context<C>& context, u32 fragment)
      : problem_(context.problem), inverse_rms_(inverse_rms(context.shared)) {
    const auto& [problem, unit, position, shared] = context;
    const int strip = fragment / C::kBands;
    row_ = first_row(position, fragment);
    column_ = first_column(position, unit.first_strip + strip);
    if (strip >= unit.strips) column_ = problem.n;
  }

  __device__ __forceinline__ void precompute() {}

  __device__ __forceinline__ Destination& load() {
#pragma unroll
    for (int row = 0; row < kRows; ++row) loaded_[row] = Fused::load(problem_, place(row));
    return *this;
  }

  __device__ __forceinline__ void store(float4 sum) const {
    if (C::kOneRow) sum.x = butterfly_sum<1, 2>(sum.x), sum.z = butterfly_sum<1, 2>(sum.z);
    const float2 pairs[] = {{sum.x, sum.z}, {sum.y, sum.w}};
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const Place at = place(row);
      float factor = problem_.alpha * nvfp4::kExpandedToWeight;
      if (C::kNormed && at.wanted) factor *= inverse_rms_[at.row];
      Fused::store(problem_, at, {pairs[row].x * factor, pairs[row].y * factor}, loaded_[row]);
    }
  }

 private:
  static constexpr int kRows = C::kOneRow ? 1 : 2;

  __device__ __forceinline__ Place place(int row) const {
    return {row_ + row, column_, row_ + row < problem_.m && column_ < problem_.n};
  }

  const Problem& problem_;
  const float* inverse_rms_;
  int row_, column_;
  typename Fused::Loaded loaded_[kRows] = {};
};

}  // namespace w4a8
