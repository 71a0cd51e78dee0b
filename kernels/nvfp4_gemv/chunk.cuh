// Dot products of chunks by dp4a. Twice a code's value is an integer of at most 12, so the sum over
// the 16 codes that share a scale is exact.
#pragma once

#include "operands.cuh"

namespace gemv {

constexpr u32 kSigns = 0x88888888;

// Turns each of the low half's four codes into a byte: twice its value, or 0 if it is negative.
__device__ __forceinline__ u32 positive_part(u32 codes) {
  return prmt(0x03020100, 0x0c080604, codes);
}

// Calls visit(quad, positive part, negative part) on each four codes of a chunk.
template <class Visit>
__device__ __forceinline__ void each_quad(const uint4& chunk, Visit visit) {
  const u32 words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
#pragma unroll
  for (int quad = 0; quad < 8; ++quad) {
    const u32 word = words[quad / 2], shift = 16 * (quad % 2);
    visit(quad, positive_part(word >> shift), positive_part((word ^ kSigns) >> shift));
  }
}

// A chunk of b, expanded once to bytes and then multiplied by the same chunk of many rows.
class VectorChunk {
 public:
  __device__ __forceinline__ VectorChunk(const uint4& codes, u16 scales) {
    constexpr u32 kBias = 0x80808080;  // so that no byte borrows from the next
    each_quad(codes, [&](int quad, u32 positive, u32 negative) {
      doubled_[quad] = (kBias + positive - negative) ^ kBias;
      negated_[quad] = (kBias + negative - positive) ^ kBias;
    });
    const float2 wide = e4m3x2_to_float2(scales);
    quarters_[0] = wide.x / 4, quarters_[1] = wide.y / 4;
  }

  // Only the last addition for each group rounds.
  __device__ __forceinline__ void add_product(float& sum, const uint4& codes, u16 scales) const {
    // An integer that is added to the bits of this float is added to its value.
    constexpr float kMagic = 0x1.8p23f;
    int groups[2] = {__float_as_int(kMagic), __float_as_int(kMagic)};
    each_quad(codes, [&](int quad, int positive, int negative) {
      int& group = groups[quad / 4];
      group = __dp4a(negative, negated_[quad], __dp4a(positive, doubled_[quad], group));
    });
    const auto scaled = [&](int i) {
      return fmaf(__int_as_float(groups[i]), quarters_[i], -kMagic * quarters_[i]);
    };
    const float2 wide = e4m3x2_to_float2(scales);
    sum = fmaf(scaled(1), wide.y, fmaf(scaled(0), wide.x, sum));
  }

 private:
  int doubled_[8], negated_[8];
  float quarters_[2];
};

}  // namespace gemv
