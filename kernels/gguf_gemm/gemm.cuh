// y = epilogue(x W^T), from staged activations and packed GGUF weights.
//
// The blocks take units in turn. A unit is a tile and a split-K slice. The tensor cores take the
// weights from registers, where they are dequantised, and x from shared memory.
//
//   4 producer warps:  weights and x -> a pipeline, which runs on from unit to unit
//   consumer warps:    the pipeline -> dequantise -> multiply -> split-K reduction -> epilogue -> y
//
// There is a consumer warp for each strip of 16 rows of weights. The dense and the routed kernel
// each bring a scheduler, which says which units there are and how x arrives:
//
//   kUnitsAreKnown        before the previous launch has ended
//   kArrivals             with which x fills a stage
//   weights_are_shared()  by several tiles, so that L2 should keep them
//   for_each(f)           calls f with each of the block's units
//   load_x(producer)      is what all producer warps but the last do
//   finish(warp)          is what a consumer warp does after its units
#pragma once

#include <mkbench/stage_copy.cuh>

#include "consumer.cuh"

namespace gguf {

template <class C>
__device__ __forceinline__ void set_up(const Arguments<C>& args, u32 x_arrivals) {
  if (threadIdx.x < C::kStages) {
    C::shared().pipeline.init_stage(threadIdx.x, StageCopy::kArrivals + x_arrivals,
                                    Cursor<C>::kEmptyArrivals);
    fence_mbarrier_init();
  }
  if constexpr (C::Format::kTableWords > 0)
    fill_table<C::kThreads>(typename C::Format(), C::shared().grid, args.grid);
  __syncthreads();
  if (C::kCluster > 1) cluster_sync_relaxed();
}

template <class C, class Scheduler>
__device__ __forceinline__ void load_weights(const Arguments<C>& args, const Scheduler& scheduler) {
  const u64 policy = scheduler.weights_are_shared() ? evict_normal_policy() : evict_first_policy();
  Cursor<C> cursor;
  scheduler.for_each([&](const Unit<C>& unit) {
    auto& shared = C::shared();
    const u32 strips = max(0, min(C::kConsumerWarps, C::kStrips - int(unit.first_strip)));
    const u32 bytes = strips * sizeof(typename C::Chunk);
#pragma unroll 1
    for (u32 k_tile = unit.first_k_tile(); k_tile < unit.end_k_tile(); ++k_tile) {
      const u64 first = u64(unit.expert * C::kKTiles + k_tile) * C::kStrips + unit.first_strip;
#pragma unroll
      for (int part = 0; part < C::kParts; cursor.advance(part++)) {
        shared.pipeline.wait_empty(cursor);
        if (!StageCopy::takes_part()) continue;
        const u32 to = shared_address(shared.weights[cursor.buffer]);
        const StageCopy copy(shared.pipeline.full_barrier(cursor), part == 0 ? bytes : 0);
        if (part == 0 && (C::kCluster == 1 || bytes))
          copy.add(to, args.weights + first, bytes, policy);
        copy.end();
      }
    }
  });
}

template <class C, class Scheduler>
__device__ __forceinline__ void produce(const Arguments<C>& args, const Scheduler& scheduler,
                                        u32 producer) {
  if constexpr (C::kProducerRegisters > 0) setmaxnreg_dec<C::kProducerRegisters>();
  const bool has_weights = producer == kProducerWarps - 1;
  if (!has_weights || !Scheduler::kUnitsAreKnown) pdl_wait();
  if (has_weights)
    load_weights(args, scheduler);
  else
    scheduler.load_x(producer);
  StageCopy::drain();
}

template <class C, class Scheduler>
__device__ __forceinline__ void consume(const Arguments<C>& args, const Scheduler& scheduler,
                                        u32 warp, const Stamps& stamps) {
  if constexpr (C::kProducerRegisters > 0) setmaxnreg_inc<C::kConsumerRegisters>();
  pdl_wait();
  pdl_launch_dependents();
  stamps.mark(blockIdx.x, kReleased);
  Consumer<C> consumer{args, stamps, warp};
  bool marks = Stamps::kOn;
  scheduler.for_each([&](const Unit<C>& unit) {
    if (marks)
      C::shared().pipeline.wait_full(consumer.cursor), stamps.mark(blockIdx.x, kFirstRecord);
    marks = false;
    consumer.run(unit);
  });
  if (marks) stamps.mark(blockIdx.x, kFirstRecord), stamps.mark(blockIdx.x, kLoopDone);  // no unit
  scheduler.finish(warp);
  stamps.mark_last(blockIdx.x, kExit);
}

template <class C, class Scheduler>
__device__ __forceinline__ void run_block(const Arguments<C>& args, const Scheduler& scheduler,
                                          const Stamps& stamps) {
  stamps.mark(blockIdx.x, kEntry);
  set_up(args, Scheduler::kArrivals);
  if (const u32 warp = uniform(threadIdx.x / 32); warp >= C::kConsumerWarps)
    produce(args, scheduler, warp - C::kConsumerWarps);
  else
    consume(args, scheduler, warp, stamps);
}

}  // namespace gguf
