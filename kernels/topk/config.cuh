// What both kernels are configured by, and their operations on warps and bit masks.
#pragma once

#include <mkbench/block.cuh>
#include <mkbench/stamps.cuh>

namespace topk {

using namespace mkbench;
using namespace mkbench::intrinsics;

// A format of scores has its bits, a word of -inf, and the least distance between two different
// scores' keys. All of them widen to float.
struct fp32 {
  using Score = u32;
  static constexpr u32 kPadding = 0xff800000, kKeyStep = 1;
  static __device__ __forceinline__ float widen(Score bits) { return __uint_as_float(bits); }
};

struct bf16 {
  using Score = u16;
  static constexpr u32 kPadding = 0xff80ff80, kKeyStep = 1 << 16;
  static __device__ __forceinline__ float widen(Score bits) { return fp32::widen(u32(bits) << 16); }
};

struct fp16 {
  using Score = u16;
  static constexpr u32 kPadding = 0xfc00fc00, kKeyStep = 1 << 13;
  static __device__ __forceinline__ float widen(Score bits) { return f16_to_float(bits); }
};

// A cluster takes one row, and its block of rank 0 leads.
template <class Format, int k, int threads, int cluster, int blocks_per_sm, int shared_bytes>
struct Config : Format {
  static constexpr int kK = k, kThreads = threads, kWarps = threads / 32, kCluster = cluster;
  static constexpr int kBlocksPerSm = blocks_per_sm;
  static constexpr int kPerVector = sizeof(uint4) / sizeof(typename Format::Score);
  static constexpr int kLastBin = 4 * threads - 1;  // a histogram has four bins for each thread
  static_assert(threads % 32 == 0 && kWarps % cluster == 0);

  static __device__ __forceinline__ int rank() { return blockIdx.x % cluster; }

  static __device__ __forceinline__ float score_in(const uint4& vector, int index) {
    constexpr int kPerWord = kPerVector / 4;
    const u32 words[] = {vector.x, vector.y, vector.z, vector.w};
    return Format::widen(words[index / kPerWord] >> 16 * (index % kPerWord));
  }

  static __device__ __forceinline__ uint4 padding() {
    return {Format::kPadding, Format::kPadding, Format::kPadding, Format::kPadding};
  }

  template <class Shared>
  static __device__ __forceinline__ Shared& shared_memory() {
    static_assert(sizeof(Shared) <= shared_bytes, "plan.py has left something out");
    return dynamic_shared<Shared>();
  }
};

__device__ __forceinline__ int lane_id() { return intrinsics::lane_id(); }  // indices are signed
__device__ __forceinline__ int warp_id() { return threadIdx.x / 32; }
__device__ __forceinline__ int warp_sum(int value) { return __reduce_add_sync(kFullMask, value); }
__device__ __forceinline__ u32 warp_max(u32 value) { return __reduce_max_sync(kFullMask, value); }
__device__ __forceinline__ u32 warp_min(u32 value) { return __reduce_min_sync(kFullMask, value); }

// Shifts a difference's sign into the low end of a mask. The float units can take the difference,
// so this costs one instruction of the slower integer units, where a comparison would cost two.
__device__ __forceinline__ u32 push_sign_bit(u32 difference, u32 mask) {
  return __funnelshift_l(difference, mask, 1);
}

// Clears the highest set bit of a mask that has one, and returns its position.
__device__ __forceinline__ u32 pop_highest_bit(u32& mask) {
  const u32 bit = 31 - __clz(mask);
  mask ^= 1u << bit;
  return bit;
}

// Keeps at most so many of a mask's set bits.
template <int kCount>
__device__ __forceinline__ u32 lowest_bits(u32 mask) {
  u32 others = mask;
#pragma unroll
  for (int bit = 0; bit < kCount; ++bit) others &= others - 1;
  return mask ^ others;
}

}  // namespace topk
