// A thread's position in a one-dimensional block, the block's shared memory, and sums over a warp.
#pragma once

#include "ptx.cuh"

namespace mkbench {

using namespace intrinsics;  // for every kernel that uses a building block

namespace intrinsics {

// As std::conditional, whose header NVRTC does not have.
template <bool kFirst, class First, class Second>
struct Conditional {
  using Type = First;
};

template <class First, class Second>
struct Conditional<false, First, Second> {
  using Type = Second;
};

__host__ __device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

__device__ __forceinline__ u32 lane_id() { return threadIdx.x % 32; }

// The block's dynamic shared memory, by default aligned to a cache line.
template <class Shared, int kAlignment = 128>
__device__ __forceinline__ Shared& dynamic_shared() {
  extern __shared__ __align__(kAlignment) uint4 memory[];
  return *reinterpret_cast<Shared*>(memory);
}

// Sums over the lanes whose ids differ only in the bits from kFirst to kLast, taken in that order.
// Both lanes of a pair add the same two numbers, so all of them end with the same bits.
template <int kFirst, int kLast, class T>
__device__ __forceinline__ T butterfly_sum(T value) {
  constexpr bool kUp = kFirst < kLast;
#pragma unroll
  for (int bit = kFirst; kUp ? bit <= kLast : bit >= kLast; bit = kUp ? 2 * bit : bit / 2)
    value += __shfl_xor_sync(kFullMask, value, bit);
  return value;
}

// Returns the sum over this lane and those below it.
__device__ __forceinline__ int warp_inclusive_sum(int value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) value = shfl_up_add(value, distance);
  return value;
}

}  // namespace intrinsics
}  // namespace mkbench
