// Adds a tile's slices and writes y. Both folds add in slice order, so the bits do not depend on
// which slice ends first.
#pragma once

#include "tile.cuh"

namespace w4a8 {

// Where a lane's part of one fragment goes in y: two rows of two columns.
class Target {
 public:
  __device__ __forceinline__ Target(const Problem& problem, const Unit& unit, u32 fragment,
                                    int lane)
      : scale_(problem.alpha * nvfp4::kExpandedToWeight) {
    const int strip = fragment / kBands, row = fragment % kBands * 8 + lane % 4 * 2;
    const int column = (unit.first_strip + strip) * nvfp4::kStripColumns + lane / 4 * 2;
    columns_ = strip < unit.strips ? problem.n - column : 0;
    rows_ = problem.m - row;
    to_ = problem.y + u32(row * problem.n + column);
    pitch_ = problem.n;
  }

  // Works the address out now, and not when the sums are waiting for it.
  __device__ __forceinline__ void hold() {
    if (kSpareRegisters) to_ = held(to_);
  }

  __device__ __forceinline__ void store(float4 sum) const {
    const u32 pairs[2] = {round_to_pair(sum.x * scale_, sum.z * scale_),
                          round_to_pair(sum.y * scale_, sum.w * scale_)};
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      u16* to = to_ + row * pitch_;
      __builtin_assume(__isGlobal(to));
      if (columns_ < 1 || row >= rows_) continue;
      if (kEvenN) {
        *reinterpret_cast<u32*>(to) = pairs[row];
      } else {
        to[0] = pairs[row];
        if (columns_ > 1) to[1] = pairs[row] >> 16;
      }
    }
  }

 private:
  static constexpr bool kSpareRegisters = kWarpFragments <= 4 && kWorkers <= 8;

  u16* to_;
  int pitch_, rows_, columns_;  // the rows and columns are those left in y, from here on
  float scale_;
};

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
      : problem_(problem), unit_(unit), seat_(seat), partials_(partials), first_(target(0)) {
    if (kSlices == 1) first_.hold();
  }

  // Each slice draws late for its own share of the fragments, which spreads the adding over SMs.
  __device__ __forceinline__ void begun() { draw(false); }
  __device__ __forceinline__ void staged() { draw(true); }

  __device__ __forceinline__ void finish(const Sums& sums) const {
#pragma unroll
    for (int f = 0; f < Sums::kCount; ++f) {
      if (fragment(f) >= kTileFragments) break;
      const float4 sum = sums.fragments[f];
      if (kSlices == 1)
        (f == 0 ? first_ : target(f)).store(sum);
      else
        store_relaxed(slot(f, unit_.slice), {mark(sum.x), mark(sum.y), mark(sum.z), mark(sum.w)});
    }
    if (kSlices == 1) return;
    for (u32 mine = __ballot_sync(kAllLanes, ticket_ == kSlices - 1); mine; mine &= mine - 1) {
      const int f = __ffs(mine) - 1;
      target(f).store(collect(f));
    }
  }

 private:
  static_assert(Sums::kCount <= 32, "a lane draws for each");
  static constexpr int kInFlight = kSlices < 8 ? kSlices : 8;  // slices read at once: 32 registers

  __device__ __forceinline__ u32 fragment(int f) const { return Sums::number(seat_, f); }

  __device__ __forceinline__ Target target(int f) const {
    return {problem_, unit_, fragment(f), seat_.lane};
  }

  __device__ __forceinline__ uint4* slot(int f, int slice) const {
    const size_t among_all = unit_.tile * kTileFragments + fragment(f);
    return partials_.sums + (among_all * kSlices + slice) * 32 + seat_.lane;
  }

  // Lane f draws for the warp's fragment f. The last draw wraps the counter back to zero.
  __device__ __forceinline__ void draw(bool own_share) {
    const u32 mine = fragment(seat_.lane);
    if (kSlices == 1 || seat_.lane >= Sums::kCount || mine >= kTileFragments) return;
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
  Target first_;
  u32 ticket_ = 0;
};

#if CLUSTER_FOLD
// A tile's slices are one cluster. The block of slice s owns fragments s, s + kSlices, ..., and
// the others write their sums straight into its shared memory. A block cannot end before
// everything sent to it has landed, since it waits for just that.
class ClusterFold {
 public:
  // One thread calls this, and then the cluster must meet.
  static __device__ __forceinline__ void set_up(const Unit& unit, Shared& shared) {
    const u32 owned = u32(kTileFragments - unit.slice + kSlices - 1) / kSlices;
    barrier_init(shared_address(&shared.inbox_full));
    barrier_expect(shared_address(&shared.inbox_full), owned * sizeof(shared.inbox[0]));
  }

  __device__ __forceinline__ ClusterFold(const Problem& problem, const Unit& unit, const Seat& seat,
                                         Shared& shared)
      : problem_(problem), unit_(unit), seat_(seat), shared_(shared), first_(target(seat.warp)) {
    first_.hold();
  }

  __device__ __forceinline__ void begun() {}
  __device__ __forceinline__ void staged() {}

  __device__ __forceinline__ void finish(const Sums& sums) const {
    const int lane = seat_.lane;
    const u32 full = shared_address(&shared_.inbox_full);
#pragma unroll
    for (int f = 0; f < Sums::kCount; ++f) {
      const u32 fragment = Sums::number(seat_, f), owner = fragment % kSlices;
      if (fragment >= kTileFragments) break;
      const u32 to = shared_address(&shared_.inbox[fragment / kSlices][unit_.slice][lane]);
      send(in_block(to, owner), sums.fragments[f], in_block(full, owner));
    }
#pragma unroll
    for (int first = 0; first < kOwnedFragments; first += kWorkers) {
      const int owned = first + seat_.warp;
      if (owned * kSlices + unit_.slice >= kTileFragments) break;
      const Target to = first == 0 ? first_ : target(owned);
      barrier_wait(full, 0);
      float4 sum = {};
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) add(sum, shared_.inbox[owned][slice][lane]);
      to.store(sum);
    }
  }

 private:
  __device__ __forceinline__ Target target(int owned) const {
    return {problem_, unit_, u32(owned * kSlices + unit_.slice), seat_.lane};
  }

  const Problem& problem_;
  const Unit& unit_;
  const Seat& seat_;
  Shared& shared_;
  Target first_;
};
#endif

}  // namespace w4a8
