// A warp's own ring of k-blocks of one strip. A lane reads only what it has copied itself.
//
// A strip of either operand gives pairs(h, word): eight bf16 of one of the lane's two rows. Both
// give k in the order in which A's words expand, since weights.py permutes B to match.
#pragma once

#include "layout.cuh"

namespace gemm {

__device__ __forceinline__ u32 codes_address(Record& record, int h) {
  return shared_address(&record.codes[h][lane()]);
}

// Lane 4g + t has rows 2g and 2g + 1 of the strip.
class WeightStrip {
 public:
  using Block = nvfp4::Packed;

  __device__ __forceinline__ WeightStrip(const Problem& problem, const Unit& unit, int strip,
                                         int block, int turns) {
    const u32 strips = u32(problem.n + kStripRows - 1) / kStripRows;
    const u32 own = min(unit.first_column / kStripRows + strip, strips - 1);
    const Record& first = problem.b[block * strips + own];
    codes_ = held(&first.codes[0][lane()]), scales_ = held(&first.scales[lane()]);
    stride_ = turns * strips;
  }

  __device__ __forceinline__ void copy_next(Record& to, bool wanted) {
    if (wanted) {
      copy_async(codes_address(to, 0), codes_);
      copy_async(codes_address(to, 1), codes_ + 32);
      copy_async(shared_address(&to.scales[lane()]), scales_);
    }
    step(codes_), step(scales_);
  }

  __device__ __forceinline__ Block read_next(const Record& from) const {
    return {from, int(lane())};
  }

 private:
  template <class T>
  __device__ __forceinline__ void step(const T*& pointer) const {
    pointer = reinterpret_cast<const T*>(reinterpret_cast<const Record*>(pointer) + stride_);
  }

  const uint4* codes_;
  const u32* scales_;
  u32 stride_;
};

// Lane 4g + t has rows g and g + 8, and the 32 codes from 32t on. A row beyond m repeats the last.
// Its four words of scales, two rows by two atoms, are copied by one lane each.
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
      return min(unit.first_row + strip * kStripRows + 8 * h + lane() / 4, problem.m - 1);
    };
    const u32 pieces = u32(problem.k) / 32, piece = 4 * block + lane() % 4;
    codes_ = problem.a + row(0) * pieces + piece;
    second_row_ = (row(1) - row(0)) * pieces;
    const u32 scaled = row(lane() % 2), atom = scaled / 128 * ((pieces + 1) / 2) + piece / 2;
    scales_ = problem.a_scales + atom * kAtomWords + scaled % 32 * 4 + scaled % 128 / 32;
    to_copy_ = to_read_ = pieces - piece;
  }

  __device__ __forceinline__ void copy_next(Record& to, bool wanted) {
    if (wanted && (!RAGGED_K || to_copy_ > 0)) {
      copy_async(codes_address(to, 0), codes_);
      if (kBothRows) copy_async(codes_address(to, 1), codes_ + second_row_);
    }
    if (wanted && (!RAGGED_K || to_copy_ + int(lane() % 2) > 0))
      copy_async(shared_address(&to.scales[lane()]), scales_);
    codes_ += 4 * turns_, scales_ += 2 * kAtomWords * turns_, to_copy_ -= 4 * turns_;
  }

  // Beyond k the scales are 0, whatever the ring or the padding holds.
  __device__ __forceinline__ Block read_next(const Record& from) {
    const u32 own = from.scales[lane()], other = __shfl_xor_sync(kAllLanes, own, 1);
    u32 scales = pick_bytes(own, other, lane() % 2 ? 0x3276 : 0x5410);
    if (RAGGED_K && to_read_ <= 0) scales = 0;
    to_read_ -= 4 * turns_;
    return {{from.codes[0][lane()], kBothRows ? from.codes[1][lane()] : uint4{}},
            {nvfp4::expand_scales(scales), nvfp4::expand_scales(scales >> 16)}};
  }

 private:
  static constexpr int kAtomWords = 128;
  static constexpr bool kBothRows = kTileM > 8;

  const uint4* codes_;
  const u32* scales_;
  u32 second_row_;
  int turns_, to_copy_, to_read_;  // pieces of 32 codes, from this lane's to the row's end
};

template <bool kIsActivations>
struct StripOf {
  using Type = WeightStrip;
};

template <>
struct StripOf<true> {
  using Type = ActivationStrip;
};

// It gives the slice's k-blocks `turn`, `turn + turns`, and so on.
template <bool kIsActivations, int kRing>
class Feed {
 public:
  using Strip = typename StripOf<kIsActivations>::Type;

  __device__ __forceinline__ Feed(const Problem& problem, const Unit& unit, Record (&ring)[kRing],
                                  int strip, int turn, int turns)
      : strip_(problem, unit, strip, unit.first_block + turn, turns),
        ring_(ring),
        left_(u32(unit.stages * kStageBlocks + turns - 1 - turn) / turns) {}

  // The weights set out before the wait for the previous launch, which may be writing A.
  __device__ __forceinline__ void start() {
    if (kIsActivations) wait_for_previous_launch();
#pragma unroll 1
    for (int slot = 0; slot < kRing; ++slot) fetch(slot);
    if (!kIsActivations) wait_for_previous_launch();
    allow_next_launch();
  }

  __device__ __forceinline__ typename Strip::Block next() {
    wait_for_copies<kRing - 1>();
    const typename Strip::Block block = strip_.read_next(ring_[slot_]);
    fetch(slot_);
    slot_ = slot_ == kRing - 1 ? 0 : slot_ + 1;
    return block;
  }

 private:
  __device__ __forceinline__ void fetch(u32 slot) {
    strip_.copy_next(ring_[slot], left_-- > 0);
    end_copy_group();
  }

  Strip strip_;
  Record (&ring_)[kRing];
  int left_;
  u32 slot_ = 0;
};

}  // namespace gemm
