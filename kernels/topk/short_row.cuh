// A row that fits one block's registers. It needs no threshold: every score is an item of
// select.cuh, and those at the row's edges are the extra ones.
#pragma once

#include "row.cuh"

namespace topk {

// kVectors is each thread's share of the row.
template <class Config, int kVectors>
struct ShortRow {
  static constexpr int kThreads = Config::kThreads, kPerVector = Config::kPerVector;
  static constexpr int kItems = kVectors * kPerVector;
  static_assert(kItems <= 32);

  const Row<Config>& row;
  int first_column;
  uint4 loaded[kVectors];
  Candidate edge = {};

  __device__ __forceinline__ explicit ShortRow(const Row<Config>& row)
      : row(row), first_column(opaque(row.column(threadIdx.x))) {
    const uint4* first = row.vector(threadIdx.x);
#pragma unroll
    for (int v = 0; v < kVectors; ++v)
      loaded[v] =
          v * kThreads < row.vectors - int(threadIdx.x) ? first[v * kThreads] : Config::padding();
    if (row.has_edge()) edge = row.edge();
  }

  // Returns the greatest of some of the thread's scores. About six for each thread then lie above
  // the least sample, and the rest share the last bin, where their atomics meet no bank conflict.
  // So it takes fewer where that would be too close to k, or where most scores win.
  __device__ __forceinline__ float sample() const {
    constexpr int kStride = Config::kK > 4 * kThreads ? 2 : 1;
    float of_fourths = -infinity(), of_others = -infinity();
#pragma unroll
    for (int item = 0; item < kItems; item += kStride) {
      float& greatest = item % 4 ? of_others : of_fourths;
      greatest = fmaxf(greatest, score(item));
    }
    return row.length < 2 * Config::kK ? of_fourths : fmaxf(of_fourths, of_others);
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
    return {Config::widen(row.scores[column(item)]), column(item)};
  }

  __device__ __forceinline__ bool has_extra() const { return row.has_edge(); }
  __device__ __forceinline__ Candidate extra() const { return edge; }

 private:
  __device__ __forceinline__ float score(int item) const {
    return Config::score_in(loaded[item / kPerVector], item % kPerVector);
  }

  __device__ __forceinline__ int column(u32 item) const {
    return first_column + item / kPerVector * kPerVector * kThreads + item % kPerVector;
  }
};

}  // namespace topk
