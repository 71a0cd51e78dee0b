// A unit's weights pass through a ring of stages in shared memory. One thread feeds it with bulk
// copies, and every worker takes one record from each stage: its strips, for one step after
// another.
#pragma once

#include "layout.cuh"

namespace w4a8 {

// A place in the ring, and the parity of the turn.
struct RingCursor {
  int stage = 0;
  u32 parity = 0;

  __device__ __forceinline__ void advance() {
    if (++stage == kStages && kRingWraps) stage = 0, parity ^= 1;
  }
};

// One thread calls this.
__device__ __forceinline__ void set_up_ring(Shared& shared) {
#pragma unroll
  for (int stage = 0; stage < kStages; ++stage) {
    barrier_init(shared_address(shared.landed + stage));
    if (kRingWraps) barrier_init(shared_address(shared.freed + stage), kWorkers);
  }
}

// One thread calls this, once the ring is idle and before it is set up again.
__device__ __forceinline__ void take_down_ring(Shared& shared) {
#pragma unroll
  for (int stage = 0; stage < kStages; ++stage) {
    barrier_invalidate(shared_address(shared.landed + stage));
    if (kRingWraps) barrier_invalidate(shared_address(shared.freed + stage));
  }
}

// Asking for all stages at once would gain no bandwidth, but queue in front of all that earlier
// launches are waiting for: their x, their stores, and the flush at their end.
//
// A late trigger leaves no time to spare, so a stage is asked for as soon as an older one lands.
// After an early one the ring is filled by the clock, and not at once: the launch whose place this
// block took has yet to flush. A stage is then refilled as soon as it is free.
class Throttle {
 public:
  __device__ __forceinline__ explicit Throttle(Pace pace)
      : pace_(pace), start_(kEarlyTrigger ? sm_clock() : 0) {}

  __device__ __forceinline__ void wait(int asked, Shared& shared) {
    if (kEarlyTrigger) {
      const u32 due = asked < kStages ? pace_.first_clocks + asked * pace_.stage_clocks : 0;
      while (sm_clock() - start_ < due) {
      }
    } else if (asked >= pace_.stages_in_flight) {
      barrier_wait(shared_address(shared.landed + oldest_.stage), oldest_.parity);
      oldest_.advance();
    }
  }

 private:
  Pace pace_;
  u32 start_;
  RingCursor oldest_;
};

// One thread calls this. It reads weights only, so it needs no PDL wait.
__device__ __forceinline__ void feed_ring(const Problem& problem, const Unit& unit,
                                          Shared& shared) {
  const u64 read_once = evict_first_policy();
  const nvfp4::Record* from =
      problem.weights + u32(unit.first_strip * problem.k_blocks + unit.first_block);
  Throttle throttle(problem.pace);
  RingCursor next;
  int asked = 0;
#pragma unroll 1
  for (int block = 0; block < kSteps * kTeams; block += kTeams) {
    const int blocks = kEvenSlices ? kTeams : min(kTeams, unit.blocks - block);
#pragma unroll 1
    for (int strip = 0; strip < kTileStrips; strip += kTeamWarps, ++asked, next.advance()) {
      const int strips = blocks > 0 ? max(0, min(kTeamWarps, unit.strips - strip)) : 0;
      const u32 landed = shared_address(shared.landed + next.stage);
      throttle.wait(asked, shared);
      if (kRingWraps && asked >= kStages) {
        barrier_wait(shared_address(shared.freed + next.stage), next.parity ^ 1);
        fence_before_bulk_copy();
      }
      barrier_expect(landed, strips * blocks * nvfp4::kRecordBytes);
#pragma unroll
      for (int member = 0; member < kTeamWarps; ++member)
        if (member < strips)
          bulk_copy(shared_address(shared.ring[next.stage][member]),
                    from + u32((strip + member) * problem.k_blocks + block),
                    blocks * nvfp4::kRecordBytes, landed, read_once);
    }
  }
}

// A worker's end of the ring.
class WeightRing {
 public:
  __device__ __forceinline__ WeightRing(const Unit& unit, const Seat& seat, Shared& shared)
      : unit_(unit), seat_(seat), shared_(shared) {}

  // Waits for the next record, which is of this step of the slice. Past the slice's end its
  // weights are zero. Past the tile's edge they are anything, and their sums are never stored.
  __device__ __forceinline__ nvfp4::Packed take(int step) {
    barrier_wait(shared_address(shared_.landed + taken_.stage), taken_.parity);
    const nvfp4::Record& record = shared_.ring[taken_.stage][seat_.member][seat_.team].record;
    taken_.advance();
    return {record, seat_.lane, kEvenSlices || step * kTeams + seat_.team < unit_.blocks};
  }

  // Frees the oldest stages that were taken. Their records must have been multiplied: an arrival
  // can overtake loads from shared memory that are queued behind loads of x.
  __device__ __forceinline__ void release(int stages) {
    if (!kRingWraps) return;
    __syncwarp();
#pragma unroll
    for (int each = 0; each < stages; ++each, freed_.advance())
      if (seat_.lane == 0) barrier_arrive(shared_address(shared_.freed + freed_.stage));
  }

 private:
  const Unit& unit_;
  const Seat& seat_;
  Shared& shared_;
  RingCursor taken_, freed_;
};

}  // namespace w4a8
