// Narrows fp32 activations to f16, a block for each row. The lanes differ only in the power of two
// by which they multiply it first.
#include "scaling.cuh"

namespace gguf {

enum class Staging { raw, prescale, rowscale };

constexpr int kPrescale = -6;

// A step has four values for each of the four lanes that share it.
template <int kK>
struct Step {
  static constexpr int kInRow = 2 * kSlabSteps * ceil_div(kK, kTileK);
  uint4 bits[4];

  __device__ __forceinline__ static Step of(const uint4* row, u32 step) {
    Step loaded{};
#pragma unroll
    for (u32 t = 0; t < 4; ++t)
      if (const u32 at = step / 8 * 32 + 8 * t + step % 8; at < kK / 4)
        loaded.bits[t] = load_in_order(row + at);
    return loaded;
  }

  __device__ __forceinline__ u32 largest() const {
    u32 most = 0;
#pragma unroll
    for (const uint4& v : bits) most = max(most, doubled_bits(v));
    return most;
  }

  __device__ __forceinline__ void store(uint4* staged, u32 step, float scale) const {
    if (step >= kInRow) return;
    const uint2 a = narrow(bits[0], scale), b = narrow(bits[1], scale);
    const uint2 c = narrow(bits[2], scale), d = narrow(bits[3], scale);
    uint4* row = slab_row(staged, gridDim.x, step / kSlabSteps, blockIdx.x);
    const u32 place = 2 * (step % kSlabSteps) ^ blockIdx.x % 8;
    row[place] = {a.x, b.x, c.x, d.x};
    row[place ^ 1] = {a.y, b.y, c.y, d.y};
  }
};

// Returns the exponent of the row's scale.
template <int kThreads, int kPasses, int kK, int kHeldPasses>
__device__ __forceinline__ int row_exponent(const uint4* row, const Step<kK> (&held)[kHeldPasses]) {
  constexpr int kWarps = kThreads / 32;
  __shared__ u32 of_warps[kWarps];
  u32 most = 0;
#pragma unroll
  for (const Step<kK>& step : held) most = max(most, step.largest());
  for (int pass = kHeldPasses; pass < kPasses; ++pass)
    most = max(most, Step<kK>::of(row, pass * kThreads + threadIdx.x).largest());
  most = __reduce_max_sync(kFullMask, most);
  if (lane_id() == 0) of_warps[threadIdx.x / 32] = most;
  __syncthreads();
  most = __reduce_max_sync(kFullMask, of_warps[lane_id() % kWarps]);
  return scaling_exponent(most);
}

template <Staging kStaging, int kK, int kThreads>
__global__ void __launch_bounds__(kThreads) stage(const uint4* x,  // [rows][k / 4], fp32
                                                  uint4* staged, Row* rows) {
  static_assert(kK % 4 == 0 && kThreads % 32 == 0);
  constexpr int kPasses = ceil_div(Step<kK>::kInRow, kThreads);
  constexpr int kHeldPasses = kPasses < 2 ? kPasses : 2;  // the rest of a long row is read twice
  const uint4* row = x + u64(blockIdx.x) * (kK / 4);
  pdl_wait();
  pdl_launch_dependents();
  Step<kK> held[kHeldPasses];
#pragma unroll
  for (int pass = 0; pass < kHeldPasses; ++pass)
    held[pass] = Step<kK>::of(row, pass * kThreads + threadIdx.x);

  int exponent = kStaging == Staging::prescale ? kPrescale : 0;
  if constexpr (kStaging == Staging::rowscale)
    exponent = row_exponent<kThreads, kPasses>(row, held);
  if (threadIdx.x == 0) rows[blockIdx.x] = {blockIdx.x, two_to(-exponent)};
#pragma unroll
  for (int pass = 0; pass < kHeldPasses; ++pass)
    held[pass].store(staged, pass * kThreads + threadIdx.x, two_to(exponent));
  for (u32 step = kHeldPasses * kThreads + threadIdx.x; step < Step<kK>::kInRow; step += kThreads)
    Step<kK>::of(row, step).store(staged, step, two_to(exponent));
}

}  // namespace gguf
