// The kernel that calibration races: a checksum with the outline of a split-k decode layer.
//
// It reads cold weights before the PDL wait, and a hot activation after it. Each block publishes
// a partial sum and takes a ticket, and the last one adds them up. So, like a real layer, its time
// hangs on where every one of its buffers lies.

constexpr int kThreads = 256;
constexpr int kLoads = 8;  // of 16 bytes, for each thread

__device__ __forceinline__ unsigned block_sum(unsigned value) {
  __shared__ unsigned of_warp[kThreads / 32];
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_xor_sync(~0u, value, distance);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = 0;
  for (const unsigned each : of_warp) value += each;
  return value;
}

// The planted slowdown: multiplications by one, each of which waits for the one before.
template <int kSteps>
__device__ __forceinline__ unsigned dawdle(unsigned value, unsigned one) {
#pragma unroll
  for (int step = 0; step < kSteps; ++step)
    asm volatile("mad.lo.u32 %0, %0, %1, %2;" : "+r"(value) : "r"(one), "r"(one - 1));
  return value;
}

// kLane only gives each lane a kernel of its own.
template <int kLane, int kExtraSteps>
__global__ void __launch_bounds__(kThreads)
    layer(const uint4* weights,  // [blocks, kLoads, kThreads]
          const unsigned* x,     // [kThreads]
          unsigned* partials,    // [blocks]
          unsigned* tickets,     // [1]
          unsigned* y,           // [1]
          unsigned one) {
  unsigned sum = 0;
#pragma unroll
  for (int load = 0; load < kLoads; ++load) {
    const uint4 w = __ldg(weights + (blockIdx.x * kLoads + load) * kThreads + threadIdx.x);
    sum += w.x + w.y + w.z + w.w;
  }
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" : "+r"(sum)::"memory");
#endif
  sum = block_sum(sum + __ldcg(x + threadIdx.x));

  bool last = false;
  if (threadIdx.x == 0) {
    partials[blockIdx.x] = sum;
    __threadfence();
    last = atomicInc(tickets, gridDim.x - 1) == gridDim.x - 1;  // which re-arms it too
    __threadfence();
  }
  if (!__syncthreads_or(last)) return;
  sum = block_sum(threadIdx.x < gridDim.x ? __ldcg(partials + threadIdx.x) : 0);
  if (threadIdx.x == 0) *y = dawdle<kExtraSteps>(sum, one);
}
