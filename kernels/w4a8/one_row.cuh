// The product for one row of x, which would leave seven of the tensor core's eight columns idle.
// Here they keep a k-block's eight scale groups apart, so that a scale multiplies one sum and not
// 16 weights.
//
// In one mma.sync, lanes 4g + t have weights of group t, or else of group 4 + t. Column 2t takes
// the first group's x from those lanes and zeros from the others, and column 2t + 1 the second's.
// Both columns' sums come out in lanes 4g + t, which have those groups' scales.
//
// So a lane sums a quarter of k, until Destination adds up the four lanes' sums.
#pragma once

#include "operands.cuh"

namespace w4a8 {

// Codes count 2^-126. With these two factors a sum counts 2^-7, as one of expanded weights does.
constexpr u32 kXFactor = both_halves(0x6f80);  // 2^96
constexpr u32 kScaleTop = 0x40000000;          // above a stored scale, which then counts 2^23

// One lane's share of a chunk, with its scales apart as fp32.
class PackedCodes {
 public:
  PackedCodes() = default;

  // Unless it is `wanted`, the scales are zeros.
  __device__ __forceinline__ PackedCodes(const nvfp4::Chunk& chunk, int lane_id, bool wanted)
      : words_{chunk.codes[0][lane_id], chunk.codes[1][lane_id]},
        scales_(chunk.scales[lane_id]),
        wanted_(wanted) {}

  __device__ __forceinline__ uint4 pairs(int h, int word) const {
    const u32 words[4] = {words_[h].x, words_[h].y, words_[h].z, words_[h].w};
    return nvfp4::codes_in(words[word]);
  }

  // A stored scale is bits 20 to 27 of its fp32.
  __device__ __forceinline__ float scale(int h, int half) const {
    const int up = 16 - 16 * half - 8 * h;
    const u32 placed = up < 0 ? nvfp4::rotate_right(scales_, -up) : scales_ << up;
    return __uint_as_float(lop3_and_or(placed, wanted_ ? 0x0ff00000 : 0, wanted_ ? kScaleTop : 0));
  }

 private:
  uint4 words_[2];
  u32 scales_;
  bool wanted_;
};

// The same, expanded beforehand into 36 registers.
class ExpandedCodes {
 public:
  ExpandedCodes() = default;

  __device__ __forceinline__ explicit ExpandedCodes(const PackedCodes& packed) {
#pragma unroll
    for (int h = 0; h < 2; ++h)
#pragma unroll
      for (int word = 0; word < 4; ++word)
        pairs_[h][word] = packed.pairs(h, word), scales_[h][word / 2] = packed.scale(h, word / 2);
  }

  __device__ __forceinline__ uint4 pairs(int h, int word) const { return pairs_[h][word]; }
  __device__ __forceinline__ float scale(int h, int half) const { return scales_[h][half]; }

 private:
  uint4 pairs_[2][4];
  float scales_[2][2];
};

// A consumer's x, with the calls of Activations. The whole warp quantises a k-block, four values to
// a lane, and the eight lanes that need it read a group each back from shared memory.
template <class C>
class OneRow {
 public:
  // Of one k-block: a lane's group as e4m3 values times 2^96, or zeros, and the k-block's scale.
  struct Operand {
    uint4 runs[2];
    float scale;
  };

  __device__ __forceinline__ OneRow(const uint4* x, const Context<C>& context)
      : staged_(context.shared.x[context.position.warp_k]), lane_id_(context.position.lane_id) {
    const auto& [problem, unit, position, shared] = context;
    const int block = C::kEvenSlices ? position.warp_k : min(position.warp_k, unit.blocks - 1);
    const u32 four = 32 * (unit.first_block + block) + lane_id_;
    from_ = materialise(reinterpret_cast<const uint2*>(x) + four);
    blocks_beyond_ = unit.blocks - 1 - block;
  }

  __device__ __forceinline__ void fetch(int round) {
#pragma unroll
    for (int step = 0; step < C::kRoundSteps; ++step) {
      const int on = (round * C::kRoundSteps + step) * C::kWarpsK;
      fetched_[step] = load_in_order(from_ + 32 * (C::kEvenSlices ? on : min(on, blocks_beyond_)));
    }
  }

  __device__ __forceinline__ void stage(int) {
    if (C::kRounds > 1) __syncwarp();  // other lanes have been reading the last round
#pragma unroll
    for (int step = 0; step < C::kRoundSteps; ++step) {
      const uint2 four = fetched_[step];
      const u32 larger = max_magnitude2(four.x, four.y);
      const u32 own = max_magnitude2(repeat_half(larger, false), repeat_half(larger, true));
      const u32 scale = scale_for(__reduce_max_sync(kFullMask, own & both_halves(0x7fff)));
      reinterpret_cast<uint2*>(staged_[step])[lane_id_] = {round_pair(four.x, scale, kXFactor),
                                                           round_pair(four.y, scale, kXFactor)};
      scales_[step] = __uint_as_float(scale << 16);
    }
  }

  __device__ __forceinline__ void sync_group() const { __syncwarp(); }

  __device__ __forceinline__ Operand operand(int step) const {
    const u32 column = u32(lane_id_) / 4, t = u32(lane_id_) % 4;
    const uint4* group = staged_[step] + (column % 2 * kRunsPerBlock / 2 + 2 * t);
    const bool wanted = column / 2 == t;
    return {{wanted ? group[0] : uint4{}, wanted ? group[1] : uint4{}}, scales_[step]};
  }

 private:
  uint4 (&staged_)[C::kRoundSteps][kRunsPerBlock];
  int lane_id_, blocks_beyond_;
  const uint2* from_;
  uint2 fetched_[C::kRoundSteps];
  float scales_[C::kRoundSteps];
};

// It has the members of BandProduct.
template <class C>
class OneRowProduct {
 public:
  using Packed = PackedCodes;
  using Expanded = ExpandedCodes;

  __device__ __forceinline__ explicit OneRowProduct(const OneRow<C>& x) : x_(x) {}

  template <int kFirst, int kCount, class Form>
  __device__ __forceinline__ void add(const Form* chunks) {
#pragma unroll
    for (int c = 0; c < kCount; ++c) {
      const int step = (kFirst + c) / C::kWarpStrips, strip = (kFirst + c) % C::kWarpStrips;
      if (strip == 0) operand_ = x_.operand(step);
      float2& sum = sums_[strip];
      add_chunk(chunks[c], sum);
      // ptxas would put all scaling off to the round's end, and hold eight registers for a chunk.
      if (kFirst + c + kPutOff < C::kRoundChunks)
        sum = {materialise_float(sum.x), materialise_float(sum.y)};
    }
  }

  // Adding zero makes new values, or the sums would hold a fragment's four registers throughout.
  __device__ __forceinline__ float4 sum(int strip) const {
    return {sums_[strip].x + 0.f, 0, sums_[strip].y + 0.f, 0};
  }

 private:
  static constexpr int kPutOff = 2;  // a round's last chunks, whose scaling may wait

  // Both halves of the k-block meet the same x, so each has one column of a lane's two that counts.
  template <class Form>
  __device__ __forceinline__ void add_chunk(const Form& chunk, float2& sum) const {
    float4 halves[2] = {};
#pragma unroll
    for (int order = 0; order < 4; ++order) {
      const int half = order % 2, word = 2 * half + order / 2;
      const uint4 even = chunk.pairs(0, word), odd = chunk.pairs(1, word);
      const uint4 run = operand_.runs[word % 2];
      mma_16x8x16(halves[half], even.x, odd.x, even.y, odd.y, run.x, run.y);
      mma_16x8x16(halves[half], even.z, odd.z, even.w, odd.w, run.z, run.w);
    }
    const auto scaled = [&](int h, float first, float second) {
      return fmaf(second, chunk.scale(h, 1), first * chunk.scale(h, 0));
    };
    sum.x = fmaf(scaled(0, halves[0].x, halves[1].y), operand_.scale, sum.x);
    sum.y = fmaf(scaled(1, halves[0].z, halves[1].w), operand_.scale, sum.y);
  }

  const OneRow<C>& x_;
  typename OneRow<C>::Operand operand_;
  float2 sums_[C::kWarpStrips] = {};  // of columns 2g and 2g + 1
};

}  // namespace w4a8
