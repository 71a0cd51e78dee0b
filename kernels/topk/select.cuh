// The quick selection: one histogram over a window. The bins before the one that holds the cut win
// whole, and only that boundary bin is ranked.
//
// It selects among items, of which a thread has up to 32, so that a set of them is a mask:
//
//   each_score(visit)         calls visit(score) on every item, from the last down to item 0
//   each_column(mask, visit)  calls visit(its bit of the mask, column), at least where that is set
//   at(item)                  gives one as a Candidate
//   has_extra(), extra()      a thread may have one more, which is not among them
#pragma once

#include "window.cuh"

namespace topk {

constexpr int kMaxRanked = 256;  // ranking is quadratic, and beyond this more histograms cost less

// The items in the cut's bin. An entry has the key above the column, so no two of them tie.
template <class Config>
struct Boundary {
  alignas(16) u64 entries[kMaxRanked];  // 0 beyond those in use
  u32 used;
  int winners_used;

  __device__ __forceinline__ void clear() {
    static_assert(kMaxRanked <= Config::kThreads);
    if (threadIdx.x < kMaxRanked) entries[threadIdx.x] = 0;
    if (threadIdx.x == 0) used = winners_used = 0;
  }

  // This uses atomicInc, because ptxas wraps an add in a dozen instructions against contention.
  __device__ __forceinline__ void add(Candidate candidate) {
    entries[atomicInc(&used, kMaxRanked)] =
        u64(key_of(candidate.score)) << 32 | u32(candidate.column);
  }

  // The last bin may hold padding, so a cut there proves nothing.
  static __device__ __forceinline__ bool can_rank(Found cut) {
    return cut.bin != Config::kLastBin && cut.inside <= kMaxRanked;
  }

  // Four lanes count what is ahead of one entry, which gives its place in the output.
  __device__ __forceinline__ void rank(Found cut, const Row<Config>& row) const {
    constexpr int kLanesPerEntry = 4, kPerWarp = 32 / kLanesPerEntry, kAtOnce = 32;
    const ulonglong2* pairs =
        reinterpret_cast<const ulonglong2*>(entries) + lane_id() % kLanesPerEntry;
#pragma unroll 1
    for (int first = warp_id() * kPerWarp; first < cut.inside; first += Config::kWarps * kPerWarp) {
      const u64 own = entries[first + lane_id() / kLanesPerEntry];
      int ahead = 0;
#pragma unroll 1
      for (int others = 0; others < cut.inside; others += kAtOnce) {
#pragma unroll
        for (int i = 0; i < kAtOnce / 2; i += kLanesPerEntry) {
          const ulonglong2 pair = pairs[others / 2 + i];
          ahead += (pair.x > own) + (pair.y > own);
        }
      }
      ahead = butterfly_sum<1, kLanesPerEntry / 2>(ahead);
      const int place = cut.before + ahead;  // for an entry that is not in use, at least k
      if (lane_id() % kLanesPerEntry == 0 && place < Config::kK) row.winners[place] = u32(own);
    }
  }
};

// The block must have at least k items.
template <class Config, class Items>
__device__ __forceinline__ Found find_cut(const Items& items, const Window<Config>& window,
                                          Histogram<Config>& histogram) {
  items.each_score([&](float score) { histogram.add(window.bin(score)); });
  if (items.has_extra()) histogram.add(window.bin(items.extra().score));
  return histogram.find(Config::kK);
}

template <class Config, class Items>
__device__ __forceinline__ void split_at(Found cut, const Items& items,
                                         const Window<Config>& window, int* winners,
                                         Boundary<Config>& boundary) {
  u32 before = 0, up_to = 0;
  items.each_score([&](float score) {
    before = push_sign_bit(window.bin(score) - cut.bin, before);
    up_to = push_sign_bit(window.bin(score) - (cut.bin + 1), up_to);
  });
  // Since the whole warp adds, ptxas makes a prefix sum and one atomic of this.
  u32 place = shared_address(winners + atomicAdd(&boundary.winners_used, __popc(before)));
  items.each_column(before, [&](u32 wins, int column) { append_if(wins, place, column); });
#pragma unroll 1
  for (u32 inside = up_to ^ before; inside;) boundary.add(items.at(pop_highest_bit(inside)));

  if (items.has_extra()) {
    const int bin = window.bin(items.extra().score);
    if (bin < cut.bin) winners[atomicAdd(&boundary.winners_used, 1)] = items.extra().column;
    if (bin == cut.bin) boundary.add(items.extra());
  }
}

// The whole block calls this if can_rank(cut). `winners` stages the output, so stores coalesce.
template <class Config, class Items>
__device__ __forceinline__ void select_at(Found cut, const Items& items,
                                          const Window<Config>& window, const Row<Config>& row,
                                          int* winners, Boundary<Config>& boundary) {
  split_at(cut, items, window, winners, boundary);
  __syncthreads();
#pragma unroll
  for (int first = 0; first < Config::kK; first += Config::kThreads)
    if (const int i = first + threadIdx.x; i < cut.before) row.winners[i] = winners[i];
  boundary.rank(cut, row);
}

}  // namespace topk
