// What a thread or a warp does with its own registers.
#pragma once

namespace mkbench {

using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

constexpr u32 kAllLanes = 0xffffffffu;

__device__ __forceinline__ u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

// True in one lane of a whole warp. Unlike `lane == 0`, it lets the compiler issue a bulk copy
// without a loop over the lanes that might be active.
__device__ __forceinline__ bool elect_one() {
  u32 elected;
  asm volatile("{\n.reg .pred p;\nelect.sync _|p, 0xffffffff;\nselp.u32 %0, 1, 0, p;\n}"
               : "=r"(elected));
  return elected;
}

// Counts this SM's clocks, and wraps.
__device__ __forceinline__ u32 sm_clock() {
  u32 now;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(now)::"memory");
  return now;
}

// Adds the value of the lane so far below, where there is one. The shuffle itself says whether.
__device__ __forceinline__ int plus_lane_below(int value, int distance) {
  asm volatile(
      "{\n.reg .pred there;\n.reg .b32 below;\n"
      "shfl.sync.up.b32 below|there, %0, %1, 0, 0xffffffff;\n"
      "@there add.s32 %0, %0, below;\n}"
      : "+r"(value)
      : "r"(distance));
  return value;
}

__device__ __forceinline__ float widen_half(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// Two of them, low byte first.
__device__ __forceinline__ float2 widen_e4m3(u16 bits) {
  float2 values;
  asm("{\n.reg .b32 both;\n.reg .b16 low, high;\ncvt.rn.f16x2.e4m3x2 both, %2;\n"
      "mov.b32 {low, high}, both;\ncvt.f32.f16 %0, low;\ncvt.f32.f16 %1, high;\n}"
      : "=f"(values.x), "=f"(values.y)
      : "h"(bits));
  return values;
}

__device__ __forceinline__ u32 round_to_halves(float low, float high) {
  u32 result;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
  return result;
}

// Each of the selector's four low nibbles picks one of the eight bytes. Unlike in __byte_perm, a
// nibble's top bit counts: it gives copies of that byte's sign.
__device__ __forceinline__ u32 pick_bytes(u32 low, u32 high, u32 selector) {
  u32 result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

// (bits & mask) | others, in one instruction even where the last two are constants.
__device__ __forceinline__ u32 masked_into(u32 bits, u32 mask, u32 others) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(bits), "r"(mask), "r"(others));
  return result;
}

// The same value, which the compiler's front end will keep, and not work out again at each use.
__device__ __forceinline__ int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Stores a word in shared memory and steps past it, or does neither, without a branch.
__device__ __forceinline__ void append_if(u32 wanted, u32& address, int value) {
  asm volatile(
      "{\n.reg .pred wanted;\nsetp.ne.u32 wanted, %1, 0;\n"
      "@wanted st.shared.u32 [%0], %2;\n@wanted add.u32 %0, %0, 4;\n}"
      : "+r"(address)
      : "r"(wanted), "r"(value)
      : "memory");
}

// ---- ptxas moves arithmetic to where its result is used, and repeats it there to save a register.
// It does neither across a shuffle.

// A value that all lanes share. What follows from it can use the uniform registers.
__device__ __forceinline__ u32 uniform(u32 value) { return __shfl_sync(kAllLanes, value, 0); }

// The same value in a register of its own, even a constant. The block must have one dimension.
__device__ __forceinline__ u32 held(u32 value) {
  return __shfl_sync(kAllLanes, value + threadIdx.y, threadIdx.x);
}

// The same pointer, worked out here.
template <class T>
__device__ __forceinline__ T* held(T* pointer) {
  return reinterpret_cast<T*>(__shfl_sync(kAllLanes, reinterpret_cast<u64>(pointer), threadIdx.x));
}

// Raises four warps to so many registers each, once others have yielded them. Even in a branch that
// is never taken, it gives the kernel all the registers that its launch bounds allow, so that no
// more blocks than those share an SM. Only the "a" targets have it.
template <int kRegisters>
__device__ __forceinline__ void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ __forceinline__ void yield_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace mkbench
