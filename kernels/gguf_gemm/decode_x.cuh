// A warp's k tile of eight rows of x, from fp32 in global memory to f16 tensor-core operands.
//
// Each row of the tile is scaled as lane rowscale scales a whole row. A product wants 128 bytes of
// one row in each lane, and such loads would take L1 a cycle for each lane. So the warp loads a row
// at a time, of which lane 4g + t takes step g of piece t, and the lanes then trade steps for rows.
#pragma once

#include "scaling.cuh"

namespace gguf::decoding {

struct Band {
  uint2 steps[8];  // of piece t of column g, which by band is row g
  float2 scales;   // undo the scaling of the two rows whose sums this lane has
};

// Where a lane's four values lie in a row's k tile, counted in fours.
__device__ __forceinline__ u32 own_four() { return lane_id() % 4 * 8 + lane_id() / 4; }

// kRows is a power of two. The operands of the rows beyond it are of no use.
template <int kRows>
struct LoadedBand {
  uint4 rows[kRows];

  // Rows from `count` on are zeros.
  __device__ __forceinline__ void load(const uint4* own, int pitch, int count) {
#pragma unroll
    for (int row = 0; row < kRows; ++row)
      rows[row] = row < count ? load_in_order(own + row * pitch) : uint4{};
  }

  // Whole warps call this. Element r of its steps is then row r's, so spread_pieces() or
  // transpose() must follow.
  __device__ __forceinline__ Band narrowed() const {
    Band band{};
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int exponent = scaling_exponent(__reduce_max_sync(kFullMask, doubled_bits(rows[row])));
      band.steps[row] = narrow(rows[row], two_to(exponent));
      if (row < 2 || lane_id() % 4 == row / 2)
        (row % 2 ? band.scales.y : band.scales.x) = two_to(-exponent);
    }
    return band;
  }

  // For a product by piece: column 2t + r gets piece t of row r, and zeros for the other pieces.
  static __device__ __forceinline__ void spread_pieces(Band& band) {
    const Band rows = band;
    const u32 t = lane_id() % 4;
#pragma unroll
    for (int step = 0; step < 8; ++step) {
      band.steps[step] = {};
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const uint2 got = {__shfl_sync(kFullMask, rows.steps[row].x, 4 * step + t),
                           __shfl_sync(kFullMask, rows.steps[row].y, 4 * step + t)};
        if (lane_id() / 4 == 2 * t + row) band.steps[step] = got;
      }
    }
  }

  // For a product by band. Each level swaps one bit of an element's index with that bit of g.
  static __device__ __forceinline__ void transpose(Band& band) {
#pragma unroll
    for (int level = 0; level < 3; ++level) {
      const int bit = 1 << level;
      const bool upper = lane_id() & 4 * bit;
      const auto trade = [&](u32& low, u32& high) {
        const bool has_high = bit < kRows;
        const u32 got = __shfl_xor_sync(kFullMask, upper || !has_high ? low : high, 4 * bit);
        if (has_high && upper)
          low = got;
        else
          high = got;
      };
#pragma unroll
      for (int i = 0; i < 8; ++i)
        if (!(i & bit) && (i < kRows || i < bit)) {
          trade(band.steps[i].x, band.steps[i + bit].x);
          trade(band.steps[i].y, band.steps[i + bit].y);
        }
    }
  }
};

}  // namespace gguf::decoding
