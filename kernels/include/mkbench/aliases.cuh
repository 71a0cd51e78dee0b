// The names of the first release, for kernels that use them. Do not include this file: each header
// includes its own part, so that a kernel sees only the names of the headers that it asked for.

#define MKBENCH_ALIAS(released, call) \
  __device__ __forceinline__ auto released { return call; }

namespace mkbench {

#if defined(MKBENCH_ALIASES_FOR_PTX)
#undef MKBENCH_ALIASES_FOR_PTX
using intrinsics::append_if, intrinsics::elect_one, intrinsics::opaque, intrinsics::uniform;
using intrinsics::cluster_arrive, intrinsics::cluster_wait, intrinsics::prefetch_to_l2;
using intrinsics::evict_first_policy, intrinsics::evict_normal_policy, intrinsics::sm_clock;
using intrinsics::load_acquire, intrinsics::load_in_order, intrinsics::load_relaxed;
using intrinsics::shared_address, intrinsics::store_if, intrinsics::store_relaxed;
using intrinsics::u16, intrinsics::u32, intrinsics::u64;
constexpr u32 kAllLanes = intrinsics::kFullMask;
MKBENCH_ALIAS(plus_lane_below(int value, int distance), intrinsics::shfl_up_add(value, distance));
MKBENCH_ALIAS(widen_half(u16 bits), intrinsics::f16_to_float(bits));
MKBENCH_ALIAS(widen_e4m3(u16 bits), intrinsics::e4m3x2_to_float2(bits));
MKBENCH_ALIAS(round_to_halves(float low, float high), intrinsics::pack_f16x2(low, high));
MKBENCH_ALIAS(round_to_pair(float low, float high), intrinsics::pack_bf16x2(low, high));
MKBENCH_ALIAS(pick_bytes(u32 low, u32 high, u32 selector), intrinsics::prmt(low, high, selector));
MKBENCH_ALIAS(masked_into(u32 a, u32 b, u32 c), intrinsics::lop3_and_or(a, b, c));
MKBENCH_ALIAS(held(u32 value), intrinsics::materialise(value));
template <class T>
MKBENCH_ALIAS(held(T* pointer), intrinsics::materialise(pointer));
template <int kRegisters>
MKBENCH_ALIAS(claim_registers(), intrinsics::setmaxnreg_inc<kRegisters>());
template <int kRegisters>
MKBENCH_ALIAS(yield_registers(), intrinsics::setmaxnreg_dec<kRegisters>());
template <int kBarrier>
MKBENCH_ALIAS(meet_warps(int warps), intrinsics::bar_sync<kBarrier>(warps));
template <int kBarrier>
MKBENCH_ALIAS(pass_warps(int warps), intrinsics::bar_arrive<kBarrier>(warps));
MKBENCH_ALIAS(wait_for_previous_launch(), intrinsics::pdl_wait());
MKBENCH_ALIAS(allow_next_launch(), intrinsics::pdl_launch_dependents());
MKBENCH_ALIAS(barrier_init(u32 bar, u32 arrivals = 1), intrinsics::mbarrier_init(bar, arrivals));
MKBENCH_ALIAS(barrier_invalidate(u32 bar), intrinsics::mbarrier_inval(bar));
MKBENCH_ALIAS(barrier_arrive(u32 bar), intrinsics::mbarrier_arrive(bar));
MKBENCH_ALIAS(barrier_arrive_if(bool wanted, u32 bar), intrinsics::mbarrier_arrive_if(wanted, bar));
MKBENCH_ALIAS(barrier_publish(), intrinsics::fence_mbarrier_init());
MKBENCH_ALIAS(barrier_expect(u32 bar, u32 bytes),
              intrinsics::mbarrier_arrive_expect_tx(bar, bytes));
MKBENCH_ALIAS(barrier_wait(u32 bar, u32 parity), intrinsics::mbarrier_wait(bar, parity));
MKBENCH_ALIAS(bulk_copy(u32 to, const void* from, u32 bytes, u32 bar, u64 policy),
              intrinsics::cp_async_bulk(to, from, bytes, bar, policy));
MKBENCH_ALIAS(bulk_copy_to_pair(u32 to, const void* from, u32 bytes, u32 bar),
              intrinsics::cp_async_bulk_multicast(to, from, bytes, bar));
MKBENCH_ALIAS(fence_before_bulk_copy(), intrinsics::fence_proxy_async());
MKBENCH_ALIAS(copy_async(u32 to, const uint4* from), intrinsics::cp_async(to, from));
MKBENCH_ALIAS(copy_async(u32 to, const u32* from), intrinsics::cp_async(to, from));
MKBENCH_ALIAS(end_copy_group(), intrinsics::cp_async_commit_group());
template <int kPending>
MKBENCH_ALIAS(wait_for_copies(), intrinsics::cp_async_wait_group<kPending>());
MKBENCH_ALIAS(cluster_meet(), intrinsics::cluster_sync_relaxed());
MKBENCH_ALIAS(cluster_pass(), intrinsics::cluster_arrive_relaxed());
MKBENCH_ALIAS(in_block(u32 address, u32 rank), intrinsics::mapa(address, rank));
MKBENCH_ALIAS(load_from_cluster(u32 address), intrinsics::load_shared_cluster(address));
MKBENCH_ALIAS(barrier_arrive_in_cluster_if(bool wanted, u32 bar),
              intrinsics::remote_mbarrier_arrive_if(wanted, bar));
MKBENCH_ALIAS(announce(u32 bar, u32 size), intrinsics::remote_mbarrier_arrive_expect_tx(bar, size));
MKBENCH_ALIAS(send(u32 to, float4 value, u32 bar), intrinsics::st_async(to, value, bar));
MKBENCH_ALIAS(send(u32 to, u32 a, u32 b, u32 bar), intrinsics::st_async(to, a, b, bar));
MKBENCH_ALIAS(add_release(u32* counter, u32 amount), intrinsics::red_add_release(counter, amount));
MKBENCH_ALIAS(take_ticket(u32* counter, u32 last), intrinsics::atom_inc_acq_rel(counter, last));

#elif defined(MKBENCH_ALIASES_FOR_MATRICES)
#undef MKBENCH_ALIASES_FOR_MATRICES
MKBENCH_ALIAS(store_matrices(u32 to, uint4 four), intrinsics::stmatrix_x4(to, four));
MKBENCH_ALIAS(load_matrices(u32 from), intrinsics::ldmatrix_x4(from));
namespace wgmma {
MKBENCH_ALIAS(begin_group(), fence());
MKBENCH_ALIAS(end_group(), commit_group());
MKBENCH_ALIAS(pin(float4& sum), fence_operand(sum));
MKBENCH_ALIAS(pin(uint4& operand), fence_operand(operand));
template <int kFragments, Operands kType = kBf16, int kWidest = 8>
MKBENCH_ALIAS(add_product(float4* sums, uint4 a, Descriptor b),
              (mma_async<kFragments, kType, kWidest>(sums, a, b)));
}  // namespace wgmma

#elif defined(MKBENCH_ALIASES_FOR_NVFP4)
#undef MKBENCH_ALIASES_FOR_NVFP4
namespace nvfp4 {
using Record = Chunk;
constexpr int kRecordBytes = kChunkBytes;
MKBENCH_ALIAS(and_or(u32 a, u32 b, u32 c), intrinsics::lop3_and_or(a, b, c));
}  // namespace nvfp4
#endif

}  // namespace mkbench

#undef MKBENCH_ALIAS
