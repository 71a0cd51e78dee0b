// A warp's loader: its own cp.async pipeline of the chunks of one strip.
//
// A strip of either operand gives pairs(h, word): eight bf16 of one of the lane's two rows. Both
// give k in the order in which A's words expand, since lanes.py permutes B to match.
#pragma once

#include <mkbench/copy_pipeline.cuh>

#include "layout.cuh"

namespace gemm {

__device__ __forceinline__ u32 codes_address(Chunk& chunk, int h) {
  return shared_address(&chunk.codes[h][lane_id()]);
}

// Lane 4g + t has rows 2g and 2g + 1 of the strip.
class WeightStrip {
 public:
  using Block = nvfp4::Packed;

  __device__ __forceinline__ WeightStrip(const Problem& problem, const Unit& unit, int strip,
                                         int block, int turns) {
    const u32 strips = u32(problem.n + kStripRows - 1) / kStripRows;
    const u32 own = min(unit.first_column / kStripRows + strip, strips - 1);
    const Chunk& first = problem.b[block * strips + own];
    codes_ = materialise(&first.codes[0][lane_id()]);
    scales_ = materialise(&first.scales[lane_id()]);
    stride_ = turns * strips;
  }

  __device__ __forceinline__ void copy_next(Chunk& to, bool wanted) {
    if (wanted) {
      cp_async(codes_address(to, 0), codes_);
      cp_async(codes_address(to, 1), codes_ + 32);
      cp_async(shared_address(&to.scales[lane_id()]), scales_);
    }
    step(codes_), step(scales_);
  }

  __device__ __forceinline__ Block read_next(const Chunk& from) const {
    return {from, int(lane_id())};
  }

 private:
  template <class T>
  __device__ __forceinline__ void step(const T*& pointer) const {
    pointer = reinterpret_cast<const T*>(reinterpret_cast<const Chunk*>(pointer) + stride_);
  }

  const uint4* codes_;
  const u32* scales_;
  u32 stride_;
};

// Lane 4g + t has rows g and g + 8, and the 32 codes from 32t on. A row beyond m repeats the last.
// Its four words of scales, two rows by two atoms, are copied by one lane each.
template <class C>
class ActivationStrip {
 public:
  struct Block {
    uint4 codes[2];
    u32 scales[2];

    __device__ __forceinline__ uint4 pairs(int h, int word) const {
      const u32 words[4] = {codes[h].x, codes[h].y, codes[h].z, codes[h].w};
      return nvfp4::expand_stored_word(words[word], repeat_half(scales[h], word >= 2));
    }
  };

  __device__ __forceinline__ ActivationStrip(const Problem& problem, const Unit& unit, int strip,
                                             int block, int turns)
      : turns_(turns) {
    const auto row = [&](int h) -> u32 {
      return min(unit.first_row + strip * kStripRows + 8 * h + lane_id() / 4, problem.m - 1);
    };
    const u32 pieces = u32(problem.k) / 32, piece = 4 * block + lane_id() % 4;
    codes_ = problem.a + row(0) * pieces + piece;
    second_row_ = (row(1) - row(0)) * pieces;
    const u32 scaled = row(lane_id() % 2), atom = scaled / 128 * ((pieces + 1) / 2) + piece / 2;
    scales_ = problem.a_scales + atom * kAtomWords + scaled % 32 * 4 + scaled % 128 / 32;
    to_copy_ = to_read_ = pieces - piece;
  }

  __device__ __forceinline__ void copy_next(Chunk& to, bool wanted) {
    if (wanted && (!C::kRaggedK || to_copy_ > 0)) {
      cp_async(codes_address(to, 0), codes_);
      if (kBothRows) cp_async(codes_address(to, 1), codes_ + second_row_);
    }
    if (wanted && (!C::kRaggedK || to_copy_ + int(lane_id() % 2) > 0))
      cp_async(shared_address(&to.scales[lane_id()]), scales_);
    codes_ += 4 * turns_, scales_ += 2 * kAtomWords * turns_, to_copy_ -= 4 * turns_;
  }

  // Beyond k the scales are 0, whatever the stage or the padding holds.
  __device__ __forceinline__ Block read_next(const Chunk& from) {
    const u32 own = from.scales[lane_id()], other = __shfl_xor_sync(kFullMask, own, 1);
    u32 scales = prmt(own, other, lane_id() % 2 ? 0x3276 : 0x5410);
    if (C::kRaggedK && to_read_ <= 0) scales = 0;
    to_read_ -= 4 * turns_;
    return {{from.codes[0][lane_id()], kBothRows ? from.codes[1][lane_id()] : uint4{}},
            {nvfp4::expand_scales(scales), nvfp4::expand_scales(scales >> 16)}};
  }

 private:
  static constexpr int kAtomWords = 128;
  static constexpr bool kBothRows = C::kTileM > 8;

  const uint4* codes_;
  const u32* scales_;
  u32 second_row_;
  int turns_, to_copy_, to_read_;  // pieces of 32 codes, from this lane's to the row's end
};

// It gives the slice's k-blocks `turn`, `turn + turns`, and so on.
template <class C, bool kIsActivations, int kStages>
class Loader {
 public:
  using Strip = typename Conditional<kIsActivations, ActivationStrip<C>, WeightStrip>::Type;

  __device__ __forceinline__ Loader(const Problem& problem, const Unit& unit,
                                    Chunk (&stages)[kStages], int strip, int turn, int turns)
      : strip_(problem, unit, strip, unit.first_block + turn, turns),
        pipeline_{stages},
        left_(u32(unit.stages * C::kStageBlocks + turns - 1 - turn) / turns) {}

  // The weights set out before the wait for the previous launch, which may be writing A.
  __device__ __forceinline__ void start() {
    if (kIsActivations) pdl_wait();
    pipeline_.template start<Prologue::kLoop>([&](Chunk& to, int) { copy_next(to); });
    if (!kIsActivations) pdl_wait();
    pdl_launch_dependents();
  }

  __device__ __forceinline__ typename Strip::Block next() {
    __builtin_assume(stage_ < kStages);  // so that the pipeline's `% kStages` costs nothing
    const typename Strip::Block block = strip_.read_next(pipeline_.wait(stage_));
    pipeline_.refill(stage_, [&](Chunk& to, int) { copy_next(to); });
    stage_ = stage_ == kStages - 1 ? 0 : stage_ + 1;
    return block;
  }

 private:
  __device__ __forceinline__ void copy_next(Chunk& to) { strip_.copy_next(to, left_-- > 0); }

  Strip strip_;
  CopyPipeline<Chunk, kStages> pipeline_;
  int left_;
  u32 stage_ = 0;
};

}  // namespace gemm
