// The first launch of a step, with a block for each row. It embeds the token, prepares the first
// RMSNorm as w4a8/fused.cuh describes, and looks up once what every layer needs of the position.
#include <mkbench/bf16.cuh>

#include "../sparse_attention/block_table.cuh"

namespace decode {

using namespace mkbench;

constexpr int kThreads = 256;

struct Operands {
  const int* tokens;       // [batch]
  const uint4* embedding;  // [vocab][hidden] bf16
  const uint4* gain;       // [hidden] bf16
  int vocab, hidden;
  uint4* residual;  // [batch][hidden] bf16, as is the next
  uint4* gained;
  float* squares;  // [batch][hidden / 16]

  const int* lengths;  // [batch]
  qsa::BlockTable table;
  const float* cos_sin;  // [context][head size]
  int context, page, kv_heads, head_size;
  int* seen;       // [batch]: the length, or 0 for a row that has no place for its token
  int* slots;      // [batch]
  float2* angles;  // [batch][head size / 2]
};

__device__ __forceinline__ float squares_of(u32 pair) {
  const auto [low, high] = widen_pair(pair);
  return fmaf(low, low, high * high);
}

// A thread takes eight values at a time, so two neighbours have one sum of squares.
__device__ __forceinline__ void embed(const Operands& in, int row, u32 token) {
  const int eights = in.hidden / 8;
  for (int at = threadIdx.x; at < eights; at += kThreads) {
    const uint4 h = token < in.vocab ? in.embedding[size_t(token) * eights + at] : uint4{};
    const uint4 gain = in.gain[at];
    const int to = row * eights + at;
    in.residual[to] = h;
    in.gained[to] = {mul2(h.x, gain.x), mul2(h.y, gain.y), mul2(h.z, gain.z), mul2(h.w, gain.w)};
    const float own = (squares_of(h.x) + squares_of(h.y)) + (squares_of(h.z) + squares_of(h.w));
    const float both = own + __shfl_xor_sync(3u << (threadIdx.x & 30), own, 1);
    if (at % 2 == 0) in.squares[to / 2] = both;
  }
}

// An idle row is rotated as position 0 is.
__device__ __forceinline__ void locate(const Operands& in, int row, u32 position) {
  const int page = position < in.context ? in.table.page(row, position / in.page) : -1;
  const float* angles = in.cos_sin + (page < 0 ? 0 : position) * in.head_size;
  if (const int half = in.head_size / 2; threadIdx.x < half)
    in.angles[row * half + threadIdx.x] = {angles[threadIdx.x], angles[half + threadIdx.x]};
  if (threadIdx.x != 0) return;
  in.seen[row] = page < 0 ? 0 : position + 1;
  in.slots[row] = page < 0 ? -1 : page * in.kv_heads * in.page + position % in.page;
}

__global__ void __launch_bounds__(kThreads) begin(const __grid_constant__ Operands in) {
  pdl_launch_dependents();
  pdl_wait();
  const u32 token = in.tokens[blockIdx.x], length = in.lengths[blockIdx.x];
  embed(in, blockIdx.x, token);
  locate(in, blockIdx.x, length - 1);
}

}  // namespace decode
