// What a warp does with its strip of each unit.
#pragma once

#include "output.cuh"
#include "ring.cuh"

namespace gguf {

constexpr int kNarrowest = NARROWEST;  // a unit with few rows halves its tile, down to this
constexpr int kPartOctets = kPartSlabs * kSlabOctets;

struct Multiplier {
  const Problem& problem;
  const Stamps& stamps;
  u32 warp, own_lane = held(lane());
  Format format;
  Cursor cursor;

  template <int kRows = kTileM>
  __device__ __forceinline__ void run(const Unit& unit) {
    if constexpr (kRows > kNarrowest)
      if (unit.rows <= kRows / 2) return run<kRows / 2>(unit);
    Sums<kRows> sums;
    Cursor last;  // is released only once its rows have been read
    const u32 stages = unit.end_stage() - unit.first_stage();
#pragma unroll 1
    for (u32 stage = 0; stage < stages; ++stage)
      add_stage(sums, last, stage == 0, stage + 1 == stages);
    sums.finish();
    stamps.mark_last(blockIdx.x, kLoopDone);
    if (kSlices == 1 || fold(problem, unit, warp, sums))
      write_strip(problem, unit, warp, sums, block_memory().rows[last.stage]);
    last.release(own_lane);
  }

  template <int kRows>
  __device__ __forceinline__ void add_stage(Sums<kRows>& sums, Cursor& last, bool is_first,
                                            bool is_last) {
    constexpr bool kOverlaps = Sums<kRows>::kOverlaps;
    const Shared& shared = block_memory();
    cursor.wait_until_full();
    const Record& record = shared.weights[cursor.stage][warp];
    const Piece<Record> even(record, own_lane, 0), odd(record, own_lane, 1);
    const u32 even_scales = format.scales(even), odd_scales = format.scales(odd);
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
#pragma unroll
      for (int i = 0; i < kPartOctets; ++i) {
        const uint4 a = format.octet(even, even_scales, part * kPartOctets + i, shared.grid);
        const uint4 b = format.octet(odd, odd_scales, part * kPartOctets + i, shared.grid);
        if (part > 0 && i == 0) cursor.wait_until_full();
        sums.add(a, b, shared_address(shared.x[cursor.slot]), i);
        if (kOverlaps && i == 0) last.release(own_lane, part > 0 || !is_first);
      }
      // An arrival can overtake loads that are still queued. wgmma has waited for its operands.
      if (!Sums<kRows>::kWgmma) fence_before_bulk_copy();
      if (!kOverlaps) cursor.release(own_lane, part + 1 < kParts || !is_last);
      last = cursor;
      cursor.advance(part);
    }
  }
};

}  // namespace gguf
