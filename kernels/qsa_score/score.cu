// scores[row, block] = sum over heads of relu(q[row, head] . pooled key of the block) / sqrt(head
// size)
//
//   q       [rows][heads][head size]
//   pooled  [pages][page][head size], of which a row sees its request's first length / 4
//   scores  [rows][table's width * page]
//
// A block takes a run of tiles of 64 keys, and each warp streams 16 keys of every tile through a
// pipeline of its own. The block then stores the run's scores in one piece.
//
// Scores that overflow L2 go to DRAM between the reads, which costs least in long pieces. But long
// runs end unevenly, so the last rows have short ones.
#include <mkbench/copy_pipeline.cuh>

#include "../sparse_attention/block_table.cuh"
#include "../sparse_attention/tiles.cuh"

namespace qsa {

constexpr int kScoreWarps = 4, kScoreKeys = 16, kTileKeys = kScoreWarps * kScoreKeys;

// With `for_top_k` nothing is stored beyond a row's length, and no two scores are both zero: relu
// makes many, and top-k's choice among many ties may change from launch to launch.
template <class format, int head_size, int heads, int page, int tiles, int stages, bool for_top_k>
struct ScoreConfig {
  using Format = format;
  static constexpr int kHeadSize = head_size, kHeads = heads, kPage = page;
  static constexpr int kTiles = tiles, kShortTiles = tiles < 2 ? tiles : 2, kStages = stages;
  static constexpr bool kForTopK = for_top_k;
  // Without a number of blocks, ptxas may spill to make room for more than shared memory allows.
  static constexpr int kBlocksPerSm = head_size == 256 ? 2 : 4;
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
  int rows, long_rows;
  int early_blocks;  // so many prefetch before the previous launch has ended
};

struct Run {
  int row, first_key, tiles;

  template <class Config>
  static __device__ __forceinline__ Run of_block(const ScoreOperands& in) {
    const auto runs_of = [&](int tiles) {
      return u32(ceil_div(in.table.width * Config::kPage, tiles * kTileKeys));
    };
    const u32 long_blocks = in.long_rows * runs_of(Config::kTiles);
    const bool is_long = blockIdx.x < long_blocks;
    const u32 block = blockIdx.x - (is_long ? 0 : long_blocks);
    const u32 runs = is_long ? runs_of(Config::kTiles) : runs_of(Config::kShortTiles);
    const int tiles = is_long ? Config::kTiles : Config::kShortTiles;
    return {int(block / runs) + (is_long ? 0 : in.long_rows), int(block % runs) * tiles * kTileKeys,
            tiles};
  }
};

template <class Config>
struct ScoreShared {
  KeyTile<kScoreKeys, Config::kHeadSize> stages[kScoreWarps][Config::kStages];
  float2 scores[Config::kTiles * kTileKeys / 2];
};

template <class Config>
struct Scorer {
  using Tile = KeyTile<kScoreKeys, Config::kHeadSize>;
  using Heads = Queries<typename Config::Format, Config::kHeadSize, Config::kHeads>;

  const ScoreOperands& in;
  ScoreShared<Config>& shared;
  const Run run = Run::of_block<Config>(in);
  const int width = in.table.width * Config::kPage;

  __device__ __forceinline__ int first_key(int tile) const {
    return run.first_key + tile * kTileKeys + warp_id() * kScoreKeys;
  }

  // Lane i finds the first key of this warp's tile i, or gives -1. The length masks the answer, and
  // not the load, which so need not wait for it.
  template <bool kEarly>
  __device__ __forceinline__ int place(int request, int blocks) const {
    const u32 key = first_key(lane_id());
    const int page =
        in.table.page<kEarly>(lane_id() < run.tiles ? request : -1, key / Config::kPage);
    return page < 0 || int(key) >= blocks ? -1 : page * in.page_stride + key % Config::kPage;
  }

  __device__ __forceinline__ const uint4* key_at(int place) const {
    return in.pooled + size_t(u32(max(place, 0))) * Tile::kPieces;
  }

  // A server sets its tables before a step begins, and only a row's last key is new. If the
  // previous launch does write the tables, this just fetches the wrong keys.
  __device__ __forceinline__ void prefetch() const {
    const int guess =
        place<true>(__ldcg(in.requests + run.row), __ldcg(in.lengths + run.row) / kBlockTokens);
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

  template <class Mark>
  __device__ __forceinline__ void score(int blocks, Mark mark_first) const {
    const int places = place<false>(in.requests[run.row], blocks);
    const Heads queries(in.q + size_t(run.row) * Config::kHeads * Tile::kPieces, Config::kHeads);
    const int tiles = max(0, min(ceil_div(blocks - first_key(0), kTileKeys), run.tiles));

    const CopyPipeline<Tile, Config::kStages> pipeline{shared.stages[warp_id()]};
    const u64 policy = in.table.policy_for(in.rows);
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
      float2 pair = lane_id() < 4 ? halves[0] : halves[1];
      if (__shfl_sync(kFullMask, places, tile) < 0) pair = {minus_infinity(), minus_infinity()};
      if (lane_id() < kScoreKeys / 2)
        shared.scores[(tile * kTileKeys + warp_id() * kScoreKeys) / 2 + lane_id()] = pair;
    }
  }

  __device__ __forceinline__ void store(int blocks) const {
    const auto stored = [&](float score, int key) {
      constexpr float kLeastNormal = 1.17549435e-38f;
      if (Config::kForTopK && score == 0) score = -kLeastNormal * key;
      return key < blocks ? score : minus_infinity();
    };
    const u64 policy = Config::kForTopK ? evict_normal_policy() : evict_first_policy();
    const int end = min(run.first_key + run.tiles * kTileKeys, Config::kForTopK ? blocks : width);
    __syncthreads();
#pragma unroll 1
    for (int key = run.first_key + 2 * threadIdx.x; key < end; key += 2 * 32 * kScoreWarps) {
      const float2 pair = shared.scores[(key - run.first_key) / 2];
      store_with_policy(in.scores + size_t(run.row) * width + key,
                        {stored(pair.x, key), stored(pair.y, key + 1)}, policy);
    }
  }
};

template <class Config>
__global__ void __launch_bounds__(32 * kScoreWarps, Config::kBlocksPerSm)
    score(const __grid_constant__ ScoreOperands in, Stamps stamps) {
  stamps.mark(blockIdx.x, kEntry);
  const Scorer<Config> scorer{in, dynamic_shared<ScoreShared<Config>>()};
  if (blockIdx.x < in.early_blocks) scorer.prefetch();
  pdl_wait();
  pdl_launch_dependents();
  stamps.mark(blockIdx.x, kReleased);
  const int blocks = min(in.lengths[scorer.run.row] / kBlockTokens, scorer.width);
  scorer.score(blocks, [&] { stamps.mark(blockIdx.x, kFirstRecord); });
  stamps.mark(blockIdx.x, kLoopDone);
  scorer.store(blocks);
  stamps.mark_last(blockIdx.x, kExit);
}

}  // namespace qsa
