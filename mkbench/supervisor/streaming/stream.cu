// A long read at the speed of DRAM, by blocks that hold much of an SM's shared memory.
//
// Each thread streams its share through slots of its own in a ring, so no barrier is needed. The
// result is a checksum, so the harness can check that every byte was read.

constexpr int kThreads = 256;
constexpr int kStages = STAGES;

// Past the end it commits an empty group, which keeps the count of groups in flight steady.
__device__ __forceinline__ void fetch(uint4* slot, const uint4* data, size_t at, size_t count) {
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(slot));
  if (at < count)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(data + at) : "memory");
  asm volatile("cp.async.commit_group;" ::: "memory");
}

__device__ __forceinline__ void wait_for_oldest_fetch() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 1) : "memory");
}

extern "C" __global__ void __launch_bounds__(kThreads)
    stream(const uint4* data,  // [count]
           unsigned* sums,     // [warps in the grid]
           size_t count) {
  extern __shared__ uint4 ring[][kThreads];  // [kStages]; the rest of the allocation is only held
  const size_t thread = blockIdx.x * kThreads + threadIdx.x, threads = gridDim.x * kThreads;
  for (int stage = 0; stage < kStages; ++stage)
    fetch(&ring[stage][threadIdx.x], data, thread + stage * threads, count);

  unsigned sum = 0, stage = 0;
  for (size_t at = thread; at < count; at += threads, stage = (stage + 1) % kStages) {
    wait_for_oldest_fetch();
    const uint4 part = ring[stage][threadIdx.x];
    sum += part.x + part.y + part.z + part.w;
    fetch(&ring[stage][threadIdx.x], data, at + kStages * threads, count);
  }
  sum = __reduce_add_sync(~0u, sum);
  if (thread % 32 == 0) sums[thread / 32] = sum;
}
