// A pipeline of kStages buffers in shared memory, each with a `full` and an `empty` mbarrier. The
// kernel owns the buffers, and each producer and consumer has a cursor of its own.
//
//   producer                                    consumer
//   pipeline.wait_empty(cursor);                pipeline.wait_full(cursor);
//   fill buffers[cursor.stage];                 read buffers[cursor.stage];
//   arrive at pipeline.full_barrier(cursor);    arrive at pipeline.empty_barrier(cursor);
//   cursor.advance();                           cursor.advance();
#pragma once

#include "block.cuh"

namespace mkbench {

struct NoBuffers {};

// It lies in shared memory, usually as a member of the kernel's own struct. Where that struct's
// address is known only at run time, pass it as Buffers: a barrier's offset then folds into the
// instruction. Index should have the signedness of the kernel's other indices, for the same reason.
// Without kWraps no stage is used twice, and `empty` is never set up.
template <int kStages, bool kWraps = true, class Buffers = NoBuffers, class Index = u32>
struct Pipeline : Buffers {
  struct Cursor {
    Index stage = 0;
    u32 phase = 0;

    __device__ __forceinline__ void advance() {
      if (++stage == kStages && kWraps) stage = 0, phase ^= 1;
    }
  };

  u64 full[kStages], empty[kStages];

  // The block must synchronise after this. Bulk copies and other blocks of the cluster also need
  // fence_mbarrier_init().
  __device__ __forceinline__ void init_stage(u32 stage, u32 full_arrivals, u32 empty_arrivals) {
    mbarrier_init(shared_address(&full[stage]), full_arrivals);
    if (kWraps) mbarrier_init(shared_address(&empty[stage]), empty_arrivals);
  }

  // One thread sets up every stage.
  __device__ __forceinline__ void init(u32 full_arrivals, u32 empty_arrivals) {
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) init_stage(stage, full_arrivals, empty_arrivals);
  }

  // One thread calls this on an idle pipeline, before it is set up again.
  __device__ __forceinline__ void invalidate() {
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) {
      mbarrier_inval(shared_address(&full[stage]));
      if (kWraps) mbarrier_inval(shared_address(&empty[stage]));
    }
  }

  __device__ __forceinline__ u32 full_barrier(Cursor at) const {
    return shared_address(&full[at.stage]);
  }
  __device__ __forceinline__ u32 empty_barrier(Cursor at) const {
    return shared_address(&empty[at.stage]);
  }

  __device__ __forceinline__ void wait_full(Cursor at) const {
    mbarrier_wait(full_barrier(at), at.phase);
  }

  // On the first pass it returns at once, since the phase before the first counts as complete.
  __device__ __forceinline__ void wait_empty(Cursor at) const {
    mbarrier_wait(empty_barrier(at), at.phase ^ 1);
  }
};

}  // namespace mkbench
