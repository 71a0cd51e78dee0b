// NVFP4 GEMV, lane fast: one persistent block for each SM, which streams its share of A.
//
// A block is divided into groups of threads. A group's tile is eight rows by one chunk of k for
// each of its threads. A thread keeps one chunk of b in registers for all of the group's row steps,
// and then takes its chunk of the next k step:
//
//   tile = k step x row steps + row step      chunk = k step x group size + position in the group
//
// The rows are i and i + 1 of each quarter of a block of 128, because their scales share a sector.
// Tiles come through a cp.async pipeline, which fills before the PDL wait.
#include <mkbench/copy_pipeline.cuh>

#include "operands.cuh"

namespace gemv {

// ---- Dot products of chunks by dp4a. Twice a code's value is an integer of at most 12, so the sum
// over the 16 codes that share a scale is exact.

constexpr u32 kSigns = 0x88888888;

// Turns each of the low half's four codes into a byte: twice its value, or 0 if it is negative.
__device__ __forceinline__ u32 positive_part(u32 codes) {
  return prmt(0x03020100, 0x0c080604, codes);
}

// A word's high half. A shift would take the unit that the permutes keep busy, and this does not.
__device__ __forceinline__ u32 high_half(u32 word) { return __dp2a_lo(word, 0x0100u, 0u); }

// Calls visit(quad, positive part, negative part) on each four codes of a chunk.
template <class Visit>
__device__ __forceinline__ void each_quad(const uint4& chunk, Visit visit) {
  const u32 words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
#pragma unroll
  for (int quad = 0; quad < 8; ++quad) {
    const auto part = [quad](u32 word) { return positive_part(quad % 2 ? high_half(word) : word); };
    visit(quad, part(words[quad / 2]), part(words[quad / 2] ^ kSigns));
  }
}

// A chunk of b, expanded once to bytes and then multiplied by the same chunk of many rows.
struct VectorChunk {
  int doubled[8], negated[8];
  float quarters[2];

  __device__ __forceinline__ VectorChunk(const uint4& codes, u16 scales) {
    constexpr u32 kBias = 0x80808080;  // so that no byte borrows from the next
    each_quad(codes, [&](int quad, u32 positive, u32 negative) {
      doubled[quad] = (kBias + positive - negative) ^ kBias;
      negated[quad] = (kBias + negative - positive) ^ kBias;
    });
    const float2 wide = e4m3x2_to_float2(scales);
    quarters[0] = wide.x / 4, quarters[1] = wide.y / 4;
  }

  // Only the last addition for each group rounds.
  __device__ __forceinline__ void add_product(float& sum, const uint4& codes, u16 scales) const {
    // An integer that is added to the bits of this float is added to its value.
    constexpr float kMagic = 0x1.8p23f;
    int groups[2] = {__float_as_int(kMagic), __float_as_int(kMagic)};
    each_quad(codes, [&](int quad, int positive, int negative) {
      int& group = groups[quad / 4];
      group = __dp4a(negative, negated[quad], __dp4a(positive, doubled[quad], group));
    });
    const auto scaled = [&](int i) {
      return fmaf(__int_as_float(groups[i]), quarters[i], -kMagic * quarters[i]);
    };
    const float2 wide = e4m3x2_to_float2(scales);
    sum = fmaf(scaled(1), wide.y, fmaf(scaled(0), wide.x, sum));
  }
};

// ---- Tiles.

constexpr int kThreads = 256, kTileRows = 8;  // as in plan.py

using Stage = uint4[kTileRows + 1][kThreads];  // the codes of each row, and then the scales

// A tile's row r is this far from its first.
__device__ __forceinline__ int row_offset(int r) { return r % 4 * 32 + r / 4; }

// One thread's part of a tile, in registers.
struct Fragment {
  uint4 words, codes[kTileRows];

  // Beyond k the scales are 0, whatever the stage holds.
  __device__ __forceinline__ Fragment(const Stage& from, bool within_k)
      : words(within_k ? from[kTileRows][threadIdx.x] : uint4{}) {
#pragma unroll
    for (int r = 0; r < kTileRows; ++r) codes[r] = from[r][threadIdx.x];
  }

  // The whole warp calls this. Each lane keeps its half of the scales, and trades the other.
  __device__ __forceinline__ void multiply(float (&sums)[kTileRows], const VectorChunk& b) const {
    constexpr u32 kLow = 0x5410, kHigh = 0x7632;
    const bool odd = threadIdx.x % 2;
    u32 scales[kTileRows / 2];
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      const u32 first = pair ? words.z : words.x, second = pair ? words.w : words.y;
      const u32 kept = prmt(first, second, odd ? kHigh : kLow);
      const u32 got = __shfl_xor_sync(kFullMask, prmt(first, second, odd ? kLow : kHigh), 1);
      scales[pair] = odd ? got : kept, scales[2 + pair] = odd ? kept : got;
    }
#pragma unroll
    for (int r = 0; r < kTileRows; ++r)
      b.add_product(sums[r], codes[r], scales[r / 2] >> 16 * (r % 2));
  }
};

// Reduces each row over kLanes neighbouring lanes. Lane i ends with the sum of row i % 8.
template <int kLanes>
__device__ __forceinline__ float reduce_rows(float (&sums)[kTileRows]) {
#pragma unroll
  for (int half = kTileRows / 2; half > 0; half /= 2) {
    const bool upper = threadIdx.x & half;
#pragma unroll
    for (int r = 0; r < half; ++r) {
      const float kept = upper ? sums[r + half] : sums[r], given = upper ? sums[r] : sums[r + half];
      sums[r] = kept + __shfl_xor_sync(kFullMask, given, half);
    }
  }
  return kLanes > kTileRows ? butterfly_sum<kTileRows, kLanes / 2>(sums[0]) : sums[0];
}

// kRagged says that m is no multiple of 128. The next launch may start at tile kTriggerTile.
template <int kGroupSize, int kChunks, int kRowSteps, int kStages, bool kRagged, int kTriggerTile,
          int kSharedBytes>
struct Fast {
  static constexpr int kRowChunks = kChunks;
  static constexpr int kGroups = kThreads / kGroupSize, kGroupWarps = ceil_div(kGroupSize, 32);
  static constexpr int kTiles = ceil_div(kChunks, kGroupSize) * kRowSteps;
  static_assert(kGroupSize == 8 || kGroupSize == 16 || kGroupSize % 32 == 0);
  static_assert(kTriggerTile < kTiles);

  struct Shared {
    Stage stages[kStages];
    float sums[kGroupWarps][kRowSteps][kGroups][kTileRows];
  };
  static_assert(sizeof(Shared) <= kSharedBytes, "plan.py has left something out");

  const Operands& in;
  Shared& shared = dynamic_shared<Shared>();
  CopyPipeline<Stage, kStages> pipeline{shared.stages};
  u32 own_group = kGroups == 1 ? 0 : threadIdx.x / kGroupSize;

  static __device__ __forceinline__ u32 position() { return threadIdx.x % kGroupSize; }

  static __device__ __forceinline__ bool within_k(u32 chunk) {
    return kChunks % kGroupSize == 0 || chunk < kChunks;
  }

  static __device__ __forceinline__ u32 first_row(u32 group, u32 row_step) {
    constexpr int kTilesPerAtom = kAtomRows / kTileRows;
    const u32 index = (row_step * gridDim.x + blockIdx.x) * kGroups + group;
    return index / kTilesPerAtom * kAtomRows + index % kTilesPerAtom * 2;
  }

  // Two lanes share an atom. The even one copies the scales of row i, and the odd those of i + 1.
  // The codes are read once, and should not push the scales' lines, which tiles share, out of L2.
  __device__ __forceinline__ auto copy_tile() const {
    return [this](Stage& to, u32 tile) {
      const u32 row = first_row(own_group, tile % kRowSteps);
      const u32 chunk = tile / kRowSteps * kGroupSize + position();
      const u32 own = materialise(shared_address(&to[0][threadIdx.x]));  // see cp_async
      if (tile < kTiles && row < in.m && within_k(chunk)) {
        const uint4* codes = in.a_row(row) + chunk;
        const Atom& atom = in.a_atoms(row)[chunk / 2];
        cp_async(own + kTileRows * sizeof(to[0]), &atom[row % 32 + chunk % 2]);
#pragma unroll
        for (int r = 0; r < kTileRows; ++r)
          if (!kRagged || row + row_offset(r) < in.m)
            cp_async(own + r * sizeof(to[0]), codes + row_offset(r) * kChunks,
                     evict_first_policy());
      }
    };
  }

  __device__ __forceinline__ void main_loop(const Stamps& stamps) const {
    uint4 b_codes = {};
    u16 b_scales = 0;
    const auto load_b = [&](u32 chunk) {
      if (chunk < kChunks) b_codes = in.b_row()[chunk], b_scales = *in.b_scales_of(chunk);
    };
    load_b(position());
#pragma unroll 1
    for (u32 first = 0, tile = 0; first < kChunks; first += kGroupSize) {
      const VectorChunk b(b_codes, b_scales);
      load_b(first + kGroupSize + position());
#pragma unroll 1
      for (u32 row_step = 0; row_step < kRowSteps; ++row_step, ++tile) {
        const Stage& stage = pipeline.wait(tile);
        if (tile == 0) stamps.mark(unit(), kFirstRecord);
        const Fragment a(stage, within_k(first + position()));
        pipeline.refill(tile, copy_tile());
        if (tile == kTriggerTile) pdl_launch_dependents();
        float products[kTileRows] = {};
        a.multiply(products, b);
        const float sum = reduce_rows<(kGroupSize < 32 ? kGroupSize : 32)>(products);
        if (position() % 32 < kTileRows) {
          float& own = shared.sums[position() / 32][row_step][own_group][position() % 32];
          own = first ? own + sum : sum;
        }
      }
    }
  }

  // Adds up the warps of each group, and stores c.
  __device__ __forceinline__ void epilogue() const {
#pragma unroll 1
    for (u32 i = threadIdx.x; i < kRowSteps * kGroups * kTileRows; i += kThreads) {
      const u32 r = i % kTileRows, group = i / kTileRows % kGroups, step = i / kTileRows / kGroups;
      float sum = 0;
#pragma unroll
      for (int warp = 0; warp < kGroupWarps; ++warp) sum += shared.sums[warp][step][group][r];
      in.store(first_row(group, step) + row_offset(r), sum);
    }
  }
};

template <class Block>
__global__ void __launch_bounds__(kThreads, 2)
    fast(const uint4* a, const Atom* a_scales, const uint4* b, const Atom* b_scales, u16* c, int m,
         Stamps stamps) {
  stamps.mark(unit(), kEntry);
  const Operands in{a, a_scales, b, b_scales, c, m, Block::kRowChunks};
  const Block block{in};
  block.pipeline.template start<Prologue::kOneAtATime>(block.copy_tile());
  pdl_wait();
  stamps.mark(unit(), kReleased);
  block.main_loop(stamps);
  stamps.mark_last(unit(), kLoopDone);
  __syncthreads();
  block.epilogue();
  stamps.mark_last(unit(), kExit);
}

}  // namespace gemv
