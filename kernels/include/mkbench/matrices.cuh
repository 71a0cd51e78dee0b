// 8 x 8 matrices of 16-bit values in shared memory, and Hopper's product that reads them there.
//
// A matrix is 128 bytes, row after row. In registers, lane 4g + t has columns 2t and 2t + 1 of row
// g.
#pragma once

#include "bf16.cuh"

namespace mkbench {

constexpr int kMatrixBytes = 128;

// Four matrices in a row, for a whole warp. Lane i gives the first one's address plus 16i.
__device__ __forceinline__ void store_matrices(u32 to, uint4 four) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to),
               "r"(four.x), "r"(four.y), "r"(four.z), "r"(four.w)
               : "memory");
}

__device__ __forceinline__ uint4 load_matrices(u32 from) {
  uint4 four;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
               : "r"(from)
               : "memory");
  return four;
}

// ---- wgmma, which only sm_90a has. Four warps call each of these together.
namespace wgmma {

// Where an operand lies: its matrices are neighbours along k, and `pitch` bytes apart along n.
struct Descriptor {
  u32 low, high;

  __device__ __forceinline__ static Descriptor of(u32 address, u32 pitch) {
    return {(address & 0x3ffff) / 16 | kMatrixBytes / 16 << 16, pitch / 16};
  }

  __device__ __forceinline__ Descriptor operator+(u32 bytes) const {
    return {low + bytes / 16, high};
  }
};

// Between writing registers and the products that read them.
__device__ __forceinline__ void begin_group() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void end_group() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Returns once all groups but the last kPending have ended.
template <int kPending>
__device__ __forceinline__ void wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// These keep the compiler from moving the work on a value into a group.
__device__ __forceinline__ void pin(float4& sum) {
  asm volatile("" : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)::"memory");
}

__device__ __forceinline__ void pin(uint4& operand) {
  asm volatile("" : "+r"(operand.x), "+r"(operand.y), "+r"(operand.z), "+r"(operand.w)::"memory");
}

#define MKBENCH_SUM(i) "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
#define MKBENCH_WGMMA(n, sum_list, a_list, b_number, ...)                                          \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 {" sum_list "}, {" a_list \
               "}, " b_number ", 1, 1, 1, 0;"                                                      \
               : __VA_ARGS__                                                                       \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(u64(b.high) << 32 | b.low))
#define MKBENCH_4 "%0, %1, %2, %3"
#define MKBENCH_8 MKBENCH_4 ", %4, %5, %6, %7"
#define MKBENCH_16 MKBENCH_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define MKBENCH_32 \
  MKBENCH_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"

// Starts sums[64 x 8 kFragments] += a[64 x 16] * b. Each warp has 16 rows of a and of the sums,
// laid out as for mma_16x8x16.
template <int kFragments>
__device__ __forceinline__ void add_product(float4* sums, uint4 a, Descriptor b) {
  constexpr int kNow = kFragments >= 8 ? 8 : kFragments >= 4 ? 4 : kFragments >= 2 ? 2 : 1;
  if constexpr (kNow == 1) MKBENCH_WGMMA(8, MKBENCH_4, "%4, %5, %6, %7", "%8", MKBENCH_SUM(0));
  if constexpr (kNow == 2)
    MKBENCH_WGMMA(16, MKBENCH_8, "%8, %9, %10, %11", "%12", MKBENCH_SUM(0), MKBENCH_SUM(1));
  if constexpr (kNow == 4)
    MKBENCH_WGMMA(32, MKBENCH_16, "%16, %17, %18, %19", "%20", MKBENCH_SUM(0), MKBENCH_SUM(1),
                  MKBENCH_SUM(2), MKBENCH_SUM(3));
  if constexpr (kNow == 8)
    MKBENCH_WGMMA(64, MKBENCH_32, "%32, %33, %34, %35", "%36", MKBENCH_SUM(0), MKBENCH_SUM(1),
                  MKBENCH_SUM(2), MKBENCH_SUM(3), MKBENCH_SUM(4), MKBENCH_SUM(5), MKBENCH_SUM(6),
                  MKBENCH_SUM(7));
  if constexpr (kFragments > kNow)
    add_product<kFragments - kNow>(sums + kNow, a, b + kNow * 16 * b.high);
}

#undef MKBENCH_SUM
#undef MKBENCH_WGMMA
#undef MKBENCH_4
#undef MKBENCH_8
#undef MKBENCH_16
#undef MKBENCH_32

}  // namespace wgmma
}  // namespace mkbench
