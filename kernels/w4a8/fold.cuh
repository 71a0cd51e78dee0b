// Adds a tile's slices and writes y. Both folds add in slice order, so they give the same bits,
// whichever slice ends first.
#pragma once

#include "tile.cuh"

namespace w4a8 {

// `fragment` counts [strip][band] within the tile.
__device__ __forceinline__ void store_fragment(const Problem& problem, const Unit& unit,
                                               u32 fragment, int lane, float4 sum) {
  const int strip = unit.first_strip + fragment / kBands;
  const int column = strip * nvfp4::kStripColumns + lane / 4 * 2;
  const bool inside = strip < unit.end_strip && column < problem.n;
  const float scale = problem.alpha * nvfp4::kExpandedToWeight;
  const u32 pairs[2] = {round_to_pair(sum.x * scale, sum.z * scale),
                        round_to_pair(sum.y * scale, sum.w * scale)};
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int row = fragment % kBands * 8 + lane % 4 * 2 + r;
    u16* to = problem.y + u32(row * problem.n + column);
    if (!inside || row >= problem.m) continue;
    if (kEvenN) {
      *reinterpret_cast<u32*>(to) = pairs[r];
    } else {
      to[0] = pairs[r];
      if (column + 1 < problem.n) to[1] = pairs[r] >> 16;
    }
  }
}

// Scratch for the fold through global memory. Both parts are zero between launches.
struct Partials {
  uint4* sums;   // [tiles][kTileFragments][kSlices][32]
  u32* tickets;  // [tiles][kTileFragments]
};

// Every slice leaves its sums in L2, and the last to arrive at a fragment's ticket adds them.
//
// Storing, fencing, drawing a ticket and loading would be four trips to L2 in a row. Here a slice
// draws its tickets before it multiplies, and a sum is never stored as all zero bits, so the last
// slice just reads until every word has come. It waits only for slices that are already running
// and that store before they wait, so no order of blocks can hang it.
class GlobalFold {
 public:
  __device__ __forceinline__ GlobalFold(const Problem& problem, const Unit& unit, const Seat& seat,
                                        Partials partials)
      : problem_(problem), unit_(unit), seat_(seat), partials_(partials) {}

  // Each slice draws late for its own share of the fragments, which spreads the adding over SMs.
  __device__ __forceinline__ void begun() { draw(false); }
  __device__ __forceinline__ void staged() { draw(true); }

  __device__ __forceinline__ void finish(const Sums& sums) const {
    if (seat_.k_warp > 0) return;
#pragma unroll
    for (int f = 0; f < kWarpFragments; ++f) {
      const float4 sum = sums.fragments[f];
      if (kSlices == 1)
        store_fragment(problem_, unit_, fragment(f), seat_.lane, sum);
      else
        store_relaxed(slot(f, unit_.slice), {mark(sum.x), mark(sum.y), mark(sum.z), mark(sum.w)});
    }
    if (kSlices == 1) return;
    for (u32 mine = __ballot_sync(kAllLanes, ticket_ == kSlices - 1); mine; mine &= mine - 1) {
      const int f = __ffs(mine) - 1;
      store_fragment(problem_, unit_, fragment(f), seat_.lane, collect(f));
    }
  }

 private:
  static constexpr int kInFlight = kSlices < 8 ? kSlices : 8;  // slices read at once: 32 registers

  __device__ __forceinline__ u32 fragment(int f) const { return seat_.n_warp * kWarpFragments + f; }

  __device__ __forceinline__ uint4* slot(int f, int slice) const {
    const size_t among_all = unit_.tile * kTileFragments + fragment(f);
    return partials_.sums + (among_all * kSlices + slice) * 32 + seat_.lane;
  }

  // Lane f draws for the warp's fragment f. The last draw wraps the counter back to zero.
  __device__ __forceinline__ void draw(bool own_share) {
    if (kSlices == 1 || seat_.k_warp > 0 || seat_.lane >= kWarpFragments) return;
    const u32 mine = fragment(seat_.lane);
    if ((mine % kSlices == unit_.slice) == own_share)
      ticket_ = atomicInc(partials_.tickets + unit_.tile * kTileFragments + mine, kSlices - 1);
  }

  // -0 stands for +0. Added to a sum that starts at +0, the two are the same.
  static __device__ __forceinline__ u32 mark(float sum) {
    return __float_as_uint(sum) ? __float_as_uint(sum) : 0x80000000u;
  }

  __device__ __forceinline__ float4 collect(int f) const {
    float4 sum = {};
#pragma unroll 1
    for (int first = 0; first < kSlices; first += kInFlight) {
      uint4* slots = slot(f, first);
      const int count = kSlices % kInFlight ? min(kInFlight, kSlices - first) : kInFlight;
      uint4 parts[kInFlight];
      bool whole;
      do {
        whole = true;
#pragma unroll
        for (int s = 0; s < kInFlight; ++s) parts[s] = load_relaxed(slots + min(s, count - 1) * 32);
#pragma unroll
        for (const uint4 part : parts) whole &= min(min(part.x, part.y), min(part.z, part.w)) != 0;
      } while (!__all_sync(kAllLanes, whole));
#pragma unroll
      for (int s = 0; s < kInFlight; ++s) {
        if (s >= count) break;
        store_relaxed(slots + s * 32, {});
        add(sum, reinterpret_cast<const float4&>(parts[s]));
      }
    }
    return sum;
  }

  const Problem& problem_;
  const Unit& unit_;
  const Seat& seat_;
  Partials partials_;
  u32 ticket_ = 0;
};

#if CLUSTER_FOLD
// A tile's slices are one cluster. The block of slice s owns fragments s, s + kSlices, ..., and
// the others write their sums straight into its shared memory. A block cannot end before
// everything sent to it has landed, since it waits for just that.
class ClusterFold {
 public:
  // All threads of the cluster must get here.
  __device__ __forceinline__ ClusterFold(const Problem& problem, const Unit& unit, const Seat& seat,
                                         Shared& shared)
      : problem_(problem), unit_(unit), seat_(seat), shared_(shared) {
    if (threadIdx.x == 0) barrier_init(full());
    barrier_publish();
    __syncthreads();
    const u32 owned = u32(kTileFragments - unit.slice + kSlices - 1) / kSlices;
    if (threadIdx.x == 0) barrier_expect(full(), owned * sizeof(shared.inbox[0]));
    cluster_meet();
  }

  __device__ __forceinline__ void begun() {}
  __device__ __forceinline__ void staged() {}

  __device__ __forceinline__ void finish(const Sums& sums) const {
    const int lane = seat_.lane;
    if (seat_.k_warp == 0)
#pragma unroll
      for (int f = 0; f < kWarpFragments; ++f) {
        const u32 fragment = seat_.n_warp * kWarpFragments + f, owner = fragment % kSlices;
        const u32 to = shared_address(&shared_.inbox[fragment / kSlices][unit_.slice][lane]);
        send(in_block(to, owner), sums.fragments[f], in_block(full(), owner));
      }
#pragma unroll
    for (int first = 0; first < kOwnedFragments; first += kWarps) {
      const int owned = first + seat_.warp, fragment = owned * kSlices + unit_.slice;
      if (fragment >= kTileFragments) break;
      barrier_wait(full(), 0);
      float4 sum = {};
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) add(sum, shared_.inbox[owned][slice][lane]);
      store_fragment(problem_, unit_, fragment, lane, sum);
    }
  }

 private:
  __device__ __forceinline__ u32 full() const { return shared_address(&shared_.inbox_full); }

  const Problem& problem_;
  const Unit& unit_;
  const Seat& seat_;
  Shared& shared_;
};
#endif

}  // namespace w4a8
