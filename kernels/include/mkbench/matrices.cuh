// 8 x 8 matrices of 16-bit values in shared memory, and Hopper's product that reads them there.
//
// A matrix is 128 bytes, row after row. In registers, lane 4g + t has columns 2t and 2t + 1 of row
// g.
#pragma once

#include "bf16.cuh"

namespace mkbench {

constexpr int kMatrixBytes = 128;

namespace intrinsics {

// Four matrices in a row, for a whole warp. Lane i gives the first one's address plus 16i.
__device__ __forceinline__ void stmatrix_x4(u32 to, uint4 four) {
#ifdef MKBENCH_BEFORE_SM90
  u32* own = static_cast<u32*>(__cvta_shared_to_generic(to - 12 * (threadIdx.x % 32)));
  own[0] = four.x, own[32] = four.y, own[64] = four.z, own[96] = four.w;
#else
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to),
               "r"(four.x), "r"(four.y), "r"(four.z), "r"(four.w)
               : "memory");
#endif
}

__device__ __forceinline__ uint4 ldmatrix_x4(u32 from) {
  uint4 four;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
               : "r"(from)
               : "memory");
  return four;
}

// The same, with each matrix transposed.
__device__ __forceinline__ uint4 ldmatrix_x4_trans(u32 from) {
  uint4 four;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
               : "r"(from)
               : "memory");
  return four;
}

}  // namespace intrinsics

// ---- wgmma, which only sm_90a has. A warp group calls each of these together.
namespace wgmma {

// Where an operand lies: its matrices are neighbours along k, and `pitch` bytes apart along n.
struct Descriptor {
  u32 low, high;

  __device__ __forceinline__ static Descriptor of(u32 address, u32 pitch) {
    return {(address & 0x3ffff) / 16 | kMatrixBytes / 16 << 16, pitch / 16};
  }

  // Or else in rows of 128 bytes, in which row r has its 16-byte piece i at place i ^ r % 8.
  __device__ __forceinline__ static Descriptor of_swizzled(u32 address) {
    constexpr u32 kSwizzle128 = 1 << 30;
    return {(address & 0x3ffff) / 16, 8 * 128 / 16 | kSwizzle128};
  }

  __device__ __forceinline__ u32 pitch() const { return 16 * (high & 0x3fff); }

  __device__ __forceinline__ Descriptor operator+(u32 bytes) const {
    return {low + bytes / 16, high};
  }
};

// Between writing registers and the products that read them.
__device__ __forceinline__ void fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ __forceinline__ void commit_group() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Returns once all groups but the last kPending have ended.
template <int kPending>
__device__ __forceinline__ void wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// These keep the compiler from moving the work on a value into a group.
__device__ __forceinline__ void fence_operand(float4& sum) {
  asm volatile("" : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)::"memory");
}

__device__ __forceinline__ void fence_operand(uint4& operand) {
  asm volatile("" : "+r"(operand.x), "+r"(operand.y), "+r"(operand.z), "+r"(operand.w)::"memory");
}

__host__ __device__ constexpr int power_of_two_within(int n) {
  return n < 2 ? 1 : 2 * power_of_two_within(n / 2);
}

enum Operands { kBf16, kF16 };

#define MKBENCH_SUMS_1(i) "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
#define MKBENCH_SUMS_2(i) MKBENCH_SUMS_1(i), MKBENCH_SUMS_1(i + 1)
#define MKBENCH_SUMS_4(i) MKBENCH_SUMS_2(i), MKBENCH_SUMS_2(i + 2)
#define MKBENCH_SUMS_8(i) MKBENCH_SUMS_4(i), MKBENCH_SUMS_4(i + 4)
#define MKBENCH_SUMS_16(i) MKBENCH_SUMS_8(i), MKBENCH_SUMS_8(i + 8)
#define MKBENCH_SUMS_32(i) MKBENCH_SUMS_16(i), MKBENCH_SUMS_16(i + 16)
#define MKBENCH_TEN(t)                                                                     \
  ", %" #t "0, %" #t "1, %" #t "2, %" #t "3, %" #t "4, %" #t "5, %" #t "6, %" #t "7, %" #t \
  "8, %" #t "9"
#define MKBENCH_LIST_1 "%0, %1, %2, %3"
#define MKBENCH_LIST_2 MKBENCH_LIST_1 ", %4, %5, %6, %7"
#define MKBENCH_LIST_4 MKBENCH_LIST_2 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define MKBENCH_FIRST_30 MKBENCH_LIST_2 ", %8, %9" MKBENCH_TEN(1) MKBENCH_TEN(2)
#define MKBENCH_LIST_8 MKBENCH_FIRST_30 ", %30, %31"
#define MKBENCH_FIRST_60 MKBENCH_FIRST_30 MKBENCH_TEN(3) MKBENCH_TEN(4) MKBENCH_TEN(5)
#define MKBENCH_LIST_16 MKBENCH_FIRST_60 ", %60, %61, %62, %63"
#define MKBENCH_LIST_32                                                                        \
  MKBENCH_FIRST_60 MKBENCH_TEN(6) MKBENCH_TEN(7) MKBENCH_TEN(8) MKBENCH_TEN(9) MKBENCH_TEN(10) \
      MKBENCH_TEN(11) ", %120, %121, %122, %123, %124, %125, %126, %127"
#define MKBENCH_TYPED(types, n, fragments, a_and_b)                        \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32" types      \
               " {" MKBENCH_LIST_##fragments "}, " a_and_b ", 1, 1, 1, 0;" \
               : MKBENCH_SUMS_##fragments(0)                               \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(u64(b.high) << 32 | b.low))
#define MKBENCH_WGMMA(n, fragments, a_and_b)          \
  if constexpr (kNow == fragments && kType == kF16)   \
    MKBENCH_TYPED(".f16.f16", n, fragments, a_and_b); \
  if constexpr (kNow == fragments && kType == kBf16)  \
  MKBENCH_TYPED(".bf16.bf16", n, fragments, a_and_b)

// Starts sums[64 x 8 kFragments] += a[64 x 16] * b. Each warp has 16 rows of a and of the sums,
// laid out as for mma_16x8x16. One instruction takes at most kWidest fragments.
template <int kFragments, Operands kType = kBf16, int kWidest = 8>
__device__ __forceinline__ void mma_async(float4* sums, uint4 a, Descriptor b) {
  constexpr int kMost = kFragments < kWidest ? kFragments : kWidest;
  constexpr int kNow = power_of_two_within(kMost);
  MKBENCH_WGMMA(8, 1, "{%4, %5, %6, %7}, %8");
  MKBENCH_WGMMA(16, 2, "{%8, %9, %10, %11}, %12");
  MKBENCH_WGMMA(32, 4, "{%16, %17, %18, %19}, %20");
  MKBENCH_WGMMA(64, 8, "{%32, %33, %34, %35}, %36");
  MKBENCH_WGMMA(128, 16, "{%64, %65, %66, %67}, %68");
  MKBENCH_WGMMA(256, 32, "{%128, %129, %130, %131}, %132");
  if constexpr (kFragments > kNow)
    mma_async<kFragments - kNow, kType, kWidest>(sums + kNow, a, b + kNow * b.pitch());
}

}  // namespace wgmma
}  // namespace mkbench

#define MKBENCH_ALIASES_FOR_MATRICES
#include "aliases.cuh"
