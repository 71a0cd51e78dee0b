// The least that a kernel can do with scattered rows, which is to read them.
//
// The rows are one run of 16-byte words, of which each warp sums kLoads * 32. Their places are
// known beforehand, but the rows are read after the PDL wait, as those that a previous launch chose
// must be.

constexpr int kThreads = 256, kLoads = 8;

template <unsigned kRowWords>
__global__ void __launch_bounds__(kThreads)
    gather_floor(const uint4* data, const long long* starts, unsigned* sums, long long words) {
  const long long warp = (1ll * blockIdx.x * kThreads + threadIdx.x) / 32;
  const uint4* places[kLoads];
#pragma unroll
  for (int load = 0; load < kLoads; ++load) {
    const unsigned long long word = (warp * kLoads + load) * 32 + threadIdx.x % 32;
    places[load] = word < words ? data + starts[word / kRowWords] + word % kRowWords : nullptr;
  }
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
  uint4 parts[kLoads] = {};
#pragma unroll
  for (int load = 0; load < kLoads; ++load)
    if (places[load]) parts[load] = __ldcs(places[load]);
  unsigned sum = 0;
#pragma unroll
  for (const uint4 part : parts) sum += part.x + part.y + part.z + part.w;
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) sums[warp] = sum;
}
