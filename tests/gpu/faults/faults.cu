// y[n] = w[n, k] @ x[k], one block for each row, with one fault planted in each kernel.
// Compiled with PLANTED=0, each is its own right twin.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "factor.cuh"

constexpr bool kPlanted = PLANTED;
constexpr int kThreads = 256;

#define KERNEL(name, ...) \
  __global__ void name(const float* w, float* x, float* y, int k, ##__VA_ARGS__)

__device__ unsigned long long nanoseconds() {
  unsigned long long time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__device__ float block_sum(float value) {
  __shared__ float of_warp[kThreads / 32];
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_xor_sync(~0u, value, distance);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = 0.f;
  for (const float each : of_warp) value += each;
  return value;
}

// This thread's share of the terms from `begin` to `end`.
__device__ float share(const float* w, const float* x, int k, int begin, int end) {
  float sum = 0.f;
  for (int i = begin + threadIdx.x; i < end; i += kThreads)
    sum += w[(size_t)blockIdx.x * k + i] * __ldcg(x + i);
  return sum;
}

__device__ float dot(const float* w, const float* x, int k) {
  return block_sum(share(w, x, k, 0, k));
}

__device__ void store(float* y, float value) {
  if (threadIdx.x == 0) y[blockIdx.x] = value;
}

KERNEL(last_tile_skipped) {
  if (!kPlanted || blockIdx.x < gridDim.x / 32 * 32) store(y, dot(w, x, k));
}

KERNEL(one_nan) { store(y, dot(w, x, k) + (kPlanted && blockIdx.x == 5 ? nanf("") : 0.f)); }

KERNEL(writes_past_the_end) {
  const float value = dot(w, x, k);
  store(y, value);
  if (kPlanted && blockIdx.x + 1 == gridDim.x) store(y + 1, value);
}

KERNEL(padding_times_zero) {
  float sum = 0.f;
  for (int i = threadIdx.x; i < k + kThreads; i += kThreads) {
    const float weight = i < k ? w[(size_t)blockIdx.x * k + i] : 0.f;
    sum += weight * (kPlanted || i < k ? x[i] : 0.f);
  }
  store(y, block_sum(sum));
}

KERNEL(dropped_tail) { store(y, block_sum(share(w, x, k, 0, kPlanted ? k - 32 : k))); }

KERNEL(short_partial_sums) {
  const float partial = share(w, x, k, 0, k);
  store(y, block_sum(kPlanted ? __bfloat162float(__float2bfloat16(partial)) : partial));
}

KERNEL(f16_staging) {
  constexpr float kPrescale = kPlanted ? 1.f : 0x1p-6f;
  float sum = 0.f;
  for (int i = threadIdx.x; i < k; i += kThreads)
    sum += w[(size_t)blockIdx.x * k + i] * __half2float(__float2half(x[i] * kPrescale));
  store(y, block_sum(sum) / kPrescale);
}

KERNEL(changes_its_input) {
  store(y, dot(w, x, k));
  if (kPlanted && blockIdx.x == 0 && threadIdx.x == 0) x[0] += 1.f;
}

// The warps add up in the order in which they happen to arrive.
KERNEL(race) {
  __shared__ float total;
  if (threadIdx.x == 0) total = 0.f;
  __syncthreads();
  const float partial = share(w, x, k, 0, k);
  if (kPlanted) {
    __nanosleep(clock() * 2654435761u >> 20);
    atomicAdd(&total, partial);
    __syncthreads();
  }
  store(y, kPlanted ? total : block_sum(partial));
}

KERNEL(uninitialised_shared) {
  __shared__ volatile float sums[kThreads];
  if (!kPlanted) sums[threadIdx.x] = 0.f;
  sums[threadIdx.x] = sums[threadIdx.x] + share(w, x, k, 0, k);
  store(y, block_sum(sums[threadIdx.x]));
}

KERNEL(missing_barrier) {
  __shared__ volatile float sums[kThreads];
  sums[kThreads - 1 - threadIdx.x] = share(w, x, k, 0, k);
  if (!kPlanted) __syncthreads();
  store(y, block_sum(sums[threadIdx.x]));
}

// Half of one warp waits for lanes that never come. The answer is right all the same.
KERNEL(bad_warp_mask) {
  if (threadIdx.x % 32 < (kPlanted ? 17 : 16)) __syncwarp(0xFFFF);
  store(y, dot(w, x, k));
}

KERNEL(adds_to_its_output) {
  const float value = dot(w, x, k);
  if (threadIdx.x == 0) y[blockIdx.x] = value + (kPlanted ? y[blockIdx.x] : 0.f);
}

__device__ void wait_for_previous_launch() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

KERNEL(reads_before_the_wait) {
  if (!kPlanted) wait_for_previous_launch();
  const float value = dot(w, x, k);
  wait_for_previous_launch();
  store(y, value);
}

KERNEL(writes_before_the_wait) {
  if (kPlanted) store(y, 0.f);
  wait_for_previous_launch();
  store(y, dot(w, x, k));
}

// The first of two steps, of which reads_before_the_wait is the second.
__global__ void copy_x(const float* x, float* copy, int k) {
  for (int i = threadIdx.x; i < k; i += kThreads) copy[i] = x[i];
}

KERNEL(illegal_address) { store(y + (kPlanted ? 1ll << 40 : 0), dot(w, x, k)); }

KERNEL(edited_header) { store(y, dot(w, x, k) * kFactor); }

KERNEL(scaled, float factor, int divisor) { store(y, dot(w, x, k) * factor / divisor); }

// Split-k from here on: gridDim.y slices for each row, and the last to take a ticket adds them up.
__device__ bool arrives_last(float partial, float* partials, unsigned* tickets) {
  partials[blockIdx.x * gridDim.y + blockIdx.y] = partial;
  __threadfence();
  return atomicAdd(tickets + blockIdx.x, 1) == gridDim.y - 1;
}

__device__ float folded(const float* partials) {
  __threadfence();
  float sum = 0.f;
  for (int slice = 0; slice < gridDim.y; ++slice)
    sum += __ldcg(partials + blockIdx.x * gridDim.y + slice);
  return sum;
}

__device__ float even_slice(const float* w, const float* x, int k) {
  return block_sum(share(w, x, k, k * blockIdx.y / gridDim.y, k * (blockIdx.y + 1) / gridDim.y));
}

KERNEL(counter_not_rearmed, float* partials, unsigned* tickets) {
  const float partial = even_slice(w, x, k);
  if (threadIdx.x != 0 || !arrives_last(partial, partials, tickets)) return;
  store(y, folded(partials));
  if (!kPlanted) tickets[blockIdx.x] = 0;
}

KERNEL(accumulator_not_rearmed, float* sums) {
  const float value = dot(w, x, k);
  if (threadIdx.x != 0) return;
  store(y, sums[blockIdx.x] += value);
  if (!kPlanted) sums[blockIdx.x] = 0.f;
}

// 5 k-blocks in 4 slices are cut 2, 2, 1, 0. The first slice waits for all the tickets, but gives
// up after half a minute, so that nothing can leave the card spinning.
KERNEL(empty_slice, float* partials, unsigned* tickets) {
  const int k_block = (k + 4) / 5, begin = blockIdx.y * 2 * k_block;
  if (kPlanted && begin >= k) return;
  const float partial = block_sum(share(w, x, k, begin, min(begin + 2 * k_block, k)));
  if (threadIdx.x != 0) return;
  arrives_last(partial, partials, tickets);
  if (blockIdx.y != 0) return;
  const unsigned long long give_up = nanoseconds() + 30'000'000'000;
  while (atomicAdd(tickets + blockIdx.x, 0) < gridDim.y && nanoseconds() < give_up) {
  }
  store(y, folded(partials));
  tickets[blockIdx.x] = 0;
}
