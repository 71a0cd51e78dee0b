// NVFP4 GEMM, lane dispatch. layout.cuh has the maths and the partition.
#include "loader.cuh"

namespace gemm {

__device__ __forceinline__ void arrive_as_warp(u32 barrier) {
  __syncwarp();
  if (elect_one()) mbarrier_arrive(barrier);
}

template <class C>
__device__ __forceinline__ void produce(const Problem& problem, const Unit& unit, Shared<C>& shared,
                                        u32 producer) {
  const u32 strip = producer % C::kNarrowStrips, turn = producer / C::kNarrowStrips;
  Loader<C, C::kSwap, C::kNarrowStages> loader(problem, unit, shared.narrow[producer], strip, turn,
                                               C::kTurns);
  loader.start();
#pragma unroll 1
  for (u32 block = turn; block < unit.stages * C::kStageBlocks; block += C::kTurns) {
    // A producer may skip stages, so it works its cursor out and does not advance one.
    const u32 stage = block / C::kStageBlocks % C::kStages,
              pass = block / C::kStageBlocks / C::kStages;
    const u32 to = shared_address(shared.stages[stage][block % C::kStageBlocks]) +
                   2 * strip * kFragmentPitch + 16 * lane_id();
    const auto packed = loader.next();
    if (pass) shared.pipeline.wait_empty({stage, pass % 2});
#pragma unroll
    for (int h = 0; h < min(C::kFragments, 2); ++h)
#pragma unroll
      for (int word = 0; word < 4; ++word)
        stmatrix_x4(to + h * kFragmentPitch + word * kWordBytes, packed.pairs(h, word));
    if (C::kWgmma) fence_proxy_async();
    arrive_as_warp(shared.pipeline.full_barrier({stage}));
  }
}

// Adds kWords words of a k-block, from `first` on. Its narrow operand is at `staged + offset`.
// It waits for the product, and the other warps use the time: a second group in flight needs more
// registers, and is no quicker.
template <class C, class Block>
__device__ __forceinline__ void multiply(typename C::Sums& sums, const Block& wide, int first,
                                         u32 staged, u32 offset) {
  uint4 steps[2 * C::kWords];  // each for 16 of k
#pragma unroll
  for (int word = 0; word < C::kWords; ++word) {
    const uint4 upper = wide.pairs(0, first + word), lower = wide.pairs(1, first + word);
    steps[2 * word] = {upper.x, lower.x, upper.y, lower.y};
    steps[2 * word + 1] = {upper.z, lower.z, upper.w, lower.w};
  }
  offset += first * kWordBytes;
  if constexpr (C::kWgmma) {
    const wgmma::Descriptor narrow = wgmma::Descriptor::of(staged, kFragmentPitch) + offset;
    sums.template add_wgmma<16, false>(steps, narrow, 2 * kMatrixBytes);
  } else {
    constexpr bool kPairsSteps = C::kFragments <= 2;
    const u32 own =
        16 * (kPairsSteps ? lane_id() : lane_id() % 16 + lane_id() / 16 * (kFragmentPitch / 16));
    sums.template add_mma_sync<kPairsSteps>(steps, [&](int step, int fragment) {
      return staged + own + offset + 2 * step * kMatrixBytes + fragment * kFragmentPitch;
    });
  }
}

template <class C>
__device__ __forceinline__ typename C::Sums consume(const Problem& problem, const Unit& unit,
                                                    Shared<C>& shared, u32 warp,
                                                    const Stamps& stamps) {
  Loader<C, !C::kSwap, C::kWideStages> loader(problem, unit, shared.wide[warp], warp, 0, 1);
  loader.start();
  stamps.mark(blockIdx.x, kReleased);
  typename C::Sums sums;
  typename Pipeline<C::kStages>::Cursor cursor;
#pragma unroll 1
  for (int stage = 0; stage < unit.stages; ++stage) {
    const u32 staged = shared_address(shared.stages[cursor.stage]);
#pragma unroll
    for (int block = 0; block < C::kStageBlocks; ++block) {
      const auto packed = loader.next();
      if (block == 0) shared.pipeline.wait_full(cursor);
      if (block == 0 && stage == 0) stamps.mark(blockIdx.x, kFirstRecord);
#pragma unroll
      for (int word = 0; word < 4; word += C::kWords)
        multiply<C>(sums, packed, word, staged, block * C::kStagedBlockBytes);
    }
    arrive_as_warp(shared.pipeline.empty_barrier(cursor));
    cursor.advance();
  }
  stamps.mark_last(blockIdx.x, kLoopDone);
  return sums;
}

// Rearranges a fragment so that a lane's four sums are two pairs of neighbours in y. A strip of B
// has its even columns in one fragment, or in one half of each, and the odd in the other.
template <class C>
__device__ __forceinline__ float4 in_pairs(const typename C::Sums& sums, int index) {
  const float4& own = sums.fragments[index];
  if (C::kSwap) return {own.x, own.z, own.y, own.w};
  const float4 &even = sums.fragments[index & ~1],
               &odd = sums.fragments[index | (C::kFragments > 1)];
  return index % 2 ? float4{even.z, odd.z, even.w, odd.w} : float4{even.x, odd.x, even.y, odd.y};
}

template <class C>
__device__ __forceinline__ void store_fragment(const Problem& problem, const Unit& unit, u32 warp,
                                               u32 index, float4 pairs) {
  using E = Epilogue<C::kFp16 ? Output::f16 : Output::bf16, C::kEvenN>;
  constexpr float kExpandedToSum = nvfp4::kExpandedToWeight * nvfp4::kExpandedToWeight;
  const auto store = [&](int row, int column, float2 sums) {
    const u32 pair = E::convert(E::scale(E::scale(sums, kExpandedToSum), problem.alpha));
    if (row >= problem.m || column >= problem.n) return;
    E::store(problem.y + u32(row * problem.n + column), pair, column, problem.n);
  };
  constexpr bool kSwap = C::kSwap;
  const int g = lane_id() / 4, t = lane_id() % 4;
  const int row = unit.first_row + (kSwap ? 8 * index + 2 * t : 16 * warp + index % 2 * 8 + g);
  const int column = unit.first_column + (kSwap ? 16 * warp + 2 * g : index / 2 * 16 + 4 * t);
  store(row, column, {pairs.x, pairs.y});
  store(row + kSwap, column + 2 * !kSwap, {pairs.z, pairs.w});
}

// Two slices. Each warp keeps half of its fragments in registers, and trades the rest with the same
// warp of the other block, so only half as much passes through shared memory.
template <class C>
__device__ __forceinline__ void write_half(const Problem& problem, const Unit& unit,
                                           Shared<C>& shared, u32 warp,
                                           const typename C::Sums& sums) {
  constexpr int kHalf = C::kFragments / 2;
  const u32 barrier = shared_address(&shared.inbox_full), other = unit.slice ^ 1;
  Fragment* inbox = &shared.inbox[0][0] + warp * kHalf;
  float4 kept[kHalf];
#pragma unroll
  for (int i = 0; i < kHalf; ++i) {
    const float4 low = in_pairs<C>(sums, i), high = in_pairs<C>(sums, kHalf + i);
    kept[i] = other ? low : high;
    st_async(mapa(shared_address(&inbox[i][lane_id()]), other), other ? high : low,
             mapa(barrier, other));
  }
  mbarrier_wait(barrier, 0);
#pragma unroll
  for (int i = 0; i < kHalf; ++i) {
    accumulate(kept[i], inbox[i][lane_id()]);
    store_fragment<C>(problem, unit, warp, unit.slice * kHalf + i, kept[i]);
  }
}

// For all consumers. In a cluster, the producers must arrive at its barrier too.
template <class C>
__device__ __forceinline__ void write_tile(const Problem& problem, const Unit& unit,
                                           Shared<C>& shared, u32 warp, typename C::Sums sums) {
  constexpr int kFragments = C::kFragments;
  if constexpr (!C::kInCluster) {
    const GlobalSplitK<C::kSplitK, kFragments> split_k{problem.partial_sums, problem.tickets};
    const u32 strip = blockIdx.x / C::kSplitK * C::kConsumers + warp;
    if (C::kSplitK > 1 && !split_k.reduce(strip, unit.slice, sums.fragments)) return;
#pragma unroll
    for (int i = 0; i < kFragments; ++i)
      store_fragment<C>(problem, unit, warp, i, in_pairs<C>(sums, i));
  } else if constexpr (C::kTradesHalves) {
    cluster_sync_relaxed();  // the inbox takes the place of the stages
    write_half(problem, unit, shared, warp, sums);
  } else {
    const SplitK<C> cluster{shared};
    cluster_sync_relaxed();
#pragma unroll
    for (int i = 0; i < kFragments; ++i)
      cluster.send(warp * kFragments + i, u32(unit.slice), lane_id(), in_pairs<C>(sums, i));
    cluster.wait();
#pragma unroll
    for (int first = 0; first < cluster.kOwned; first += C::kConsumers) {
      const u32 owned = first + warp, fragment = owned * C::kSplitK + unit.slice;
      if (fragment >= C::kTileFragments) break;
      const float4 sum = cluster.template sum<false>(owned, lane_id());
      store_fragment<C>(problem, unit, fragment / kFragments, fragment % kFragments, sum);
    }
  }
}

template <class C>
__global__ void __launch_bounds__(32 * (C::kConsumers + C::kProducers), C::kBlocksPerSm)
    dispatch(const uint4* a, const u32* a_scales, const Chunk* b, u16* y, float alpha, int m, int n,
             int k, float4* partial_sums, u32* tickets, Stamps stamps) {
  stamps.mark(blockIdx.x, kEntry);
  const Problem problem{a, a_scales, b, y, alpha, m, n, k, partial_sums, tickets};
  const Unit unit = unit_of_block<C>(problem);
  Shared<C>& shared = dynamic_shared<Shared<C>>();
  static_assert(sizeof(shared) <= C::kSharedBytes, "plan.py has left something out");
  if (threadIdx.x == 0) {
    shared.pipeline.init(C::kNarrowStrips * C::kStageBlocks, C::kConsumers);
    if constexpr (C::kInCluster) {
      SplitK<C>::init(shared);
      if (C::kTradesHalves)
        mbarrier_arrive_expect_tx(shared_address(&shared.inbox_full), sizeof(shared.inbox) / 2);
      else
        SplitK<C>::expect(shared, unit.slice);
      fence_mbarrier_init();
    }
  }
  __syncthreads();

  const u32 warp = uniform(threadIdx.x / 32);
  if (warp >= C::kConsumers) {
    produce(problem, unit, shared, warp - C::kConsumers);
    if (C::kInCluster) cluster_arrive_relaxed();
    return;
  }
  write_tile(problem, unit, shared, warp, consume(problem, unit, shared, warp, stamps));
  stamps.mark_last(blockIdx.x, kExit);
}

}  // namespace gemm
