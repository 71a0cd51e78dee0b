// The W4A8 GEMM as plainly as it can be written: one warp for each element of y.
#include <cuda_bf16.h>
#include <cuda_fp8.h>

__constant__ float kE2m1[16] = {0, .5, 1, 1.5, 2, 3, 4, 6, -0., -.5, -1, -1.5, -2, -3, -4, -6};

__global__ void naive(const __nv_bfloat16* x,       // [m, k]
                      const unsigned char* codes,   // [n, k / 2]
                      const __nv_fp8_e4m3* scales,  // [n, k / 16]
                      __nv_bfloat16* y,             // [m, n]
                      float alpha, int k) {
  const size_t row = blockIdx.y, column = blockIdx.x;
  float sum = 0.f;
  for (int first = 4 * threadIdx.x; first < k; first += 128) {
    float values[4], amax = 0.f;
    for (int i = 0; i < 4; ++i) amax = fmaxf(amax, fabsf(values[i] = x[row * k + first + i]));
    for (int distance = 16; distance > 0; distance /= 2)
      amax = fmaxf(amax, __shfl_xor_sync(~0u, amax, distance));
    int exponent;
    const bool above_448 = frexpf(amax, &exponent) > 0.875f;
    const float s = ldexpf(1.f, max(exponent - 9 + above_448, -126));
    for (int i = 0; i < 4; ++i) {
      const size_t at = column * k + first + i;
      const float weight = kE2m1[codes[at / 2] >> at % 2 * 4 & 15] * float(scales[at / 16]);
      sum += float(__nv_fp8_e4m3(values[i] / s)) * s * weight;
    }
  }
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  if (threadIdx.x == 0) y[row * gridDim.x + column] = sum * alpha;
}
