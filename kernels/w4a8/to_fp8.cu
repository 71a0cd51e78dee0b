// Quantises all of x to e4m3 for cuBLAS, in one launch: e4m3(x / s), with the smallest power of two
// s for which amax / s <= 448.
//
// One cluster does it, so that amax is shared without a grid barrier. Each thread finds the largest
// of its runs of 8 values, each warp leaves its largest in shared memory, and after a cluster
// barrier, every warp reads them all.

#include "quantise.cuh"

namespace w4a8 {

constexpr int kCluster = 8, kThreads = 512, kWarps = kThreads / 32;
constexpr int kHeld = 4;  // runs that a thread keeps in registers: all of them, up to 32 x 4096

__device__ __forceinline__ u32 warp_largest(u32 pair) {
  pair &= both_halves(0x7fff);
  return __reduce_max_sync(kFullMask, max(pair >> 16, pair & 0xffff));  // magnitudes order as bits
}

__device__ __forceinline__ u32 cluster_largest(u32 pair) {
  __shared__ u32 of_warps[kWarps];
  const u32 lane = lane_id(), own = warp_largest(pair);
  if (lane == 0) of_warps[threadIdx.x / 32] = own;
  cluster_arrive();
  cluster_wait();
  u32 largest = 0;
#pragma unroll
  for (u32 warp = lane; warp < kCluster * kWarps; warp += 32) {
    const u32 address = mapa(shared_address(&of_warps[warp % kWarps]), warp / kWarps);
    largest = max(largest, load_shared_cluster(address));
  }
  return both_halves(warp_largest(largest));
}

// Two pairs of bf16 times `inverse`, as four e4m3.
__device__ __forceinline__ u32 narrow(u32 first, u32 second, float inverse) {
  const auto low = [&](u32 pair) { return widen_pair(pair).x * inverse; };
  const auto high = [&](u32 pair) { return widen_pair(pair).y * inverse; };
  u32 bytes;
  asm("{\n.reg .b16 first, second;\n"
      "cvt.rn.satfinite.e4m3x2.f32 first, %2, %1;\n"
      "cvt.rn.satfinite.e4m3x2.f32 second, %4, %3;\n"
      "mov.b32 %0, {first, second};\n}"
      : "=r"(bytes)
      : "f"(low(first)), "f"(high(first)), "f"(low(second)), "f"(high(second)));
  return bytes;
}

__global__ void __launch_bounds__(kThreads) to_fp8(const uint4* x,  // [runs]
                                                   uint2* values,   // [runs]
                                                   float* scale,    // [1]
                                                   u32 runs) {
  constexpr u32 kStride = kCluster * kThreads;
  const u32 first = blockIdx.x * kThreads + threadIdx.x, rest = first + kHeld * kStride;
  pdl_wait();
  pdl_launch_dependents();

  uint4 held[kHeld] = {};
#pragma unroll
  for (int run = 0; run < kHeld; ++run)
    if (first + run * kStride < runs) held[run] = __ldcg(x + first + run * kStride);
  u32 amax = 0;
#pragma unroll 4
  for (u32 at = rest; at < runs; at += kStride)
    amax = max_magnitude2(amax, largest_in(__ldcg(x + at)));
#pragma unroll
  for (const uint4 run : held) amax = max_magnitude2(amax, largest_in(run));

  const u32 power = scale_for(cluster_largest(amax));
  cluster_arrive();  // no block may end while another still reads its shared memory
  const float inverse = __uint_as_float(reciprocal_of(power) << 16);
  const auto store = [&](u32 at, uint4 run) {
    values[at] = {narrow(run.x, run.y, inverse), narrow(run.z, run.w, inverse)};
  };
  if (first == 0) *scale = __uint_as_float(power << 16);
#pragma unroll
  for (int run = 0; run < kHeld; ++run)
    if (first + run * kStride < runs) store(first + run * kStride, held[run]);
#pragma unroll 4
  for (u32 at = rest; at < runs; at += kStride) store(at, __ldcg(x + at));
  cluster_wait();
}

}  // namespace w4a8
