// Thin wrappers for the PTX that the kernels use. Those for bulk copies, clusters and setmaxnreg
// need sm_90 or later, and the rest have a form for sm_80.
// A shared-memory address is the 32-bit offset that shared_address() gives.
//
// They have a namespace of their own because many kernels define a cp_async or an mbarrier_init.
#pragma once

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
#define MKBENCH_BEFORE_SM90 __CUDA_ARCH__
#define MKBENCH_FROM_SM90(instruction) ""
#else
#define MKBENCH_FROM_SM90(instruction) instruction
#endif

namespace mkbench::intrinsics {

using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

constexpr u32 kFullMask = 0xffffffffu;

__device__ __forceinline__ u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

// True in one lane of a whole warp. Unlike `lane_id == 0`, it lets the compiler issue a bulk copy
// without a loop over the lanes that might be active.
__device__ __forceinline__ bool elect_one() {
#ifdef MKBENCH_BEFORE_SM90
  return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32 == 0;
#else
  u32 elected;
  asm volatile("{\n.reg .pred p;\nelect.sync _|p, 0xffffffff;\nselp.u32 %0, 1, 0, p;\n}"
               : "=r"(elected));
  return elected;
#endif
}

// Counts this SM's clocks, and wraps.
__device__ __forceinline__ u32 sm_clock() {
  u32 now;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(now)::"memory");
  return now;
}

// Adds the value of the lane `distance` below, if there is one: a step of a warp's prefix sum.
__device__ __forceinline__ int shfl_up_add(int value, int distance) {
  asm volatile(
      "{\n.reg .pred there;\n.reg .b32 below;\n"
      "shfl.sync.up.b32 below|there, %0, %1, 0, 0xffffffff;\n"
      "@there add.s32 %0, %0, below;\n}"
      : "+r"(value)
      : "r"(distance));
  return value;
}

__device__ __forceinline__ float f16_to_float(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// To two units in the last place. A subnormal result is zero.
__device__ __forceinline__ float ex2(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

// The low byte gives x.
__device__ __forceinline__ float2 e4m3x2_to_float2(u16 bits) {
#if defined(MKBENCH_BEFORE_SM90) && MKBENCH_BEFORE_SM90 < 890
  // Seven bits, moved to an f16's, stand for 2^-8 of their value. Where all are set, which is NaN,
  // the carry sets the exponent's top bit too.
  const u32 spread = __byte_perm(bits, 0, 0x1404), sizes = spread >> 1 & 0x3f803f80;
  const u32 both = spread & 0x80008000 | sizes | sizes + 0x00800080 & 0x40004000;
  return {256 * f16_to_float(both), 256 * f16_to_float(both >> 16)};
#else
  float2 values;
  asm("{\n.reg .b32 both;\n.reg .b16 low, high;\ncvt.rn.f16x2.e4m3x2 both, %2;\n"
      "mov.b32 {low, high}, both;\ncvt.f32.f16 %0, low;\ncvt.f32.f16 %1, high;\n}"
      : "=f"(values.x), "=f"(values.y)
      : "h"(bits));
  return values;
#endif
}

__device__ __forceinline__ u32 pack_f16x2(float low, float high) {
  u32 result;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
  return result;
}

__device__ __forceinline__ u32 pack_bf16x2(float low, float high) {
  u32 result;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
  return result;
}

// Each of the selector's four low nibbles picks one of the eight bytes. Unlike in __byte_perm, a
// nibble's top bit counts: it gives copies of that byte's sign.
__device__ __forceinline__ u32 prmt(u32 low, u32 high, u32 selector) {
  u32 result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

// (bits & mask) | others, in one instruction even where the last two are constants.
__device__ __forceinline__ u32 lop3_and_or(u32 bits, u32 mask, u32 others) {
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
__device__ __forceinline__ u32 uniform(u32 value) { return __shfl_sync(kFullMask, value, 0); }

// The same value in a register of its own, even a constant. The block must have one dimension.
__device__ __forceinline__ u32 materialise(u32 value) {
  return __shfl_sync(kFullMask, value + threadIdx.y, threadIdx.x);
}

// The same number, worked out here.
__device__ __forceinline__ float materialise_float(float value) {
  return __shfl_sync(kFullMask, value, threadIdx.x);
}

// The same pointer, worked out here.
template <class T>
__device__ __forceinline__ T* materialise(T* pointer) {
  return reinterpret_cast<T*>(__shfl_sync(kFullMask, reinterpret_cast<u64>(pointer), threadIdx.x));
}

// Raises a warp group to kRegisters a thread, once others have released them. Even in a branch that
// is never taken, it gives the kernel all the registers that its launch bounds allow, so that no
// more blocks than those share an SM. Only the "a" targets have it.
template <int kRegisters>
__device__ __forceinline__ void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ __forceinline__ void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// ---- Named barriers, numbered 1 to 15. They count warps, not threads.
// With a number that is known only at run time a block takes all 16, and an sm_12x SM has 24.

template <int kBarrier>
__device__ __forceinline__ void bar_sync(int warps) {
  asm volatile("bar.sync %0, %1;" ::"n"(kBarrier), "r"(32 * warps) : "memory");
}

// Counts as one of the warps, and does not wait for the others.
template <int kBarrier>
__device__ __forceinline__ void bar_arrive(int warps) {
  asm volatile("bar.arrive %0, %1;" ::"n"(kBarrier), "r"(32 * warps) : "memory");
}

// ---- Programmatic dependent launch. Both do nothing in an ordinary launch, or before sm_90.

// Returns once the previous launch has ended and its writes are visible.
__device__ __forceinline__ void pdl_wait() {
  asm volatile(MKBENCH_FROM_SM90("griddepcontrol.wait;")::: "memory");
}

// The next launch may start once every block has called this or ended.
__device__ __forceinline__ void pdl_launch_dependents() {
  asm volatile(MKBENCH_FROM_SM90("griddepcontrol.launch_dependents;")::: "memory");
}

// ---- mbarriers. A phase completes once its arrivals and the bytes that they expect have come.

__device__ __forceinline__ void mbarrier_init(u32 barrier, u32 arrivals = 1) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ __forceinline__ void mbarrier_inval(u32 barrier) {
  asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

__device__ __forceinline__ void mbarrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// A predicated arrival, which needs no branch.
__device__ __forceinline__ void mbarrier_arrive_if(bool wanted, u32 barrier) {
  asm volatile(
      "{\n.reg .pred wanted;\nsetp.ne.u32 wanted, %0, 0;\n@wanted mbarrier.arrive.shared::cta.b64 "
      "_, [%1];\n}" ::"r"(u32(wanted)),
      "r"(barrier)
      : "memory");
}

// Makes initialised barriers visible to the copy engine and to the rest of the cluster.
__device__ __forceinline__ void fence_mbarrier_init() {
  asm volatile(MKBENCH_FROM_SM90("fence.mbarrier_init.release.cluster;")::: "memory");
}

__device__ __forceinline__ void mbarrier_arrive_expect_tx(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

__device__ __forceinline__ void mbarrier_wait(u32 barrier, u32 parity) {
#ifdef MKBENCH_BEFORE_SM90  // test_wait does not suspend the warp, so it sleeps between tries
  asm volatile(
      "{\n"
      ".reg .pred done;\n"
      "again: mbarrier.test_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done nanosleep.u32 20;\n"
      "@!done bra again;\n"
      "}" ::"r"(barrier),
      "r"(parity)
      : "memory");
#else
  asm volatile(
      "{\n"
      ".reg .pred done;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra again;\n"
      "}" ::"r"(barrier),
      "r"(parity)
      : "memory");
#endif
}

// ---- Bulk (TMA) copies from global to shared memory.

// For data that is read once: L2 gives it up before anything else.
__device__ __forceinline__ u64 evict_first_policy() {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

__device__ __forceinline__ u64 evict_normal_policy() {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

// The destination is .shared::cta because on sm_120 the .shared::cluster form is a system call.
__device__ __forceinline__ void cp_async_bulk(u32 to, const void* from, u32 bytes, u32 barrier,
                                              u64 policy) {
  asm volatile(
      "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1], %2, [%3], %4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(barrier), "l"(policy)
      : "memory");
}

// To the same address, and counted on the same barrier, in both blocks of a cluster of two.
__device__ __forceinline__ void cp_async_bulk_multicast(u32 to, const void* from, u32 bytes,
                                                        u32 barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1], %2, [%3], %4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(barrier), "h"(u16(3))
      : "memory");
}

// Orders this thread's ordinary shared-memory accesses before later bulk copies, and wgmma's reads.
__device__ __forceinline__ void fence_proxy_async() {
  asm volatile(MKBENCH_FROM_SM90("fence.proxy.async.shared::cta;")::: "memory");
}

// ---- Asynchronous copies of 16 or 4 bytes, in groups for which the copying thread itself waits.

__device__ __forceinline__ void cp_async(u32 to, const uint4* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

__device__ __forceinline__ void cp_async(u32 to, const u32* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
}

// With a policy, ptxas emits an illegal instruction if it keeps part of `to` in a uniform register.
// An address from materialise() has no such part.
__device__ __forceinline__ void cp_async(u32 to, const uint4* from, u64 policy) {
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "l"(policy)
               : "memory");
}

// Unless `wanted`, it reads nothing and writes zeros.
__device__ __forceinline__ void cp_async_or_zeros(u32 to, const uint4* from, bool wanted,
                                                  u64 policy) {
  asm volatile(
      "{\n.reg .pred ignored;\nsetp.eq.u32 ignored, %2, 0;\n"
      "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, ignored, %3;\n}" ::"r"(to),
      "l"(from), "r"(u32(wanted)), "l"(policy)
      : "memory");
}

__device__ __forceinline__ void cp_async_commit_group() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Returns once all groups but the last kPending have landed.
template <int kPending>
__device__ __forceinline__ void cp_async_wait_group() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Makes one of the barrier's arrivals once all of this thread's copies so far have landed.
__device__ __forceinline__ void cp_async_mbarrier_arrive(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// ---- Clusters.

// Every thread of the cluster arrives and waits. It orders only what fence_mbarrier_init()
// released.
__device__ __forceinline__ void cluster_sync_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
}

// Arrives at that barrier, and does not wait.
__device__ __forceinline__ void cluster_arrive_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

// What any thread wrote before it arrived can be read after cluster_wait().
__device__ __forceinline__ void cluster_arrive() {
  asm volatile("barrier.cluster.arrive;" ::: "memory");
}

__device__ __forceinline__ void cluster_wait() {
  asm volatile("barrier.cluster.wait;" ::: "memory");
}

// The same shared-memory address in another block of the cluster.
__device__ __forceinline__ u32 mapa(u32 address, u32 rank) {
  u32 mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

__device__ __forceinline__ u32 load_shared_cluster(u32 address) {
  u32 value;
  asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(value) : "r"(address) : "memory");
  return value;
}

__device__ __forceinline__ float4 load_shared_cluster_float4(u32 address) {
  float4 v;
  asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "r"(address)
               : "memory");
  return v;
}

__device__ __forceinline__ void remote_mbarrier_arrive_if(bool wanted, u32 barrier) {
  asm volatile(
      "{\n.reg .pred wanted;\nsetp.ne.u32 wanted, %0, 0;\n@wanted "
      "mbarrier.arrive.shared::cluster.b64 _, [%1];\n}" ::"r"(u32(wanted)),
      "r"(barrier)
      : "memory");
}

// Arrives at another block's barrier, and makes it expect the bytes that this block will store.
__device__ __forceinline__ void remote_mbarrier_arrive_expect_tx(u32 barrier, u32 bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.relaxed.cluster.shared::cluster.b64 _, [%0], %1;" ::"r"(barrier),
      "r"(bytes)
      : "memory");
}

// These store bytes in a block of the cluster and count them on that block's barrier.
__device__ __forceinline__ void st_async(u32 to, float4 value, u32 barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
      "[%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
      "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(barrier)
      : "memory");
}

__device__ __forceinline__ void st_async(u32 to, u32 first, u32 second, u32 barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, %2}, [%3];" ::
          "r"(to),
      "r"(first), "r"(second), "r"(barrier)
      : "memory");
}

// ---- Global memory.

// An ordinary load through L1, which the compiler keeps on its side of a wait.
__device__ __forceinline__ uint4 load_in_order(const uint4* from) {
  uint4 v;
  asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(from)
               : "memory");
  return v;
}

__device__ __forceinline__ uint2 load_in_order(const uint2* from) {
  uint2 v;
  asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(v.x), "=r"(v.y) : "l"(from) : "memory");
  return v;
}

__device__ __forceinline__ u32 load_in_order(const u32* from) {
  u32 word;
  asm volatile("ld.global.u32 %0, [%1];" : "=r"(word) : "l"(from) : "memory");
  return word;
}

__device__ __forceinline__ void store_with_policy(float* to, float2 pair, u64 policy) {
  asm volatile("st.global.L2::cache_hint.v2.f32 [%0], {%1, %2}, %3;" ::"l"(to), "f"(pair.x),
               "f"(pair.y), "l"(policy)
               : "memory");
}

// Predicated stores, which need no branch.
__device__ __forceinline__ void store_if(bool wanted, float* to, float value) {
  asm volatile(
      "{\n.reg .pred wanted;\nsetp.ne.u32 wanted, %0, 0;\n@wanted st.global.f32 [%1], %2;\n}" ::"r"(
          u32(wanted)),
      "l"(to), "f"(value));
}

__device__ __forceinline__ void store_if(bool wanted, float* to, float2 pair) {
  asm volatile(
      "{\n.reg .pred wanted;\nsetp.ne.u32 wanted, %0, 0;\n@wanted st.global.v2.f32 [%1], {%2, "
      "%3};\n}" ::"r"(u32(wanted)),
      "l"(to), "f"(pair.x), "f"(pair.y));
}

// L2 sees every write, so this may come before the wait for the launch that writes the data.
__device__ __forceinline__ void prefetch_to_l2(const uint4* from, u32 bytes) {
#ifndef MKBENCH_BEFORE_SM90  // where no launch starts early
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

// The same for one line of 128 bytes, which may be another in each lane.
__device__ __forceinline__ void prefetch_line_to_l2(const uint4* from) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(from));
}

// ---- Counters in global memory.

__device__ __forceinline__ u32 load_acquire(const u32* counter) {
  u32 value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
  return value;
}

__device__ __forceinline__ void red_add_release(u32* counter, u32 amount) {
  asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(counter), "r"(amount) : "memory");
}

// Returns the count so far, and after `last` starts again from zero. It releases and acquires.
__device__ __forceinline__ u32 atom_inc_acq_rel(u32* counter, u32 last) {
  u32 ticket;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(ticket)
               : "l"(counter), "r"(last)
               : "memory");
  return ticket;
}

// ---- Global memory that another block may be writing. Each word is read or written whole.

__device__ __forceinline__ uint4 load_relaxed(const uint4* from) {
  uint4 v;
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(from)
               : "memory");
  return v;
}

__device__ __forceinline__ void store_relaxed(uint4* to, uint4 v) {
  asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(v.x), "r"(v.y),
               "r"(v.z), "r"(v.w)
               : "memory");
}

}  // namespace mkbench::intrinsics

#define MKBENCH_ALIASES_FOR_PTX
#include "aliases.cuh"
