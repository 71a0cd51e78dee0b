// One block of tiles x ksr independent ones, each of which has one unit and quantises its own slice
// of x. layout.cuh has the maths and the partition.
//
// Where it can, a block takes at most half an SM. In a chain the next launch moves into the other
// half and copies its weights while this one multiplies.
#pragma once

#include "output.cuh"

namespace w4a8 {

// Consumers must not touch an mbarrier before the producer has set it up. It need not wait itself.
template <class C>
__device__ __forceinline__ void sync_after_set_up(bool waits) {
  if (C::kClusterReduction)
    waits ? cluster_sync_relaxed() : cluster_arrive_relaxed();
  else
    waits ? bar_sync<kSetUpBarrier>(C::kWarps) : bar_arrive<kSetUpBarrier>(C::kWarps);
}

template <class C>
__device__ __forceinline__ void set_up_and_produce(const Context<C>& context) {
  if (elect_one()) {
    context.shared.init(StageCopy::kArrivals, C::kConsumers);
    if constexpr (C::kClusterReduction) Reduction<C>::SplitK::init(context.shared);
  }
  if constexpr (C::kClusterReduction) {
    __syncwarp();  // an elected lane's init is a warp-wide instruction, as racecheck sees it
    if (elect_one()) Reduction<C>::SplitK::expect(context.shared, context.unit.slice);
  }
  fence_mbarrier_init();
  __syncwarp();
  if (C::kProducerWarp) sync_after_set_up<C>(false);
  if (StageCopy::takes_part()) produce_weights(context);
}

// The consumers call prologue(context) after the PDL wait, while their first x is on its way.
template <class C, class Prologue>
__device__ __forceinline__ void run_block(const uint4* x, const Problem& problem,
                                          GlobalSplitK<C::kSplitK> split_k, Stamps stamps,
                                          Prologue prologue) {
  if (C::kEarlyTrigger) pdl_launch_dependents();
  // Never taken. It holds an SM to two blocks: see setmaxnreg_inc.
  if (C::kEarlyTrigger && problem.m < 0) setmaxnreg_inc<C::kRegisters>();
  stamps.mark(blockIdx.x, kEntry);
  Shared<C>& shared = Shared<C>::of_block();
  const Position<C> position;
  const Unit<C> unit(problem, uniform(blockIdx.x));
  const Context<C> context{problem, unit, position, shared};

  if (position.produces()) {
    set_up_and_produce(context);
    if (C::kProducerWarp) return;
    __syncwarp();
  }

  XFor<C, true> activations(x, context);
  Reduction<C> reduction(context, split_k);
  sync_after_set_up<C>(true);
  Consumer consumer(activations, context);
  // It runs once. As a loop it keeps ptxas from putting off the work above until after the wait.
#pragma unroll 1
  do {
    pdl_wait();
    activations.fetch(0);
    if (!C::kEarlyTrigger && C::kTriggerStage == 0) pdl_launch_dependents();
  } while (problem.m < 0);
  stamps.mark(unit.index, kReleased);

  prologue(context);
  reduction.on_start();
  reduction.finish(consumer.multiply(reduction, stamps));
  stamps.mark_last(unit.index, kExit);
}

}  // namespace w4a8
