// A producer warp's copies of whole runs of bytes into one stage of a Pipeline. One lane issues
// bulk copies. Before sm_90 every lane copies its share with cp.async, and arrives once that has
// landed.
//
//   if (StageCopy::takes_part()) {
//     const StageCopy copy(pipeline.full_barrier(cursor), all_bytes);
//     copy.add(to, from, bytes, policy);  // for each run
//     copy.end();
//   }
//   StageCopy::drain();  // before the warp ends
#pragma once

#include "block.cuh"

namespace mkbench {

class StageCopy {
 public:
#ifdef MKBENCH_BEFORE_SM90
  static constexpr bool kBulk = false;
#else
  static constexpr bool kBulk = true;
#endif
  static constexpr u32 kArrivals = kBulk ? 1 : 32;  // at the stage's `full` barrier

  static __device__ __forceinline__ bool takes_part() { return !kBulk || elect_one(); }

  __device__ __forceinline__ StageCopy(u32 full, u32 all_bytes) : full_(full) {
    if (kBulk) mbarrier_arrive_expect_tx(full, all_bytes);
  }

  // Both addresses and the size are multiples of 16.
  __device__ __forceinline__ void add(u32 to, const void* from, u32 bytes, u64 policy) const {
    if (kBulk) return cp_async_bulk(to, from, bytes, full_, policy);
#pragma unroll 1
    for (u32 piece = lane_id(); piece < bytes / 16; piece += 32)
      cp_async(to + 16 * piece, static_cast<const uint4*>(from) + piece, policy);
  }

  // The same for a run that the lanes of kWarps warps share, each of which counts as kArrivals.
  // A bulk copy needs only one warp.
  template <int kWarps>
  __device__ __forceinline__ void add_share(u32 warp, u32 to, const void* from, u32 bytes,
                                            u64 policy) const {
    static_assert(!kBulk || kWarps == 1);
    if (kBulk) return add(to, from, bytes, policy);
    const u32 first = 32 * warp + lane_id();
    const uint4* own = static_cast<const uint4*>(from) + first;
    u32 at = materialise(to + 16 * first);
#pragma unroll 4
    for (u32 piece = first; piece < bytes / 16; piece += 32 * kWarps)
      cp_async(at, own, policy), at += 16 * 32 * kWarps, own += 32 * kWarps;
  }

  __device__ __forceinline__ void end() const {
    if (!kBulk) cp_async_mbarrier_arrive(full_);
  }

  static __device__ __forceinline__ void drain() {
    if (!kBulk) cp_async_commit_group(), cp_async_wait_group<0>();
  }

 private:
  u32 full_;
};

}  // namespace mkbench
