// y[row] = the sum of x[row, :]. One block for each row, of whole warps.

__device__ float warp_sum(float value) {
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_down_sync(~0u, value, distance);
  return value;
}

__global__ void row_sum(const float* x,  // [rows, cols]
                        float* y,        // [rows]
                        int cols) {
  __shared__ float of_warp[32];
  const float* row = x + (size_t)blockIdx.x * cols;
  float sum = 0.f;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) sum += row[col];

  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x < 32) sum = warp_sum(threadIdx.x < blockDim.x / 32 ? of_warp[threadIdx.x] : 0.f);
  if (threadIdx.x == 0) y[blockIdx.x] = sum;
}
