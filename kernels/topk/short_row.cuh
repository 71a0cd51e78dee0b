// A row that fits one block's registers. It needs no threshold: every score is an item of
// select.cuh, and those at the row's edges are the extra ones.
#pragma once

#include "row.cuh"

namespace topk {

constexpr int kShortVectors = SHORT_VECTORS;  // for each thread
constexpr int kShortColumns = kShortVectors * kPerVector * kThreads;

struct ShortRow {
  static constexpr int kItems = kShortVectors * kPerVector;
  static_assert(kItems <= 32);

  const Row& row;
  int first_column;
  uint4 held[kShortVectors];
  Candidate edge = {};

  __device__ __forceinline__ explicit ShortRow(const Row& row)
      : row(row), first_column(opaque(row.column(threadIdx.x))) {
    const uint4* first = row.vector(threadIdx.x);
#pragma unroll
    for (int v = 0; v < kShortVectors; ++v)
      held[v] = v * kThreads < row.vectors - int(threadIdx.x) ? first[v * kThreads] : padding();
    if (row.has_edge()) edge = row.edge();
  }

  // The greatest of every fourth score. Unless nearly all win, the least of these is below the cut.
  __device__ __forceinline__ float sample() const {
    float greatest = -infinity();
#pragma unroll
    for (int item = 0; item < kItems; item += 4) greatest = fmaxf(greatest, score(item));
    return greatest;
  }

  template <class Visit>
  __device__ __forceinline__ void each_score(Visit visit) const {
#pragma unroll
    for (int item = kItems - 1; item >= 0; --item) visit(score(item));
  }

  template <class Visit>
  __device__ __forceinline__ void each_column(u32 mask, Visit visit) const {
#pragma unroll
    for (int item = 0; item < kItems; ++item) visit(mask & 1u << item, column(item));
  }

  // Registers cannot be indexed, but L1 has the row too.
  __device__ __forceinline__ Candidate at(u32 item) const {
    return {widen(row.scores[column(item)]), column(item)};
  }

  __device__ __forceinline__ bool has_extra() const { return row.has_edge(); }
  __device__ __forceinline__ Candidate extra() const { return edge; }

 private:
  __device__ __forceinline__ float score(int item) const {
    return score_in(held[item / kPerVector], item % kPerVector);
  }

  __device__ __forceinline__ int column(u32 item) const {
    return first_column + item / kPerVector * kPerVector * kThreads + item % kPerVector;
  }
};

}  // namespace topk
