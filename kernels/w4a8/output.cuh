// From a consumer's sums to y, by either form of the split-K reduction. Both give the same bits.
#pragma once

#include <mkbench/epilogue.cuh>

#include "consumer.cuh"

namespace w4a8 {

// A lane has two rows by two columns of a fragment. These give the first of each.
template <class C>
__device__ __forceinline__ int first_row(const Position<C>& position, u32 fragment) {
  return fragment % C::kBands * 8 + position.lane_id % 4 * 2;
}

template <class C>
__device__ __forceinline__ int first_column(const Position<C>& position, int strip) {
  return strip * nvfp4::kStripColumns + position.lane_id / 4 * 2;
}

// Where a lane's part of one fragment goes. load() comes before store(), and after the PDL wait.
template <class C, class Fused = typename C::Fused>
class Destination;

template <class C>
class Destination<C, NothingFused> {
 public:
  __device__ __forceinline__ Destination(const Context<C>& context, u32 fragment)
      : scale_(context.problem.alpha * nvfp4::kExpandedToWeight) {
    const auto& [problem, unit, position, shared] = context;
    const int strip = fragment / C::kBands;
    const int row = first_row(position, fragment);
    const int column = first_column(position, unit.first_strip + strip);
    columns_ = strip < unit.strips ? problem.n - column : 0;
    rows_ = problem.m - row;
    to_ = problem.y + u32(row * problem.n + column);
    pitch_ = problem.n;
  }

  // Where registers are spare, works the address out now, and not when the sums are waiting for it.
  __device__ __forceinline__ void precompute() {
    if (C::kWarpFragments <= 4 && C::kConsumers <= 8) to_ = materialise(to_);
  }

  __device__ __forceinline__ Destination& load() { return *this; }

  // Whole warps call this.
  __device__ __forceinline__ void store(float4 sum) const {
    if (C::kOneRow) sum.x = butterfly_sum<1, 2>(sum.x), sum.z = butterfly_sum<1, 2>(sum.z);
    using E = Epilogue<Output::bf16, C::kEvenN>;
    const u32 pairs[2] = {E::convert(E::scale({sum.x, sum.z}, scale_)),
                          E::convert(E::scale({sum.y, sum.w}, scale_))};
#pragma unroll
    for (int row = 0; row < (C::kOneRow ? 1 : 2); ++row) {
      u16* to = to_ + row * pitch_;
      __builtin_assume(__isGlobal(to));
      if (columns_ < 1 || row >= rows_) continue;
      E::store(to, pairs[row], 0, columns_);
    }
  }

 private:
  u16* to_;
  int pitch_, rows_, columns_;  // the rows and columns are those left in y, from here on
  float scale_;
};

// The global form, with early tickets. With a single slice it stores the sums as they are.
template <class C, bool = C::kClusterReduction>
class Reduction {
 public:
  __device__ __forceinline__ Reduction(const Context<C>& context, GlobalSplitK<C::kSplitK> split_k)
      : context_(context), split_k_(split_k), first_(destination(0)) {
    if (C::kSplitK == 1) first_.precompute();
  }

  // Each slice takes the tickets of its own share of the fragments late, which spreads the adding
  // over SMs.
  __device__ __forceinline__ void on_start() { take_tickets(false); }
  __device__ __forceinline__ void on_x_staged() { take_tickets(true); }
  __device__ __forceinline__ void on_loop_done() {
    if (C::kSplitK == 1) first_.load();
  }

  __device__ __forceinline__ void finish(const Sums<C>& sums) const {
#pragma unroll
    for (int f = 0; f < Sums<C>::kCount; ++f) {
      if (fragment(f) >= C::kTileFragments) break;
      if (C::kSplitK == 1)
        (f == 0 ? first_ : destination(f).load()).store(sums.fragments[f]);
      else
        split_k_.publish(in_grid(fragment(f)), context_.unit.slice, context_.position.lane_id,
                         sums.fragments[f]);
    }
    if (C::kSplitK == 1) return;
    for (u32 mine = __ballot_sync(kFullMask, split_k_.is_last(ticket_)); mine; mine &= mine - 1) {
      const int f = __ffs(mine) - 1;
      destination(f).load().store(
          split_k_.poll_and_sum(in_grid(fragment(f)), context_.position.lane_id));
    }
  }

 private:
  __device__ __forceinline__ u32 fragment(int f) const {
    return Sums<C>::number(context_.position, f);
  }
  __device__ __forceinline__ u32 in_grid(u32 fragment) const {
    return context_.unit.tile * C::kTileFragments + fragment;
  }
  __device__ __forceinline__ Destination<C> destination(int f) const {
    return {context_, fragment(f)};
  }

  // Lane f takes the ticket of the warp's fragment f.
  __device__ __forceinline__ void take_tickets(bool own_share) {
    static_assert(Sums<C>::kCount <= 32);
    const int f = context_.position.lane_id;
    const u32 mine = fragment(f);
    if (C::kSplitK == 1 || f >= Sums<C>::kCount || mine >= C::kTileFragments) return;
    if ((mine % C::kSplitK == context_.unit.slice) == own_share)
      ticket_ = split_k_.take_ticket_early(context_.unit.tile * C::kTileFragments, mine);
  }

  const Context<C> context_;
  GlobalSplitK<C::kSplitK> split_k_;
  Destination<C> first_;
  u32 ticket_ = 0;
};

// The cluster form, which needs no global scratch. The consumers take the fragments that their
// block owns in turn. The loop is not nvfp4_gemm's, since here the inbox has memory of its own, so
// no cluster barrier precedes the sends, and each address is worked out before the wait.
template <class C>
class Reduction<C, true> {
 public:
  using SplitK = ClusterSplitK<C::kSplitK, C::kTileFragments, Shared<C>>;

  __device__ __forceinline__ Reduction(const Context<C>& context, GlobalSplitK<C::kSplitK>)
      : context_(context), first_(destination(context.position.warp)) {
    first_.precompute();
  }

  __device__ __forceinline__ void on_start() {}
  __device__ __forceinline__ void on_x_staged() {}
  __device__ __forceinline__ void on_loop_done() { first_.load(); }

  __device__ __forceinline__ void finish(const Sums<C>& sums) const {
    const int lane_id = context_.position.lane_id;
    const SplitK cluster{context_.shared};
#pragma unroll
    for (int f = 0; f < Sums<C>::kCount; ++f) {
      const u32 fragment = Sums<C>::number(context_.position, f);
      if (!cluster.template send<true>(fragment, context_.unit.slice, lane_id, sums.fragments[f]))
        break;
    }
#pragma unroll
    for (int first = 0; first < cluster.kOwned; first += C::kConsumers) {
      const int owned = first + context_.position.warp;
      if (owned * C::kSplitK + context_.unit.slice >= C::kTileFragments) break;
      const Destination<C> to = first == 0 ? first_ : destination(owned).load();
      cluster.wait();
      to.store(cluster.template sum<true>(owned, lane_id));
    }
  }

 private:
  __device__ __forceinline__ Destination<C> destination(int owned) const {
    return {context_, u32(owned * C::kSplitK + context_.unit.slice)};
  }

  const Context<C> context_;
  Destination<C> first_;
};

}  // namespace w4a8
