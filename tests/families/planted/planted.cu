// y = 2x, rightly and wrongly.
#include <mkbench/stamps.cuh>

__device__ void spin(unsigned long long ns) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < ns);
}

__global__ void scale(const float* x, float* y, float factor, size_t ns, mkbench::Stamps stamps) {
  stamps.mark(blockIdx.x, mkbench::kEntry);
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float value = x[i] * factor;
  stamps.mark(blockIdx.x, mkbench::kFirstRecord);
  spin(ns);
  stamps.mark_last(blockIdx.x, mkbench::kLoopDone);
  y[i] = value;
  stamps.mark_last(blockIdx.x, mkbench::kExit);
}

// The factor is the cluster's size, so the answer is right only in a cluster of two.
__global__ void scale_by_cluster(const float* x, float* y) {
  unsigned size;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = x[i] * size;
}
