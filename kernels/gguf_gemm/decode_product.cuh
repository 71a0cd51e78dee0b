// A chunk of weights times a warp's k tile of x, in two forms. Both give sums of the scaled x.
//
// By band, a column of the tensor-core product is a row of x, and each weight is scaled before it.
//
// One or two rows would leave most columns idle. So by piece, column 2t + r is piece t of row r
// alone. Lane 4g + t then gets the sums of the very pieces whose scales it has, and scales those
// sums in place of its 64 weights. The producers add up the four lanes' sums.
#pragma once

#include "decode_layout.cuh"
#include "decode_x.cuh"

namespace gguf::decoding {

template <class C>
using Loaded = LoadedBand<(C::kRows < 8 ? C::kRows : 8)>;

// Adds the product of one half of octet i, of an even and an odd weight row.
__device__ __forceinline__ void add_half(float4& sum, uint4 even, uint4 odd, const Band& x, int i,
                                         int half) {
  const uint4 weights =
      half ? uint4{even.z, odd.z, even.w, odd.w} : uint4{even.x, odd.x, even.y, odd.y};
  f16::mma_16x8x16(sum, weights, x.steps[2 * i + half].x, x.steps[2 * i + half].y);
}

template <class C>
struct ByBand {
  static constexpr int kBands = C::kBands;
  Band x[kBands];

  __device__ __forceinline__ void arrange(int band) { Loaded<C>::transpose(x[band]); }

  __device__ __forceinline__ void multiply(float4 (&sums)[kBands], const typename C::Format& format,
                                           const typename C::Chunk& chunk) const {
    const Piece even(chunk, lane_id(), 0), odd(chunk, lane_id(), 1);
    const u32 even_scales = format.scales(even), odd_scales = format.scales(odd);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint4 a = format.octet(even, even_scales, i, C::shared().table);
      const uint4 b = format.octet(odd, odd_scales, i, C::shared().table);
#pragma unroll
      for (int each = 0; each < 2 * kBands; ++each)
        add_half(sums[each % kBands], a, b, x[each % kBands], i, each / kBands);
    }
  }
};

template <class C>
struct ByPiece {
  static constexpr Scaling kScaling = C::Format::kScaling;
  Band x[1];
  float4 totals;  // of the lane's pieces of x, which are what an offset multiplies

  __device__ __forceinline__ void arrange(int) {
    Loaded<C>::spread_pieces(x[0]);
    totals = {};
    if constexpr (kScaling == Scaling::step_and_offset) {
      constexpr u32 kOnes = both_halves(0x3c00);
#pragma unroll
      for (const uint2 step : x[0].steps)
        f16::mma_16x8x16(totals, {kOnes, kOnes, kOnes, kOnes}, step.x, step.y);
    }
  }

  __device__ __forceinline__ void multiply(float4 (&sums)[1], const typename C::Format& format,
                                           const typename C::Chunk& chunk) const {
    const Piece even(chunk, lane_id(), 0), odd(chunk, lane_id(), 1);
    const u32 even_scales = format.scales(even), odd_scales = format.scales(odd);
    float4 low = {}, high = totals;  // what each half of the scales multiplies
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint4 a = format.octet(even, Unscaled{}, i, C::shared().table);
      const uint4 b = format.octet(odd, Unscaled{}, i, C::shared().table);
#pragma unroll
      for (int half = 0; half < 2; ++half)
        add_half(kScaling == Scaling::two_steps && i >= 2 ? high : low, a, b, x[0], i, half);
    }
    const auto scaled = [](u32 scales, float low, float high) {
      const float first = f16_to_float(scales) * low;
      return kScaling == Scaling::step ? first : fmaf(f16_to_float(scales >> 16), high, first);
    };
    sums[0].x = scaled(even_scales, low.x, high.x), sums[0].z = scaled(odd_scales, low.z, high.z);
    if (C::kRows > 1)
      sums[0].y = scaled(even_scales, low.y, high.y), sums[0].w = scaled(odd_scales, low.w, high.w);
  }
};

template <class C>
using Product = typename Conditional<C::kByPiece, ByPiece<C>, ByBand<C>>::Type;

}  // namespace gguf::decoding
