// A consumer warp dequantises its strip of each unit, multiplies it by x, and writes it to y.
#pragma once

#include <mkbench/accumulator.cuh>
#include <mkbench/split_k.cuh>
#include <mkbench/stamps.cuh>

#include "config.cuh"

namespace gguf {

constexpr int kOctetSteps = 2, kSlabOctets = kSlabSteps / kOctetSteps;
constexpr int kStepBytes = kSlabRowBytes / kSlabSteps;

// The sums of a strip by kRows rows of x. In a fragment, lane 4g + t has weight rows 2g (x, y) and
// 2g + 1 (z, w), and rows 2t and 2t + 1 of 8 of x.
template <class C, int kRows>
struct Sums : Accumulator<kRows / 8, wgmma::kF16> {
  static constexpr bool kWgmma = C::kWgmma && kRows > 16;  // for fewer, mma.sync is the quicker
  static constexpr bool kOverlaps = kWgmma && C::kOverlaps;

  // Adds an octet of the lane's even row and of its odd one. x is the address of their stage.
  __device__ __forceinline__ void add(uint4 even, uint4 odd, u32 x, int octet) {
    uint4 steps[kOctetSteps] = {{even.x, odd.x, even.y, odd.y}, {even.z, odd.z, even.w, odd.w}};
    const u32 slab = octet / kSlabOctets * C::kSlabBytes, first = octet % kSlabOctets * kOctetSteps;
    if constexpr (kWgmma) {
      const auto b = wgmma::Descriptor::of_swizzled(x) + (slab + first * kStepBytes);
      this->template add_wgmma<kRows / 8, kOverlaps>(steps, b, kStepBytes);
    } else {
      constexpr bool kPairsSteps = kRows == 8;
      const u32 row = lane_id() % 8 + !kPairsSteps * (lane_id() / 16 * 8);
      const u32 piece = lane_id() / 8 % (2 + 2 * kPairsSteps);
      this->template add_mma_sync<kPairsSteps>(steps, [=](int step, int fragment) {
        const u32 place = 2 * (int(first) + step) + piece ^ lane_id() % 8;
        return x + slab + row * kSlabRowBytes + 16 * place + 8 * fragment * kSlabRowBytes;
      });
    }
  }
};

template <class C>
struct Consumer {
  const Arguments<C>& args;
  const Stamps& stamps;
  u32 warp, own_lane_id = materialise(lane_id());
  typename C::Format format;
  Cursor<C> cursor;

  template <int kRows = C::kTileM>
  __device__ __forceinline__ void run(const Unit<C>& unit) {
    if constexpr (kRows > C::kNarrowestM)
      if (unit.rows <= kRows / 2) return run<kRows / 2>(unit);
    Sums<C, kRows> sums;
    Cursor<C> last;  // is released only once its rows have been read
    const u32 k_tiles = unit.end_k_tile() - unit.first_k_tile();
#pragma unroll 1
    for (u32 i = 0; i < k_tiles; ++i) multiply_k_tile(sums, last, i == 0, i + 1 == k_tiles);
    if constexpr (Sums<C, kRows>::kOverlaps) sums.drain();
    stamps.mark_last(blockIdx.x, kLoopDone);
    const GlobalSplitK<C::kSlices, C::kTileM / 8> split_k{args.partial_sums, args.tickets};
    const u32 strip = unit.tile * C::kConsumerWarps + warp;
    if (C::kSlices == 1 || split_k.reduce(strip, unit.slice, sums.fragments))
      write_strip(unit, sums.fragments, C::shared().rows[last.buffer]);
    last.release(own_lane_id);
  }

  template <int kRows>
  __device__ __forceinline__ void multiply_k_tile(Sums<C, kRows>& sums, Cursor<C>& last,
                                                  bool is_first, bool is_last) {
    constexpr bool kOverlaps = Sums<C, kRows>::kOverlaps;
    constexpr int kStageOctets = C::kStageSlabs * kSlabOctets;
    const auto& shared = C::shared();
    shared.pipeline.wait_full(cursor);
    const auto& chunk = shared.weights[cursor.buffer][warp];
    const Piece<typename C::Chunk> even(chunk, own_lane_id, 0), odd(chunk, own_lane_id, 1);
    const u32 even_scales = format.scales(even), odd_scales = format.scales(odd);
#pragma unroll
    for (int part = 0; part < C::kParts; ++part) {
#pragma unroll
      for (int i = 0; i < kStageOctets; ++i) {
        const uint4 a = format.octet(even, even_scales, part * kStageOctets + i, shared.grid);
        const uint4 b = format.octet(odd, odd_scales, part * kStageOctets + i, shared.grid);
        if (part > 0 && i == 0) shared.pipeline.wait_full(cursor);
        sums.add(a, b, shared_address(shared.x[cursor.stage]), i);
        if (kOverlaps && i == 0) last.release(own_lane_id, part > 0 || !is_first);
      }
      // An arrival can overtake loads that are still queued. wgmma has waited for its operands.
      if (!Sums<C, kRows>::kWgmma) fence_proxy_async();
      if (!kOverlaps) cursor.release(own_lane_id, part + 1 < C::kParts || !is_last);
      last = cursor;
      cursor.advance(part);
    }
  }

  template <int kFragments>
  __device__ __forceinline__ void write_strip(const Unit<C>& unit, const float4 (&sums)[kFragments],
                                              const Row* rows) const {
    using Store = Epilogue<Output::f32, C::kN % 2 == 0, C::kFusion>;
    const u32 weight_row = (unit.first_strip + warp) * kStripRows + lane_id() / 4 * 2;
    const u32 column = C::kFusion == Fusion::swiglu ? weight_row / 2 : weight_row;
    const bool has_second = column + 1 < C::kN;
    float* const y = materialise(args.y + column);
    if (weight_row >= C::kWeightRows) return;
    const auto addend_of = [&](u32 row) {
      return Store::load_addend(args.addend + column + u64(row) * C::kN, has_second);
    };
    float2 addend = C::kFusion == Fusion::bias ? addend_of(unit.expert) : float2{};

    const auto write = [&](u32 at, Row row, float2 pair) {
      const bool wanted = at < unit.rows;
      if (C::kFusion == Fusion::residual) addend = addend_of(wanted ? row.slot : 0);
      pair = Store::scale(pair, row.scale, addend);
      Store::store(y + u64(row.slot) * C::kN, pair, wanted, has_second);
    };
#pragma unroll
    for (int f = 0; f < kFragments; ++f) {
      const u32 at = 8 * f + lane_id() % 4 * 2;
      const uint4 both = *reinterpret_cast<const uint4*>(rows + at);
      write(at, {both.x, __uint_as_float(both.y)}, {sums[f].x, sums[f].z});
      write(at + 1, {both.z, __uint_as_float(both.w)}, {sums[f].y, sums[f].w});
    }
  }
};

}  // namespace gguf
