// A thread's place in its block and cluster, sums over a warp, and masks.
#pragma once

#include <mkbench/ptx.cuh>
#include <mkbench/stamps.cuh>

namespace topk {

using namespace mkbench;

constexpr int kThreads = THREADS, kWarps = kThreads / 32;
constexpr int kCluster = CLUSTER;  // blocks for each row. That of rank 0 leads.
constexpr int kLineBytes = 128;

__device__ __forceinline__ int lane() { return threadIdx.x % 32; }
__device__ __forceinline__ int warp() { return threadIdx.x / 32; }
__device__ __forceinline__ int rank() { return blockIdx.x % kCluster; }

template <class Shared>
__device__ __forceinline__ Shared& block_memory() {
  static_assert(sizeof(Shared) <= SHARED_BYTES, "plan.py has left something out");
  extern __shared__ __align__(kLineBytes) uint4 memory[];
  return *reinterpret_cast<Shared*>(memory);
}

__device__ __forceinline__ int warp_sum(int value) { return __reduce_add_sync(kAllLanes, value); }
__device__ __forceinline__ u32 warp_max(u32 value) { return __reduce_max_sync(kAllLanes, value); }
__device__ __forceinline__ u32 warp_min(u32 value) { return __reduce_min_sync(kAllLanes, value); }

// The sum over this lane and those below it.
__device__ __forceinline__ int sum_through_lane(int value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) value = plus_lane_below(value, distance);
  return value;
}

// A mask with one more bit at its low end. A difference can be taken by the float units, so this
// takes one instruction of the slower integer units, where a comparison would take two.
__device__ __forceinline__ u32 with_sign_of(u32 difference, u32 mask) {
  return __funnelshift_l(difference, mask, 1);
}

// Clears the highest bit of a mask that has one, and says which it was.
__device__ __forceinline__ u32 take_last(u32& mask) {
  const u32 bit = 31 - __clz(mask);
  mask ^= 1u << bit;
  return bit;
}

}  // namespace topk
