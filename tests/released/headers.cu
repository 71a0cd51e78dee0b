// Uses every name of the released headers. It is compiled and never run.
// HEADER is the one header to include. Each USE_ macro turns on the names that one header had.
#include HEADER

#ifdef USE_PTX
__device__ void use_ptx(void* memory) {
  using namespace mkbench;
  static_assert(sizeof(u16) == 2 && sizeof(u32) == 4 && sizeof(u64) == 8 && kAllLanes == ~0u);
  __shared__ uint4 shared[8];
  u32* words = static_cast<u32*>(memory);
  uint4* vectors = static_cast<uint4*>(memory);
  float* floats = static_cast<float*>(memory);
  u32 at = shared_address(shared);
  const u32 barrier = at + 64, word = words[0];
  const bool wanted = elect_one();

  words[1] = sm_clock() + plus_lane_below(word, 1) + round_to_halves(1.f, floats[0]);
  floats[2] = widen_half(u16(word)) + widen_e4m3(u16(word)).y;
  words[3] = pick_bytes(word, 1, 0x3210) + masked_into(word, 1, 2) + opaque(word);
  *held(words + 4) = uniform(word) + held(word);
  append_if(word, at, 1);
  yield_registers<40>();
  claim_registers<64>();
  meet_warps<1>(4);
  pass_warps<2>(4);
  wait_for_previous_launch();
  allow_next_launch();

  barrier_init(barrier);
  barrier_init(barrier, 2);
  barrier_publish();
  barrier_arrive(barrier);
  barrier_arrive_if(wanted, barrier);
  barrier_expect(barrier, 16);
  barrier_wait(barrier, 0);
  barrier_invalidate(barrier);

  fence_before_bulk_copy();
  bulk_copy(at, memory, 16, barrier, wanted ? evict_first_policy() : evict_normal_policy());
  bulk_copy_to_pair(at, memory, 16, barrier);
  copy_async(at, vectors);
  copy_async(at, words);
  end_copy_group();
  wait_for_copies<0>();

  cluster_meet();
  cluster_pass();
  cluster_arrive();
  cluster_wait();
  words[5] = load_from_cluster(in_block(at, 1));
  barrier_arrive_in_cluster_if(wanted, barrier);
  announce(barrier, 24);
  send(at, float4{}, barrier);
  send(at, word, word, barrier);

  vectors[2] = load_in_order(vectors);
  store_if(wanted, floats, 1.f);
  store_if(wanted, floats, float2{});
  prefetch_to_l2(vectors, 16);
  add_release(words, load_acquire(words) + take_ticket(words, 3));
  store_relaxed(vectors, load_relaxed(vectors + 1));
}
#endif

#ifdef USE_BF16
__device__ void use_bf16(unsigned* words, float4& sum) {
  using namespace mkbench;
  static_assert(both_halves(0x12) == 0x00120012);
  const u32 a = words[0], b = words[1];
  words[2] = fma2(mul2(a, b), max2(a, b), max_magnitude2(a, b));
  mma_16x8x16(sum, a, a, a, a, repeat_half(b, true), round_to_pair(sum.x, sum.y));
}
#endif

#ifdef USE_F16
__device__ void use_f16(uint4 a, float4& sum) {
  namespace f16 = mkbench::f16;
  f16::mma_16x8x16(sum, a, f16::sub2(a.x, a.y), f16::fma2(f16::mul2(a.x, a.y), a.z, a.w));
}
#endif

#ifdef USE_MATRICES
#if !defined(MKBENCH_WGMMA) || !defined(MKBENCH_TYPED) || !defined(MKBENCH_SUMS_32)
#error The macros that add_product is made of are missing.
#endif
static_assert(sizeof(MKBENCH_LIST_32) > sizeof(MKBENCH_LIST_16 MKBENCH_LIST_8 MKBENCH_LIST_4));

__device__ void use_matrices(mkbench::u32 at, float4* sums) {
  using namespace mkbench;
  static_assert(kMatrixBytes == 128 && wgmma::power_of_two_within(7) == 4);
  uint4 a = load_matrices(at);
  store_matrices(at, a);
  const wgmma::Descriptor plain = wgmma::Descriptor::of(at, 256);
  const wgmma::Descriptor swizzled = wgmma::Descriptor::of_swizzled(at) + plain.pitch();
  constexpr wgmma::Operands kType = wgmma::kF16;
  wgmma::pin(a);
  wgmma::pin(sums[0]);
  wgmma::begin_group();
  wgmma::add_product<1>(sums, a, wgmma::Descriptor{plain.low, plain.high});
  wgmma::add_product<1, wgmma::kBf16>(sums, a, plain);
  wgmma::add_product<3, kType, 2>(sums, a, swizzled);
  wgmma::end_group();
  wgmma::wait<0>();
}
#endif

#ifdef USE_NVFP4
__device__ void use_nvfp4(const mkbench::nvfp4::Record& record, uint4* out) {
  using namespace mkbench::nvfp4;
  static_assert(kStripColumns == 16 && kRecordBytes == 1152 && sizeof(Record) == kRecordBytes);
  static_assert(kExpandedToWeight == 128.f && kCode == 0x81c081c0);
  const unsigned word = record.codes[1][31].x, scale = expand_scales(record.scales[31]);
  out[0] = expand_word(rotate_right(word, 4), scale);
  out[1] = expand_stored_word(and_or(word, 1, 2), scale);
  Packed packed;
  Expanded expanded;
  packed = Packed(record, threadIdx.x);
  expanded = Expanded(Packed(record, threadIdx.x, false));
  out[2] = packed.pairs(0, 1);
  out[3] = expanded.pairs(1, 2);
}
#endif

#ifdef USE_STAMPS
__device__ void use_stamps(unsigned long long* rows) {
  using namespace mkbench;
  static_assert(kEntry == 0 && kReleased == 1 && kFirstRecord == 2 && kLoopDone == 3 && kExit == 4);
  static_assert(kExtra == 5 && kBlockColumn == 14 && kSmColumn == 15 && kColumns == 16);
  static_assert(Stamps::kOn == MKBENCH_STAMPS);
  const Stamps stamps{rows};
  const Mark first = kEntry;
  stamps.mark(0, first);
  stamps.mark_last(0, kExtra + 1);
  stamps.rows[0] += 1;
}
#endif

__global__ void __launch_bounds__(128, 1) use_all(void* memory) {
  float4 sums[3] = {};
#ifdef USE_PTX
  use_ptx(memory);
#endif
#ifdef USE_BF16
  use_bf16(static_cast<unsigned*>(memory), sums[0]);
#endif
#ifdef USE_F16
  use_f16(*static_cast<uint4*>(memory), sums[0]);
#endif
#ifdef USE_MATRICES
  use_matrices(*static_cast<unsigned*>(memory), sums);
#endif
#ifdef USE_NVFP4
  use_nvfp4(*static_cast<mkbench::nvfp4::Record*>(memory), static_cast<uint4*>(memory));
#endif
#ifdef USE_STAMPS
  use_stamps(static_cast<unsigned long long*>(memory));
#endif
  *static_cast<float*>(memory) = sums[0].x + sums[1].x + sums[2].x;
}
