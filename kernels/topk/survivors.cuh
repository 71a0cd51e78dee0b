// The scores that reached their block's threshold, and their way to the cluster's leader.
//
// Each block fills its own first list, and sends it to the leader's list of its rank. Thresholds
// differ, so the lists are complete only from the highest of them upwards. Unlike in search.cuh,
// nothing was counted beforehand, so the blocks have no offsets at which to share one list.
#pragma once

#include "row.cuh"

namespace topk {

// What the leader finds after one pass over the row.
enum Outcome : u32 { kEnough, kTooFew, kTooMany };

template <class Config, int kCapacity>
struct Lists {
  static constexpr int kThreads = Config::kThreads, kCluster = Config::kCluster;

  struct alignas(16) Header {
    int used;  // beyond kCapacity if the list overflowed
    float threshold;
    int ties;  // that have been seen, where the threshold is tied
  };

  // Any of the scores that tie with the cut will do. Each block keeps twice its share of them.
  static constexpr int kShare = kCluster == 1 ? Config::kK : 2 * Config::kK / kCluster;
  static constexpr int kMostTies = kShare < kCapacity * 3 / 4 ? kShare : kCapacity * 3 / 4;

  alignas(16) Candidate entries[kCluster][kCapacity];
  Header headers[kCluster];
  alignas(8) Outcome outcome[2];  // and padding to the size of an st.async
  u64 arrived;                    // the lists, at the leader; its outcome, at the others

  // One thread calls this.
  __device__ __forceinline__ void set_up() {
    headers[0].used = headers[0].ties = 0;
    if (kCluster == 1) return;
    mbarrier_init(shared_address(&arrived), Config::rank() == 0 ? kCluster - 1 : 1);
    fence_mbarrier_init();
  }

  // A whole block that does not lead calls this, to send its list and wait for the outcome.
  __device__ __forceinline__ Outcome submit(u32 pass) {
    const u32 barrier = mapa(shared_address(&arrived), 0);
    const auto send_pair = [&](const void* from, const void* to) {
      st_async(mapa(shared_address(to), 0), *static_cast<const float4*>(from), barrier);
    };
    const int pairs = headers[0].used > kCapacity ? 0 : (headers[0].used + 1) / 2;
#pragma unroll 1
    for (int pair = threadIdx.x; pair < pairs; pair += kThreads)
      send_pair(&entries[0][2 * pair], &entries[Config::rank()][2 * pair]);
    if (threadIdx.x == kThreads - 1) {
      send_pair(&headers[0], &headers[Config::rank()]);
      remote_mbarrier_arrive_expect_tx(barrier, sizeof(float4) * (pairs + 1));
    }
    mbarrier_wait(shared_address(&arrived), pass % 2);
    return outcome[0];
  }

  // The whole leading block calls this. Its last warp, the least likely to be busy, sends.
  __device__ __forceinline__ void answer(Outcome given) {
    if (kCluster == 1) return;
    if (given != kEnough) __syncthreads();  // the others will overwrite the lists
    if (const int to = kThreads - threadIdx.x; to < kCluster) {
      const u32 barrier = mapa(shared_address(&arrived), to);
      st_async(mapa(shared_address(outcome), to), given, 0, barrier);
      remote_mbarrier_arrive_expect_tx(barrier, sizeof(outcome));
    }
  }
};

// The leader's lists as items of select.cuh. What lies below the highest threshold is padding.
template <class Config, int kCapacity>
struct Survivors {
  static constexpr int kRun = 128;  // the entries that a warp reads at once
  static constexpr int kCluster = Config::kCluster, kWarpsPerList = Config::kWarps / kCluster;
  static constexpr int kPerRun = kRun / 32, kStride = kWarpsPerList * kRun;
  static_assert(kCapacity % kRun == 0);
  static_assert(kCapacity <= 32 / kPerRun * kStride, "a thread's items make one mask");

  const Candidate* own;  // this thread's item 0
  int left, runs;        // the list's entries from there on, and how many runs of them it reads
  int total;             // in all lists
  bool overflowed;
  float threshold;
  float lanes_threshold;  // of one block, which is another in each lane

  __device__ __forceinline__ Survivors(const Lists<Config, kCapacity>& lists, u32 pass) {
    if (kCluster > 1) mbarrier_wait(shared_address(&lists.arrived), pass % 2);
    const int list = kCluster == 1 ? 0 : warp_id() / kWarpsPerList;
    const int first = warp_id() % kWarpsPerList * kRun + lane_id();
    own = &lists.entries[list][first];
    left = lists.headers[list].used - first;
    runs = u32(left + kStride - 1) / kStride;
    const auto header = lists.headers[lane_id() % kCluster];
    total = header.used, overflowed = header.used > kCapacity;
    threshold = lanes_threshold = header.threshold;
    if (kCluster > 1) {
      total = warp_sum(lane_id() < kCluster ? total : 0);
      overflowed = __any_sync(kFullMask, overflowed);
      threshold = score_of(warp_max(key_of(threshold)));
    }
  }

  // A whole warp calls this. It says whether some entries may lie below the threshold.
  __device__ __forceinline__ bool thresholds_differ() const {
    return kCluster > 1 && __any_sync(kFullMask, lanes_threshold != threshold);
  }

  template <class Visit>
  __device__ __forceinline__ void each_score(Visit visit) const {
#pragma unroll 1
    for (int run = runs - 1; run >= 0; --run) {
      float scores[kPerRun];
#pragma unroll
      for (int i = 0; i < kPerRun; ++i) scores[i] = own[run * kStride + 32 * i].score;
#pragma unroll
      for (int i = kPerRun - 1; i >= 0; --i) {
        const bool counts =
            32 * i < left - run * kStride && (kCluster == 1 || reaches(scores[i], threshold));
        visit(counts ? scores[i] : -infinity());
      }
    }
  }

  template <class Visit>
  __device__ __forceinline__ void each_column(u32 mask, Visit visit) const {
#pragma unroll 1
    for (const Candidate* run = own; mask; mask >>= kPerRun, run += kStride) {
      int columns[kPerRun];
#pragma unroll
      for (int i = 0; i < kPerRun; ++i) columns[i] = run[32 * i].column;
#pragma unroll
      for (int i = 0; i < kPerRun; ++i) visit(mask & 1u << i, columns[i]);
    }
  }

  __device__ __forceinline__ bool has(u32 item) const { return place_of(item) < left; }
  __device__ __forceinline__ Candidate at(u32 item) const { return own[place_of(item)]; }

  __device__ __forceinline__ bool has_extra() const { return false; }
  __device__ __forceinline__ Candidate extra() const { return {}; }

  // This makes the survivors a source for exact.cuh.
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
#pragma unroll 1
    for (int item = 0; item < runs * kPerRun; ++item)
      if (has(item)) visit(at(item).score, at(item).column);
  }

 private:
  static __device__ __forceinline__ int place_of(u32 item) {
    return item / kPerRun * kStride + item % kPerRun * 32;
  }
};

}  // namespace topk
