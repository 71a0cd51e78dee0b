// scores[row, block] = sum over heads of relu(q[row, head] . pooled key of the block) / sqrt(head
// size)
//
//   q       [rows][heads][head size]
//   pooled  [pages][page][head size], of which a row sees its request's first length / 4
//   scores  [rows][table's width * page]
//
// A block takes a run of kTiles tiles of 64 keys, and each warp streams 16 keys of every tile
// through a pipeline of its own. Nothing passes between warps.
#include <mkbench/copy_pipeline.cuh>

#include "../sparse_attention/block_table.cuh"
#include "../sparse_attention/tiles.cuh"

namespace qsa {

constexpr int kScoreWarps = 4, kScoreKeys = 16;

// With `for_top_k` nothing is stored beyond a row's length, and no two scores are both zero: relu
// makes many, and top-k's choice among many ties may change from launch to launch.
template <class format, int head_size, int heads, int page, int tiles, int stages, bool for_top_k>
struct ScoreConfig {
  using Format = format;
  static constexpr int kHeadSize = head_size, kHeads = heads, kPage = page;
  static constexpr int kTiles = tiles, kStages = stages;
  static constexpr bool kForTopK = for_top_k;
  static_assert(heads <= kTileHeads && page % kScoreKeys == 0 && tiles <= 32);
};

struct ScoreOperands {
  const uint4* q;
  const uint4* pooled;
  int page_stride;  // in head sizes
  const int* requests;
  const int* lengths;  // [rows], in tokens
  BlockTable table;
  float* scores;
  int early_blocks;  // so many start before the previous launch has ended
};

template <class Config>
struct Scorer {
  using Tile = KeyTile<kScoreKeys, Config::kHeadSize>;
  using Heads = Queries<typename Config::Format, Config::kHeadSize, Config::kHeads>;
  static constexpr int kTileKeys = kScoreWarps * kScoreKeys;

  const ScoreOperands& in;
  const int row = blockIdx.y, width = in.table.width * Config::kPage;

  __device__ __forceinline__ int first_key(int tile) const {
    return (blockIdx.x * Config::kTiles + tile) * kTileKeys + warp_id() * kScoreKeys;
  }

  // Lane i finds the first key of this warp's tile i, or gives -1. The length masks the answer, and
  // not the load, which so need not wait for it.
  template <bool kEarly>
  __device__ __forceinline__ int place(int request, int blocks) const {
    const u32 key = first_key(lane_id());
    const int page =
        in.table.page<kEarly>(lane_id() < Config::kTiles ? request : -1, key / Config::kPage);
    return page < 0 || int(key) >= blocks ? -1 : page * in.page_stride + key % Config::kPage;
  }

  __device__ __forceinline__ const uint4* key_at(int place) const {
    return in.pooled + size_t(u32(max(place, 0))) * Tile::kPieces;
  }

  // A server sets its tables before a step begins, and only a row's last key is new. If the
  // previous launch does write the tables, this just fetches the wrong keys.
  __device__ __forceinline__ void prefetch() const {
    const int guess =
        place<true>(__ldcg(in.requests + row), __ldcg(in.lengths + row) / kBlockTokens);
    if (guess >= 0) prefetch_to_l2(key_at(guess), sizeof(Tile));
  }

  // Every lane 4g + t ends with the scores of keys 2t and 2t + 1.
  static __device__ __forceinline__ float2 sum_heads(float4 dots) {
    const auto relu = [](float dot, int head) {
      return dot < 0 || head >= Config::kHeads ? 0 : dot;
    };
    const auto score = [&](float low, float high) {
      const float own = relu(low, lane_head()) + relu(high, lane_head() + 8);
      return butterfly_sum<4, Config::kHeads <= 4 ? 8 : 16>(own) * rsqrtf(Config::kHeadSize);
    };
    return {score(dots.x, dots.z), score(dots.y, dots.w)};
  }

  // The first eight lanes store the warp's 16 scores, of which those below `valid` count.
  __device__ __forceinline__ void store(int tile, float2 pair, int valid) const {
    const int key = first_key(tile) + 2 * lane_id();
    const auto stored = [&](float score, int key) {
      constexpr float kLeastNormal = 1.17549435e-38f;
      if (Config::kForTopK && score == 0) score = -kLeastNormal * key;
      return key < valid ? score : minus_infinity();
    };
    if (lane_id() < kScoreKeys / 2 && key < width)
      *reinterpret_cast<float2*>(in.scores + size_t(row) * width + key) = {stored(pair.x, key),
                                                                           stored(pair.y, key + 1)};
  }

  template <class Mark>
  __device__ __forceinline__ void score(Tile (&stages)[Config::kStages], Mark mark_first) const {
    const int blocks = min(in.lengths[row] / kBlockTokens, width);
    const int places = place<false>(in.requests[row], blocks);
    const Heads queries(in.q + size_t(row) * Config::kHeads * Tile::kPieces, Config::kHeads);
    const int tiles = max(0, min(ceil_div(blocks - first_key(0), kTileKeys), Config::kTiles));

    const CopyPipeline<Tile, Config::kStages> pipeline{stages};
    const u64 policy = in.table.policy_for(gridDim.y);
    const auto copy = [&](Tile& stage, int tile) {
      if (tile >= tiles) return;
      const uint4* first = key_at(__shfl_sync(kFullMask, places, tile));
      copy_tile<kScoreKeys, Config::kHeadSize>(stage, first, policy, [](u16 key) { return key; });
    };
    pipeline.template start<Prologue::kLoop>(copy);
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      Tile& keys = pipeline.wait(tile);
      __syncwarp();
      if (tile == 0) mark_first();
      const float4 first = queries.dot(keys, 0), second = queries.dot(keys, 8);
      __syncwarp();
      pipeline.refill(tile, copy);
      const float2 halves[] = {sum_heads(first), sum_heads(second)};
      const bool has_page = __shfl_sync(kFullMask, places, tile) >= 0;
      store(tile, lane_id() < 4 ? halves[0] : halves[1], has_page ? blocks : 0);
    }
    if (!Config::kForTopK)
      for (int tile = tiles; tile < Config::kTiles; ++tile) store(tile, {}, 0);
  }
};

// Without a number of blocks, ptxas may spill to make room for more than shared memory allows.
template <class Config>
__global__ void __launch_bounds__(32 * kScoreWarps, Config::kHeadSize < 256 ? 4 : 2)
    score(const __grid_constant__ ScoreOperands in, Stamps stamps) {
  using Stages = typename Scorer<Config>::Tile[kScoreWarps][Config::kStages];
  const int unit = blockIdx.x + gridDim.x * blockIdx.y;
  stamps.mark(unit, kEntry);
  const Scorer<Config> scorer{in};
  if (unit < in.early_blocks) scorer.prefetch();
  pdl_wait();
  pdl_launch_dependents();
  stamps.mark(unit, kReleased);
  scorer.score(dynamic_shared<Stages>()[warp_id()], [&] { stamps.mark(unit, kFirstRecord); });
  stamps.mark(unit, kLoopDone);
  stamps.mark_last(unit, kExit);
}

}  // namespace qsa
