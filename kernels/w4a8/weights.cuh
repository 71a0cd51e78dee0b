// Each warp streams its own weights through its own ring of stages. No other warp reads them, so
// a stage is free again as soon as its warp has read it, and no block-wide barrier is needed.
#pragma once

#include "layout.cuh"

namespace w4a8 {

// One k-block of a warp's weights. Form is nvfp4::Packed or nvfp4::Expanded.
template <class Form>
struct WarpWeights {
  Form strips[kWarpStrips];
};

class WeightRing {
 public:
  __device__ __forceinline__ WeightRing(Shared& shared, const Seat& seat)
      : space_(shared.warps + seat.warp),
        landed_(shared_address(shared.landed + seat.warp)),
        lane_(seat.lane) {
    if (seat.warp < kWorkers && elect_one())
      for (int stage = 0; stage < kStages; ++stage) barrier_init(barrier(stage));
    barrier_publish();
    __syncwarp();
  }

  // Fills the ring for a unit. It reads weights only, so it may run before the PDL wait.
  __device__ __forceinline__ void start(const Problem& problem, const Unit& unit,
                                        const Seat& seat) {
    const int strip = unit.first_strip + seat.n_warp * kWarpStrips;
    const bool works = seat.warp < kWorkers && strip < unit.end_strip;
    steps_ = works ? u32(unit.blocks - seat.k_warp + kKWarps - 1) / kKWarps : 0;
    step_ = stage_ = 0;
#pragma unroll
    for (int s = 0; s < kWarpStrips; ++s) {
      // Past the tile's edge a warp repeats the last strip, and its sums are never stored.
      const size_t row = min(strip + s, unit.end_strip - 1);
      from_[s] = problem.weights + row * problem.k_blocks + unit.first_block + seat.k_warp;
    }
    if (elect_one()) {
#pragma unroll
      for (int step = 0; step < kStages; ++step)
        if (step < steps_) request(step, step);
      // The next turn of the ring is asked for only after the PDL wait. Let it come from L2.
#pragma unroll
      for (int step = kStages; step < 2 * kStages && step < kMostSteps; ++step)
#pragma unroll
        for (int s = 0; s < kWarpStrips; ++s)
          if (step < steps_) prefetch_to_l2(from_[s] + step * kKWarps, nvfp4::kRecordBytes);
    }
    __syncwarp();
  }

  __device__ __forceinline__ bool has_work() const { return steps_ > 0; }

  // Waits for the warp's next k-block and reads it. release() must follow.
  template <class Form>
  __device__ __forceinline__ WarpWeights<Form> take() const {
    barrier_wait(barrier(stage_), parities_ >> stage_ & 1);
    WarpWeights<Form> weights;
#pragma unroll
    for (int s = 0; s < kWarpStrips; ++s)
      weights.strips[s] = Form(space_->stages[stage_][s], lane_);
    return weights;
  }

  __device__ __forceinline__ void release() {
    if (kWraps && step_ + kStages < steps_) {
      __syncwarp();
      if (elect_one()) request(step_ + kStages, stage_);
    }
    if (kWraps || kSeveralUnits) parities_ ^= 1u << stage_;
    ++step_;
    stage_ = kWraps && stage_ + 1 == kStages ? 0 : stage_ + 1;
  }

 private:
  static constexpr int kMostSteps = (kSliceBlocks + kKWarps - 1) / kKWarps;
  static constexpr bool kWraps = kStages < kMostSteps;

  __device__ __forceinline__ u32 barrier(int stage) const { return landed_ + 8 * stage; }

  __device__ __forceinline__ void request(int step, int stage) const {
    barrier_expect(barrier(stage), kWarpStrips * nvfp4::kRecordBytes);
#pragma unroll
    for (int s = 0; s < kWarpStrips; ++s)
      bulk_copy(shared_address(&space_->stages[stage][s]), from_[s] + step * kKWarps,
                nvfp4::kRecordBytes, barrier(stage));
  }

  WarpSpace* space_;
  u32 landed_;
  int lane_;
  const nvfp4::Record* from_[kWarpStrips];
  int steps_, step_, stage_;
  u32 parities_ = 0;
};

}  // namespace w4a8
