// The kernel that calibration races: a checksum with the outline of a split-k decode layer.
//
// It reads cold weights before the PDL wait, and a hot activation after it. Each slice of a tile
// publishes a partial sum and takes a ticket, and the last one adds them up. So, like a real
// layer's, its time hangs on where every one of its buffers lies.

constexpr int kThreads = 256;
constexpr int kLoads = 6;        // of 16 bytes, for each thread
constexpr int kSlices = 4;       // so that a tile's partial sums are one uint4
constexpr int kMathSteps = 256;  // half a microsecond, which brings an H100's launch to about three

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

// Stands for the layer's maths: multiplications by one, each of which waits for the one before.
template <int kSteps>
__device__ __forceinline__ unsigned dawdle(unsigned value, unsigned one) {
#pragma unroll
  for (int step = 0; step < kSteps; ++step)
    asm volatile("mad.lo.u32 %0, %0, %1, %2;" : "+r"(value) : "r"(one), "r"(one - 1));
  return value;
}

// Publishes this thread's writes, and sees those of earlier takers. It wraps, which re-arms it.
__device__ __forceinline__ bool takes_last_ticket(unsigned* tickets) {
  unsigned ticket;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(ticket)
               : "l"(tickets), "n"(kSlices - 1)
               : "memory");
  return ticket == kSlices - 1;
}

// kLane only gives each lane a kernel of its own. kExtraSteps is the planted slowdown.
template <int kLane, int kExtraSteps>
__global__ void __launch_bounds__(kThreads)
    layer(const uint4* weights,  // [blocks, kLoads, kThreads]
          const unsigned* x,     // [kSlices]
          unsigned* partials,    // [tiles, kSlices]
          unsigned* tickets,     // [tiles]
          unsigned* y,           // [tiles]
          unsigned one) {
  unsigned sum = 0;
#pragma unroll
  for (int load = 0; load < kLoads; ++load) {
    const uint4 w = __ldg(weights + (blockIdx.x * kLoads + load) * kThreads + threadIdx.x);
    sum += w.x + w.y + w.z + w.w;
  }
  sum = block_sum(sum);
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" : "+r"(sum)::"memory");
#endif
  // One thread is enough. With all, a launch's time would hang on which blocks share an SM.
  if (threadIdx.x != 0) return;
  // Only here does it delay both the reduction and the next launch's reads, which set the pace.
  sum = dawdle<kMathSteps + kExtraSteps>(sum, one);
#if __CUDA_ARCH__ >= 900
  // The test keeps the trigger behind the delay. A thread that skips it triggers as it ends.
  if (sum != 0) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
  const int tile = blockIdx.x / kSlices;
  partials[blockIdx.x] = sum + __ldcg(x + blockIdx.x % kSlices);
  if (!takes_last_ticket(tickets + tile)) return;
  const uint4 parts = __ldcg(reinterpret_cast<const uint4*>(partials) + tile);
  y[tile] = parts.x + parts.y + parts.z + parts.w;
}
