// Split-K reductions. Each of kSlices blocks has multiplied one slice of k, and their partial sums
// are added in slice order, so that the bits do not depend on which block ends first.
//
// They move fragments: a float4 in each lane of a warp. Whole warps call them, unless noted.
#pragma once

#include "block.cuh"

namespace mkbench {

using Fragment = float4[32];

__device__ __forceinline__ void accumulate(float4& sum, const float4& term) {
  sum.x += term.x, sum.y += term.y, sum.z += term.z, sum.w += term.w;
}

// The global form. Every slice leaves its sums in L2 and takes a ticket, and the warp with the last
// ticket adds them. One ticket covers a group of kFragments, which one warp of each slice holds.
template <int kSlices, int kFragments = 1>
struct GlobalSplitK {
  float4* partials;  // [groups][kSlices][kFragments][32]
  u32* tickets;      // [groups], zero between launches: the last ticket wraps the counter

  // Returns whether this warp was the last. If so, `sums` then holds the total.
  template <int kCount>
  __device__ __forceinline__ bool reduce(u32 group, u32 slice, float4 (&sums)[kCount]) const {
    static_assert(kCount <= kFragments);
    float4* const first = partial(group, 0, lane_id());
#pragma unroll
    for (int f = 0; f < kCount; ++f) __stcg(first + slice * kSlicePitch + 32 * f, sums[f]);
    __syncwarp();
    u32 ticket = 0;
    if (lane_id() == 0) ticket = atom_inc_acq_rel(tickets + group, kSlices - 1);
    __syncwarp();
    if (!is_last(uniform(ticket))) return false;

#pragma unroll
    for (float4& sum : sums) sum = {};
#pragma unroll(kCount <= 2 ? kSlices : 1)
    for (int each = 0; each < kSlices; ++each)
#pragma unroll
      for (int f = 0; f < kCount; ++f)
        accumulate(sums[f], __ldcg(first + each * kSlicePitch + 32 * f));
    return true;
  }

  // ---- reduce() makes four trips to L2 in a row: store, fence, ticket, load. That is too slow for
  // a kernel of a few microseconds, which calls the three steps below instead. It takes its ticket
  // before it multiplies, and a sum is never stored as all zero bits, so the last slice just polls
  // until every word has come. It waits only for slices that are already running and that publish
  // before they poll, so no order of blocks can hang it. The price is that `partials` must be zero
  // between launches too, which doubles the stores.

  // One lane calls this, for group first + offset.
  __device__ __forceinline__ u32 take_ticket_early(int first, u32 offset) const {
    return atomicInc(tickets + first + offset, kSlices - 1);
  }

  __device__ __forceinline__ void publish(u32 group, int slice, int lane_id, float4 sum,
                                          int fragment = 0) const {
    store_relaxed(reinterpret_cast<uint4*>(partial(group, slice, lane_id) + 32 * fragment),
                  {nonzero(sum.x), nonzero(sum.y), nonzero(sum.z), nonzero(sum.w)});
  }

  // Adds every slice's fragments of a group to `sums`.
  __device__ __forceinline__ void poll_and_add(u32 group, int lane_id,
                                               float4 (&sums)[kFragments]) const {
    static_assert(kFragments <= 8);
    constexpr int kMost = 8 / kFragments;  // slices read at once: 32 registers
    constexpr int kInFlight = kSlices < kMost ? kSlices : kMost;
#pragma unroll 1
    for (int first = 0; first < kSlices; first += kInFlight) {
      uint4* slots = reinterpret_cast<uint4*>(partial(group, first, lane_id));
      const int count = kSlices % kInFlight ? min(kInFlight, kSlices - first) : kInFlight;
      uint4 parts[kInFlight * kFragments];
      bool whole;
      do {
        whole = true;
#pragma unroll
        for (int i = 0; i < kInFlight * kFragments; ++i)
          parts[i] = load_relaxed(slots + min(i / kFragments, count - 1) * kSlicePitch +
                                  i % kFragments * 32);
#pragma unroll
        for (const uint4 part : parts) whole &= min(min(part.x, part.y), min(part.z, part.w)) != 0;
      } while (!__all_sync(kFullMask, whole));
#pragma unroll
      for (int i = 0; i < kInFlight * kFragments; ++i) {
        if (i / kFragments >= count) break;
        store_relaxed(slots + i * 32, {});
        accumulate(sums[i % kFragments], reinterpret_cast<const float4&>(parts[i]));
      }
    }
  }

  __device__ __forceinline__ float4 poll_and_sum(u32 group, int lane_id) const {
    float4 sum[1] = {};
    poll_and_add(group, lane_id, sum);
    return sum[0];
  }

  static __device__ __forceinline__ bool is_last(u32 ticket) { return ticket == kSlices - 1; }

 private:
  static constexpr int kSlicePitch = kFragments * 32;

  template <class Index>
  __device__ __forceinline__ float4* partial(u64 group, int slice, Index lane_id) const {
    return partials + (group * kSlices + slice) * kSlicePitch + lane_id;
  }

  // -0 stands for +0. Added to a sum that starts at +0, the two are the same.
  static __device__ __forceinline__ u32 nonzero(float sum) {
    return __float_as_uint(sum) ? __float_as_uint(sum) : 0x80000000u;
  }
};

template <int kSlices, int kFragments>
using Inbox = Fragment[ceil_div(kFragments, kSlices)][kSlices];

// The cluster form, for a tile of kFragments whose slices are the blocks of one cluster. The block
// of slice s owns fragments s, s + kSlices, ..., and every block stores its sums straight into the
// owner's shared memory. An owner waits for them, and so cannot end before they have landed.
// The block's Shared struct has the members `Inbox<kSlices, kFragments> inbox`, `u64 inbox_full`.
template <int kSlices, int kFragments, class Shared>
struct ClusterSplitK {
  static constexpr int kOwned = ceil_div(kFragments, kSlices);  // at most, by one block

  // One thread calls these two, in this order. fence_mbarrier_init() and a cluster barrier must
  // then come before any send().
  static __device__ __forceinline__ void init(Shared& shared) {
    mbarrier_init(shared_address(&shared.inbox_full));
  }
  static __device__ __forceinline__ void expect(Shared& shared, int slice) {
    const u32 owned = u32(kFragments - slice + kSlices - 1) / kSlices;
    mbarrier_arrive_expect_tx(shared_address(&shared.inbox_full), owned * sizeof(shared.inbox[0]));
  }

  Shared& shared;
  u32 barrier = shared_address(&shared.inbox_full);

  // With kChecks it returns false, and sends nothing, for a fragment beyond the tile.
  template <bool kChecks = false, class Index>
  __device__ __forceinline__ bool send(u32 fragment, Index slice, Index lane_id, float4 sum) const {
    const u32 owner = fragment % kSlices;
    if (kChecks && fragment >= kFragments) return false;
    const u32 to = shared_address(&shared.inbox[fragment / kSlices][slice][lane_id]);
    st_async(mapa(to, owner), sum, mapa(barrier, owner));
    return true;
  }

  __device__ __forceinline__ void wait() const { mbarrier_wait(barrier, 0); }

  // The total of fragment owned * kSlices + slice. kFromZero costs one more addition, and gives the
  // bits of the global form even for a sum of -0.
  template <bool kFromZero, class Index>
  __device__ __forceinline__ float4 sum(Index owned, Index lane_id) const {
    float4 total = kFromZero ? float4{} : shared.inbox[owned][0][lane_id];
#pragma unroll
    for (int slice = !kFromZero; slice < kSlices; ++slice)
      accumulate(total, shared.inbox[owned][slice][lane_id]);
    return total;
  }
};

}  // namespace mkbench
