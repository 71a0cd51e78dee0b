// Writes the pooled key of each row whose token ends a block of four: the mean of the block's raw
// keys, RMS-normed with the gain 1 + weight, and rotated at the position of its first token.
//
//   raw      [requests][ring][head size], with the token at position p in row p % ring
//   cos_sin  [positions][rotary]: the cosines of rotary / 2 angles, and then their sines
//   pooled   [pages][page][head size]
//
// A warp takes a row. Element i < rotary turns with the one rotary / 2 away, which its lane works
// out again from L1, since that may lie in any lane and register. All is in fp32 until the store.
#include "../sparse_attention/block_table.cuh"

namespace qsa {

constexpr int kPoolWarps = 4;

struct PoolOperands {
  const u16* raw;
  const u16* weight;
  const float* cos_sin;
  u16* pooled;
  const int* requests;
  const int* lengths;  // [rows], in tokens
  BlockTable table;
  int rows, ring, positions;
  int page_stride;  // in head sizes
  float eps;
};

template <class Format, int kHeadSize, int kRotary, int kPage>
__device__ __forceinline__ void pool_row(const PoolOperands& in, int row) {
  constexpr int kOwned = kHeadSize / 32, kHalf = kRotary / 2;
  const int request = in.requests[row], length = in.lengths[row];
  if (length < kBlockTokens || length % kBlockTokens || u32(request) >= in.table.requests) return;
  const int position = length - kBlockTokens, block = position / kBlockTokens;
  if (position >= in.positions) return;

  const int page = in.table.page(request, block / kPage);
  const u16* keys = in.raw + (size_t(request) * in.ring + position % in.ring) * kHeadSize;
  const float* angles = in.cos_sin + size_t(position) * kRotary;
  const auto mean = [&](int element) {
    float sum = 0;
#pragma unroll
    for (int t = 0; t < kBlockTokens; ++t) sum += Format::widen(keys[t * kHeadSize + element]);
    return sum / kBlockTokens;
  };
  const auto gain = [&](int element) { return 1 + Format::widen(in.weight[element]); };

  float turned[kOwned], squares = 0;
#pragma unroll
  for (int i = 0; i < kOwned; ++i) {
    const int element = 32 * i + lane_id();
    const float own = mean(element);
    squares += own * own;
    turned[i] = own * gain(element);
    if (element >= kRotary) continue;
    const int angle = element < kHalf ? element : element - kHalf;
    const int other = element < kHalf ? element + kHalf : angle;
    const float sine = element < kHalf ? -angles[kHalf + angle] : angles[kHalf + angle];
    turned[i] = turned[i] * angles[angle] + mean(other) * gain(other) * sine;
  }
  const float factor = rsqrtf(butterfly_sum<1, 16>(squares) / kHeadSize + in.eps);
  if (page < 0) return;
  u16* key = in.pooled + (size_t(page) * in.page_stride + block % kPage) * kHeadSize;
#pragma unroll
  for (int i = 0; i < kOwned; ++i) key[32 * i + lane_id()] = Format::round(turned[i] * factor);
}

template <class Format, int kHeadSize, int kRotary, int kPage>
__global__ void __launch_bounds__(32 * kPoolWarps)
    pool(const __grid_constant__ PoolOperands in, Stamps stamps) {
  stamps.mark(blockIdx.x, kEntry);
  pdl_launch_dependents();  // so that scoring fetches the older keys meanwhile
  pdl_wait();
  stamps.mark(blockIdx.x, kReleased);
  if (const int row = blockIdx.x * kPoolWarps + threadIdx.x / 32; row < in.rows)
    pool_row<Format, kHeadSize, kRotary, kPage>(in, row);
  stamps.mark_last(blockIdx.x, kExit);
}

}  // namespace qsa
