// A list of tokens as an additive mask for dense attention, and the cast of such a mask.
//
// A thread stores kRun elements at once: 16 bytes where the width allows it, and else one element.
#include "../sparse_attention/formats.cuh"

namespace qsa {

constexpr int kMaskThreads = 256;
constexpr int kMaskColumns = 32 * kMaskThreads;  // of a block, with a word of bits for each thread

template <class Format, int kRun>
struct alignas(kRun * sizeof(typename Format::Bits)) Run {
  typename Format::Bits elements[kRun];
};

// mask[row, token] = 0 if the row lists the token, and else -inf. Each block first marks the listed
// tokens among its own columns, so that every element is written once.
template <class Format, int kRun, int kSelection>
__global__ void __launch_bounds__(kMaskThreads)
    fill_mask(const int* indices, Run<Format, kRun>* mask, int width, Stamps stamps) {
  __shared__ u32 listed[kMaskThreads];
  const int unit = blockIdx.x + gridDim.x * blockIdx.y, first = blockIdx.x * kMaskColumns;
  stamps.mark(unit, kEntry);
  listed[threadIdx.x] = 0;
  __syncthreads();
  pdl_wait();
  pdl_launch_dependents();
  stamps.mark(unit, kReleased);

  const int* list = indices + size_t(blockIdx.y) * (kSelection + 1);
  const int count = min(list[kSelection], kSelection);
  constexpr int kAtOnce = 9;  // loads, which is all of a list of 2,051
#pragma unroll 1
  for (int start = threadIdx.x; start < kSelection; start += kAtOnce * kMaskThreads) {
    u32 columns[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i)
      columns[i] = u32(list[min(start + i * kMaskThreads, kSelection)]) - first;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i)
      if (start + i * kMaskThreads < count && columns[i] < kMaskColumns)
        atomicOr(&listed[columns[i] / 32], 1u << columns[i] % 32);
  }
  __syncthreads();
  stamps.mark(unit, kFirstRecord);

  for (int column = kRun * threadIdx.x; column < min(kMaskColumns, width - first);
       column += kRun * kMaskThreads) {
    const u32 bits = listed[column / 32] >> column % 32;
    Run<Format, kRun> run;
#pragma unroll
    for (int i = 0; i < kRun; ++i)
      run.elements[i] = bits >> i & 1 ? 0 : Format::round(minus_infinity());
    mask[(size_t(blockIdx.y) * width + first + column) / kRun] = run;
  }
  stamps.mark_last(unit, kExit);
}

// Rounds to nearest and does not saturate, so -inf stays -inf.
template <class From, class To, int kRun>
__global__ void __launch_bounds__(kMaskThreads)
    cast_mask(const Run<From, kRun>* from, Run<To, kRun>* to, long long runs) {
  pdl_wait();
  pdl_launch_dependents();
  const long long index = 1ll * blockIdx.x * kMaskThreads + threadIdx.x;
  if (index >= runs) return;
  const Run<From, kRun> given = from[index];
  Run<To, kRun> run;
#pragma unroll
  for (int i = 0; i < kRun; ++i) run.elements[i] = To::round(From::widen(given.elements[i]));
  to[index] = run;
}

}  // namespace qsa
