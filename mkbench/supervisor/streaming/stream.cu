// A long read at the speed of DRAM, by blocks that hold much of an SM's shared memory.
//
// Each thread streams its share through slots of its own in a cp.async pipeline. The result is a
// checksum, so the harness can check that every byte was read.
#include <mkbench/copy_pipeline.cuh>

using namespace mkbench;

constexpr int kThreads = 256;
using Stage = uint4[kThreads];

template <int kStages>
__global__ void __launch_bounds__(kThreads) stream(const uint4* data,  // [count]
                                                   u32* sums,          // [warps in the grid]
                                                   size_t count) {
  extern __shared__ Stage memory[];  // beyond kStages, the allocation is only held
  const CopyPipeline<Stage, kStages> pipeline{*reinterpret_cast<Stage(*)[kStages]>(memory)};
  const size_t thread = blockIdx.x * kThreads + threadIdx.x, threads = gridDim.x * kThreads;
  const auto copy = [&](Stage& stage, u32 tile) {
    if (const size_t at = thread + tile * threads; at < count)
      intrinsics::cp_async(shared_address(&stage[threadIdx.x]), data + at);
  };
  pipeline.template start<Prologue::kUnrolled>(copy);
  u32 sum = 0;
  for (u32 tile = 0; thread + tile * threads < count; ++tile) {
    const uint4 part = pipeline.wait(tile)[threadIdx.x];
    sum += part.x + part.y + part.z + part.w;
    pipeline.refill(tile, copy);
  }
  sum = __reduce_add_sync(~0u, sum);
  if (thread % 32 == 0) sums[thread / 32] = sum;
}
