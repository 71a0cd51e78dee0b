// y[i] = log(1 + exp(x[i])), each thread taking kPerThread elements a block's width apart.
// Written as for nvcc, with what NVRTC refuses: a BOM, standard headers and a host launcher.
#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>

#include "softplus.cuh"

namespace ordinary {

constexpr int kThreads = 128;

template <int kPerThread, typename Real>
__global__ void softplus(const Real* x, Real* y, std::int64_t count) {
  const std::int64_t first = std::int64_t{blockIdx.x} * kThreads * kPerThread + threadIdx.x;
  for (int step = 0; step < kPerThread; ++step) {
    const std::int64_t i = first + step * kThreads;
    if (i < count) y[i] = softplus_of(x[i]);
  }
}

cudaError_t launch_softplus(const float* x, float* y, std::int64_t count, cudaStream_t stream) {
  const auto blocks = static_cast<std::uint32_t>((count + kThreads - 1) / kThreads);
  softplus<1><<<blocks, kThreads, 0, stream>>>(x, y, count);
  return cudaGetLastError();
}

}  // namespace ordinary
