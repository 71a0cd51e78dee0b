// NVFP4 GEMV, lane fast: one resident block for each SM, which streams its share of A.
//
// A team of threads takes eight rows in a turn, and each thread one piece of all eight: an item.
// A thread goes through all turns with one piece of b, and then takes its next piece of k.
//
//   item = round x turns + turn      piece = round x team size + member
//
// The rows are i and i + 1 of each quarter of a band, because their scales share a sector. Items
// come through a ring in shared memory, of which a thread reads only what it has copied itself.
#include "piece.cuh"

namespace gemv {

constexpr int kThreads = THREADS, kTeam = TEAM, kTeams = kThreads / kTeam;
constexpr int kTeamWarps = (kTeam + 31) / 32;
constexpr int kRows = 8, kTurnsPerBand = kBandRows / kRows;
constexpr int kPieces = PIECES, kRounds = (kPieces + kTeam - 1) / kTeam;
constexpr int kTurns = TURNS, kItems = kRounds * kTurns, kRing = RING;
constexpr int kTriggerItem = TRIGGER_ITEM;  // at which the next launch may start
static_assert(kTeam == 8 || kTeam == 16 || kTeam % 32 == 0);

using Slot = uint4[kRows + 1][kThreads];  // the codes of each row, and then the scales

struct Shared {
  Slot ring[kRing];
  float sums[kTeamWarps][kTurns][kTeams][kRows];
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "plan.py has left something out");

__device__ __forceinline__ u32 member() { return threadIdx.x % kTeam; }

__device__ __forceinline__ bool within_k(u32 piece) {
  return kPieces % kTeam == 0 || piece < kPieces;
}

__device__ __forceinline__ u32 first_row(u32 team, u32 turn) {
  const u32 index = (turn * gridDim.x + blockIdx.x) * kTeams + team;
  return index / kTurnsPerBand * kBandRows + index % kTurnsPerBand * 2;
}

// A turn's row r is this far from its first.
__device__ __forceinline__ int row_offset(int r) { return r % 4 * 32 + r / 4; }

// Two lanes share an atom's scales. The even one copies those of row i, and the odd those of i + 1.
__device__ __forceinline__ void fetch(const Operands& in, Slot& to, u32 team, u32 item) {
  const u32 row = first_row(team, item % kTurns), piece = item / kTurns * kTeam + member();
  if (item < kItems && row < in.m && within_k(piece)) {
    const uint4* codes = in.a_row(row) + piece;
    const Atom& atom = in.a_atoms(row)[piece / 2];
    copy_async(shared_address(&to[kRows][threadIdx.x]), &atom[row % 32 + piece % 2]);
#pragma unroll
    for (int r = 0; r < kRows; ++r)
      if (!RAGGED || row + row_offset(r) < in.m)
        copy_async(shared_address(&to[r][threadIdx.x]), codes + row_offset(r) * kPieces);
  }
  end_copy_group();
}

class Item {
 public:
  // Beyond k the scales are 0, whatever the ring holds.
  __device__ __forceinline__ Item(const Slot& from, bool inside)
      : words_(inside ? from[kRows][threadIdx.x] : uint4{}) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) codes_[r] = from[r][threadIdx.x];
  }

  // For the whole warp. Each lane keeps its half of the scales, and trades the other.
  __device__ __forceinline__ void add_products(float (&sums)[kRows], const VectorPiece& b) const {
    constexpr u32 kLow = 0x5410, kHigh = 0x7632;
    const bool odd = threadIdx.x % 2;
    u32 scales[kRows / 2];
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      const u32 first = pair ? words_.z : words_.x, second = pair ? words_.w : words_.y;
      const u32 kept = pick_bytes(first, second, odd ? kHigh : kLow);
      const u32 got = __shfl_xor_sync(kAllLanes, pick_bytes(first, second, odd ? kLow : kHigh), 1);
      scales[pair] = odd ? got : kept, scales[2 + pair] = odd ? kept : got;
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r)
      b.add_product(sums[r], codes_[r], scales[r / 2] >> 16 * (r % 2));
  }

 private:
  uint4 words_, codes_[kRows];
};

// Over the team's lanes of this warp. Lane i ends with the sum of row i % 8.
__device__ __forceinline__ float over_lanes(float (&sums)[kRows]) {
#pragma unroll
  for (int half = kRows / 2; half > 0; half /= 2) {
    const bool upper = threadIdx.x & half;
#pragma unroll
    for (int r = 0; r < half; ++r) {
      const float kept = upper ? sums[r + half] : sums[r], given = upper ? sums[r] : sums[r + half];
      sums[r] = kept + __shfl_xor_sync(kAllLanes, given, half);
    }
  }
#pragma unroll
  for (int distance = kRows; distance < min(kTeam, 32); distance *= 2)
    sums[0] += __shfl_xor_sync(kAllLanes, sums[0], distance);
  return sums[0];
}

// One item at a time, so that the launch that is still running keeps most of DRAM.
__device__ __forceinline__ void fill_ring(const Operands& in, Shared& shared, u32 team) {
#pragma unroll 1
  for (u32 item = 0; item < kRing; ++item) {
    wait_for_copies<0>();
    fetch(in, shared.ring[item], team, item);
  }
}

__device__ __forceinline__ void multiply(const Operands& in, Shared& shared, u32 team,
                                         const Stamps& stamps) {
  uint4 b_codes = {};
  u16 b_scales = 0;
  const auto load_b = [&](u32 piece) {
    if (piece < kPieces) b_codes = in.b_row()[piece], b_scales = *in.b_scales_of(piece);
  };
  load_b(member());
#pragma unroll 1
  for (u32 first = 0, index = 0; first < kPieces; first += kTeam) {
    const VectorPiece b(b_codes, b_scales);
    load_b(first + kTeam + member());
#pragma unroll 1
    for (u32 turn = 0; turn < kTurns; ++turn, ++index) {
      Slot& slot = shared.ring[index % kRing];
      wait_for_copies<kRing - 1>();
      if (index == 0) stamps.mark(unit(), kFirstRecord);
      const Item item(slot, within_k(first + member()));
      fetch(in, slot, team, index + kRing);
      if (index == kTriggerItem) allow_next_launch();
      float products[kRows] = {};
      item.add_products(products, b);
      const float sum = over_lanes(products);
      if (member() % 32 < kRows) {
        float& own = shared.sums[member() / 32][turn][team][member() % 32];
        own = first ? own + sum : sum;
      }
    }
  }
}

__device__ __forceinline__ void write_sums(const Operands& in, const Shared& shared) {
#pragma unroll 1
  for (u32 i = threadIdx.x; i < kTurns * kTeams * kRows; i += kThreads) {
    const u32 r = i % kRows, team = i / kRows % kTeams, turn = i / kRows / kTeams;
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < kTeamWarps; ++warp) sum += shared.sums[warp][turn][team][r];
    in.store(first_row(team, turn) + row_offset(r), sum);
  }
}

__global__ void __launch_bounds__(kThreads, 2)
    fast(const uint4* a, const Atom* a_scales, const uint4* b, const Atom* b_scales, u16* c, int m,
         Stamps stamps) {
  extern __shared__ __align__(128) uint4 memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  stamps.mark(unit(), kEntry);
  const Operands in{a, a_scales, b, b_scales, c, m, kPieces};
  const u32 team = kTeams == 1 ? 0 : threadIdx.x / kTeam;
  fill_ring(in, shared, team);
  wait_for_previous_launch();
  stamps.mark(unit(), kReleased);
  multiply(in, shared, team, stamps);
  stamps.mark_last(unit(), kLoopDone);
  __syncthreads();
  write_sums(in, shared);
  stamps.mark_last(unit(), kExit);
}

}  // namespace gemv
