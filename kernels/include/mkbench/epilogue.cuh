// The epilogue of a GEMM, for a lane's two neighbouring columns of one row: scale the sums, apply
// what is fused, convert, and store. Where n is odd the pair is not aligned, and its second column
// may lie beyond the edge.
#pragma once

#include "block.cuh"

namespace mkbench {

enum class Output { bf16, f16, f32 };

// A bias or a residual is an addend. SwiGLU makes one column, silu(first) * second, of the two.
enum class Fusion { none, bias, residual, swiglu };

__device__ __forceinline__ float silu(float gate) { return __fdividef(gate, 1 + __expf(-gate)); }

template <Output kOutput, bool kEvenN, Fusion kFusion = Fusion::none>
struct Epilogue {
  static_assert(kOutput == Output::f32 || kFusion != Fusion::swiglu);

  static __device__ __forceinline__ float2 load_addend(const float* from, bool has_second) {
    if (kEvenN) return __ldg(reinterpret_cast<const float2*>(from));
    return {__ldg(from), has_second ? __ldg(from + 1) : 0.f};
  }

  static __device__ __forceinline__ float2 scale(float2 sums, float factor) {
    return {sums.x * factor, sums.y * factor};
  }

  static __device__ __forceinline__ float2 scale(float2 sums, float factor, float2 addend) {
    return {fmaf(sums.x, factor, addend.x), fmaf(sums.y, factor, addend.y)};
  }

  // Rounds to two 16-bit values in a word. An f32 output needs no such step.
  static __device__ __forceinline__ u32 convert(float2 pair) {
    static_assert(kOutput != Output::f32);
    return kOutput == Output::f16 ? pack_f16x2(pair.x, pair.y) : pack_bf16x2(pair.x, pair.y);
  }

  // `to` is the place of `column`, which must lie within the n columns of y.
  static __device__ __forceinline__ void store(u16* to, u32 pair, int column, int n) {
    if (kEvenN) {
      *reinterpret_cast<u32*>(to) = pair;
    } else {
      to[0] = pair;
      if (column + 1 < n) to[1] = pair >> 16;
    }
  }

  // Floats are stored under predicates, so that the stores of a tall tile need no branch.
  static __device__ __forceinline__ void store(float* to, float2 pair, bool wanted,
                                               bool has_second) {
    if (kFusion == Fusion::swiglu) return store_if(wanted, to, silu(pair.x) * pair.y);
    if (kEvenN) return store_if(wanted, to, pair);
    store_if(wanted, to, pair.x);
    store_if(wanted && has_second, to + 1, pair.y);
  }
};

}  // namespace mkbench
