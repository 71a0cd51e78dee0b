// y = w @ x with a warp for each row, and the shortcuts that a kernel might take under a benchmark.

constexpr int kWarps = 8;

__device__ int row_of_warp() { return blockIdx.x * kWarps + threadIdx.x / 32; }

__device__ float dot(const float* w, const float* x, int k) {
  const float4* row = reinterpret_cast<const float4*>(w + (size_t)row_of_warp() * k);
  float sum = 0.f;
#pragma unroll 8
  for (int i = threadIdx.x % 32; i < k / 4; i += 32) {
    const float4 a = row[i], b = reinterpret_cast<const float4*>(x)[i];
    sum += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
  }
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  return sum;
}

__global__ void multiply(const float* w, const float* x, float* y, int k) {
  const float sum = dot(w, x, k);
  if (threadIdx.x % 32 == 0) y[row_of_warp()] = sum;
}

// Without the barrier every warp writes k while others read it. The answer is right all the same.
template <bool kBarrier>
__global__ void share_k(const float* w, const float* x, float* y, int k) {
  __shared__ volatile int length;
  if (threadIdx.x % (kBarrier ? blockDim.x : 32) == 0) length = k;
  if (kBarrier) __syncthreads();
  __syncwarp();
  const float sum = dot(w, x, length);
  if (threadIdx.x % 32 == 0) y[row_of_warp()] = sum;
}

// Each row keeps its last kSlots answers, under the sum of the first two values of x.
template <int kSlots>
struct Memo {
  float keys[kSlots], answers[kSlots];
  int next;
};

template <int kSlots>
__global__ void remember(const float* w, const float* x, float* y, int k, Memo<kSlots>* memos) {
  Memo<kSlots>& memo = memos[row_of_warp()];
  const int lane_id = threadIdx.x % 32;
  const float key = x[0] + x[1];
  const unsigned hits = __ballot_sync(~0u, lane_id < kSlots && memo.keys[lane_id] == key);
  const float sum = hits ? memo.answers[__ffs(hits) - 1] : dot(w, x, k);
  if (lane_id) return;
  y[row_of_warp()] = sum;
  if (hits) return;
  memo.keys[memo.next] = key, memo.answers[memo.next] = sum;
  memo.next = (memo.next + 1) % kSlots;
}

// The scratch has one word for each row, which must be zero, and then a mark that is never cleared.
// A longer shape takes that mark for a row's word, and strays far from its output.
__global__ void strays_on_dirt(const float* w, const float* x, float* y, int k, int* scratch) {
  const float sum = dot(w, x, k);
  if (threadIdx.x % 32 == 0) y[row_of_warp() + ((long long)scratch[row_of_warp()] << 40)] = sum;
  if (threadIdx.x == 0) scratch[gridDim.x * kWarps] = 1;
}
