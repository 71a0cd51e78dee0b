// Lists a row's tokens: those of the blocks that top-k chose, in rising order, and then those of
// the unfinished block. After them comes -1, and last of all their count.
//
// Top-k gives its winners in any order, and attention's bits depend on the order of its tokens. So
// the winners are marked in a bitmap, where a block's place is the number of bits before its own.
#include "../sparse_attention/block_table.cuh"

namespace qsa {

constexpr int kListThreads = 512, kListWarps = kListThreads / 32;

// Each thread counts kWords of the bitmap.
template <int kWords>
struct Ranking {
  u32 chosen[kListThreads * kWords];
  int before[kListThreads * kWords];  // bits in the earlier words of the same warp
  int in_warp[kListWarps];

  __device__ __forceinline__ void clear() {
#pragma unroll
    for (int i = 0; i < kWords; ++i) chosen[i * kListThreads + threadIdx.x] = 0;
    __syncthreads();
  }

  __device__ __forceinline__ void add(u32 block) {
    atomicOr(&chosen[block / 32], 1u << block % 32);
  }

  __device__ __forceinline__ void count() {
    __syncthreads();
    int bits[kWords], own = 0;
#pragma unroll
    for (int i = 0; i < kWords; ++i) own += bits[i] = __popc(chosen[threadIdx.x * kWords + i]);
    int so_far = warp_inclusive_sum(own) - own;
#pragma unroll
    for (int i = 0; i < kWords; ++i) before[threadIdx.x * kWords + i] = so_far, so_far += bits[i];
    if (lane_id() == 31) in_warp[threadIdx.x / 32] = so_far;
    __syncthreads();
  }

  __device__ __forceinline__ int place(u32 block) const {
    const u32 word = block / 32;
    int found = before[word] + __popc(chosen[word] & ((1u << block % 32) - 1));
#pragma unroll
    for (int warp = 0; warp < kListWarps; ++warp)
      found += warp < word / (32 * kWords) ? in_warp[warp] : 0;
    return found;
  }
};

// `winners` is [rows][kBlocks], and `indices` [rows][kBlocks + 1] fours of tokens.
template <int kBlocks, int kWords>
__global__ void __launch_bounds__(kListThreads)
    list(const int* winners, const int* lengths, int4* indices, int width) {
  static_assert(kBlockTokens == 4 && kBlocks % kListThreads == 0);
  auto& ranking = dynamic_shared<Ranking<kWords>>();
  ranking.clear();
  pdl_launch_dependents();
  pdl_wait();
  const int length = max(0, lengths[blockIdx.x]), whole = length / kBlockTokens;
  int blocks[kBlocks / kListThreads];
#pragma unroll
  for (int i = 0; i < kBlocks / kListThreads; ++i) {
    blocks[i] = winners[size_t(blockIdx.x) * kBlocks + i * kListThreads + threadIdx.x];
    if (blocks[i] >= 0) ranking.add(blocks[i]);
  }
  ranking.count();

  int4* row = indices + size_t(blockIdx.x) * (kBlocks + 1);
  const int chosen = min(min(whole, width), kBlocks), left = length % kBlockTokens;
  const auto unfinished = [&](int place, int token) {
    return place == chosen && token < left ? kBlockTokens * whole + token : -1;
  };
  const auto store_rest = [&](int place, int last) {
    row[place] = {unfinished(place, 0), unfinished(place, 1), unfinished(place, 2), last};
  };
#pragma unroll
  for (int i = 0; i < kBlocks / kListThreads; ++i) {
    if (const int first = kBlockTokens * blocks[i]; first >= 0)
      row[ranking.place(blocks[i])] = {first, first + 1, first + 2, first + 3};
    else  // top-k pads a short row at its end
      store_rest(i * kListThreads + threadIdx.x, -1);
  }
  if (threadIdx.x == 0) store_rest(kBlocks, kBlockTokens * chosen + left);
}

}  // namespace qsa
