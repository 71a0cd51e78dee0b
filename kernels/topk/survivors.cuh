// The scores that reached their block's threshold, and their way to the cluster's leader.
//
// Each block fills its own first list, and sends it to the leader's list of its rank. Thresholds
// differ, so the lists are complete only from the highest of them, the floor, upwards.
#pragma once

#include "scores.cuh"

namespace topk {

constexpr int kListed = LISTED;  // the capacity of a list
constexpr int kRun = 128;        // the entries that a warp reads at once
static_assert(kListed % kRun == 0 && kWarps % kCluster == 0);

// What the leader makes of one reading of the row.
enum Outcome : u32 { kEnough, kTooFew, kTooMany };

struct Lists {
  struct alignas(16) Header {
    int used;  // beyond kListed if the list overflowed
    float threshold;
  };

  alignas(16) Candidate entries[kCluster][kListed];
  Header headers[kCluster];
  alignas(8) Outcome outcome[2];  // and padding to the size of a send
  u64 arrived;                    // the lists, at the leader; its outcome, at the others

  // For one thread.
  __device__ __forceinline__ void set_up() {
    headers[0].used = 0;
    if (kCluster == 1) return;
    barrier_init(shared_address(&arrived), rank() == 0 ? kCluster - 1 : 1);
    barrier_publish();
  }

  // For the whole of a block that does not lead. It waits for the answer.
  __device__ __forceinline__ Outcome ask_leader(u32 reading) {
    const u32 barrier = in_block(shared_address(&arrived), 0);
    const auto send_pair = [&](const void* from, const void* to) {
      send(in_block(shared_address(to), 0), *static_cast<const float4*>(from), barrier);
    };
    const int pairs = headers[0].used > kListed ? 0 : (headers[0].used + 1) / 2;
#pragma unroll 1
    for (int pair = threadIdx.x; pair < pairs; pair += kThreads)
      send_pair(&entries[0][2 * pair], &entries[rank()][2 * pair]);
    if (threadIdx.x == kThreads - 1) {
      send_pair(&headers[0], &headers[rank()]);
      announce(barrier, sizeof(float4) * (pairs + 1));
    }
    barrier_wait(shared_address(&arrived), reading % 2);
    return outcome[0];
  }

  // For the whole of the leading block. Its last warp is the least likely to have other work.
  __device__ __forceinline__ void answer(Outcome given) {
    if (kCluster == 1) return;
    if (given != kEnough) __syncthreads();  // the others will overwrite the lists
    if (const int to = kThreads - threadIdx.x; to < kCluster) {
      const u32 barrier = in_block(shared_address(&arrived), to);
      send(in_block(shared_address(outcome), to), given, 0, barrier);
      announce(barrier, sizeof(outcome));
    }
  }
};

// The leader's lists as items of select.cuh. What lies below the floor counts as padding.
struct Survivors {
  static constexpr int kWarpsPerList = kWarps / kCluster;
  static constexpr int kPerRun = kRun / 32, kStride = kWarpsPerList * kRun;
  static_assert(kListed <= 32 / kPerRun * kStride, "a thread's items make one mask");

  const Candidate* own;  // this thread's item 0
  int left, runs;        // the list's entries from there on, and how many runs of them it reads
  int total;             // in all lists
  bool overflowed;
  float floor;

  __device__ __forceinline__ Survivors(const Lists& lists, u32 reading) {
    if (kCluster > 1) barrier_wait(shared_address(&lists.arrived), reading % 2);
    const int list = kCluster == 1 ? 0 : warp() / kWarpsPerList;
    const int first = warp() % kWarpsPerList * kRun + lane();
    own = &lists.entries[list][first];
    left = lists.headers[list].used - first;
    runs = u32(left + kStride - 1) / kStride;
    const Lists::Header header = lists.headers[lane() % kCluster];
    total = header.used, overflowed = header.used > kListed, floor = header.threshold;
    if (kCluster > 1) {
      total = warp_sum(lane() < kCluster ? total : 0);
      overflowed = __any_sync(kAllLanes, overflowed);
      floor = score_of(warp_max(key_of(floor)));
    }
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
            32 * i < left - run * kStride && (kCluster == 1 || reaches(scores[i], floor));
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

  __device__ __forceinline__ Candidate at(u32 item) const {
    return own[item / kPerRun * kStride + item % kPerRun * 32];
  }

  __device__ __forceinline__ bool has_extra() const { return false; }
  __device__ __forceinline__ Candidate extra() const { return {}; }

  // As a source for exact.cuh.
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
#pragma unroll 1
    for (int item = 0; item < runs * kPerRun; ++item)
      if (item / kPerRun * kStride + item % kPerRun * 32 < left)
        visit(at(item).score, at(item).column);
  }
};

}  // namespace topk
