// One row: the order of its scores, its valid columns, and its place in the output.
//
// The grid is (requests x cluster, next_n). A row may start and end anywhere, so it is read as
// aligned 16-byte vectors, and a few single scores at its edges:
//
//   | head | vector 0 | vector 1 | ... | tail | not valid, and never read |
#pragma once

#include "config.cuh"

namespace topk {

constexpr float kLargest = 3.402823466e38f;

__device__ __forceinline__ float infinity() { return __uint_as_float(0x7f800000); }
__device__ __forceinline__ bool is_finite(float value) { return fabsf(value) <= kLargest; }

// Keys sort as unsigned integers. Adding 0 turns -0 into 0, and any NaN into the one NaN that a
// GPU's arithmetic gives, 0x7fffffff, whose key is the largest.
__device__ __forceinline__ u32 key_of(float score) {
  const int bits = __float_as_int(__fadd_rn(score, 0.f));
  return bits ^ ((bits >> 31) | 0x80000000);
}

__device__ __forceinline__ float score_of(u32 key) {
  return __int_as_float(key ^ ((int(~key) >> 31) | 0x80000000));
}

// A NaN reaches every threshold.
__device__ __forceinline__ bool reaches(float score, float threshold) {
  return !(score < threshold);
}

struct alignas(8) Candidate {
  float score;
  int column;
};

template <class Config>
struct Batch {
  using Score = typename Config::Score;

  const Score* logits;  // [rows][pitch], of which `width` are columns
  const int* seq_lens;  // [rows / next_n]
  int* indices;         // [rows][k]
  int pitch, width, compress_shift;

  __device__ __forceinline__ int request() const { return blockIdx.x / Config::kCluster; }
  __device__ __forceinline__ int row() const { return request() * gridDim.y + blockIdx.y; }
  __device__ __forceinline__ int unit() const { return row() * Config::kCluster + Config::rank(); }
  __device__ __forceinline__ const Score* scores() const { return logits + size_t(row()) * pitch; }

  __device__ __forceinline__ int length() const {
    const int later_positions = gridDim.y - 1 - blockIdx.y;
    const int tokens = max(seq_lens[request()], later_positions) - later_positions;
    return min(tokens >> compress_shift, width);
  }
};

template <class Config>
struct Row {
  using Score = typename Config::Score;
  static constexpr int kK = Config::kK, kPerVector = Config::kPerVector;

  const Score* scores;  // [length]
  int* winners;         // [k]
  int length, head, vectors;

  __device__ __forceinline__ explicit Row(const Batch<Config>& batch)
      : scores(batch.scores()),
        winners(batch.indices + size_t(batch.row()) * kK),
        length(batch.length()),
        head(opaque(-reinterpret_cast<size_t>(scores) % sizeof(uint4) / sizeof(Score))),
        vectors(u32(length - head) / kPerVector) {}

  // Only these two may be called where length <= k.
  __device__ __forceinline__ bool all_win() const { return length <= kK; }

  __device__ __forceinline__ void list_all() const {
#pragma unroll 1
    for (int i = threadIdx.x; i < kK; i += Config::kThreads) winners[i] = i < length ? i : -1;
  }

  __device__ __forceinline__ const uint4* vector(int index) const {
    return reinterpret_cast<const uint4*>(scores + head) + index;
  }

  __device__ __forceinline__ int column(int vector) const { return head + vector * kPerVector; }

  // The block's first few threads take one score of the head or the tail each.
  __device__ __forceinline__ bool has_edge() const {
    return threadIdx.x < length - vectors * kPerVector;
  }

  __device__ __forceinline__ Candidate edge() const {
    const int column = threadIdx.x < head ? threadIdx.x : threadIdx.x + vectors * kPerVector;
    return {Config::widen(scores[column]), column};
  }

  // Calls visit(score, column) on this thread's share, where `parts` blocks share the row.
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit, int part = 0, int parts = 1) const {
    constexpr int kLoadsInFlight = 4;
    const int stride = parts * Config::kThreads;
#pragma unroll 1
    for (int first = part * Config::kThreads + threadIdx.x; first < vectors;
         first += kLoadsInFlight * stride) {
      uint4 loaded[kLoadsInFlight] = {};
#pragma unroll
      for (int load = 0; load < kLoadsInFlight; ++load)
        if (const int at = first + load * stride; at < vectors) loaded[load] = *vector(at);
#pragma unroll
      for (int load = 0; load < kLoadsInFlight; ++load) {
        const int at = first + load * stride;
        if (at >= vectors) break;
#pragma unroll
        for (int i = 0; i < kPerVector; ++i)
          visit(Config::score_in(loaded[load], i), column(at) + i);
      }
    }
    if (part == 0 && has_edge()) {
      const Candidate own = edge();
      visit(own.score, own.column);
    }
  }
};

}  // namespace topk
