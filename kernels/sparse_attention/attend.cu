// out[row, head] = sigmoid(gate) * softmax(scale * q . K) V, over the tokens that the row lists.
//
//   q, gate, out  [rows][heads][head size]
//   cache         [pages][KV heads][page][2 * head size], a key and then its value, in any strides
//   indices       [rows][selection + 1]: positions within the row's request, and last their count
//
// A block takes up to 16 heads of one KV head and row. The list is cut into tiles of 32 tokens,
// which the splits take in turn, so that a short list is shared as evenly as a full one. Each warp
// copies only what it multiplies itself, and the four exchange nothing but a tile's scores:
//
//             keys                      values
//   token 0  | warp 0 |      | warp 0 | warp 1 | warp 2 | warp 3 |
//         8  | warp 1 |      |        |        |        |        |
//        16  | warp 2 |      |        |        |        |        |
//        24  | warp 3 |      |        |        |        |        |
//
// The splits of a cluster add their sums through its shared memory. If a list has several clusters,
// each leaves a part, and merge.cu joins them.
#include <mkbench/copy_pipeline.cuh>
#include <mkbench/split_k.cuh>

#include "block_table.cuh"
#include "softmax.cuh"
#include "tiles.cuh"

namespace qsa {

constexpr int kWarps = 4, kTileTokens = 32, kWarpKeys = kTileTokens / kWarps;
constexpr int kLocated = kExtra;

template <class format, int head_size, int heads, int kv_heads, int page, int selection, bool gated,
          int cluster, int parts, int stages, int shared_bytes>
struct Config {
  using Format = format;
  static constexpr int kHeadSize = head_size, kHeads = heads, kGroup = heads / kv_heads;
  static constexpr int kPage = page, kSelection = selection, kStages = stages;
  static constexpr int kCluster = cluster, kParts = parts, kSplits = cluster * parts;
  static constexpr int kTiles = ceil_div(ceil_div(selection, kTileTokens), kSplits);  // of a split
  static constexpr int kFragments = head_size / 8, kWarpFragments = kFragments / kWarps;
  static constexpr int kSharedBytes = shared_bytes;
  static constexpr bool kGated = gated;
};

struct Operands {
  const uint4* q;
  const u32* gate;
  u32* out;
  const uint4* cache;
  int page_stride, head_stride, token_stride;  // in head sizes, which makes any place an int
  const int* indices;
  const int* requests;  // [rows]
  BlockTable table;
  float scale;
  float2* part_sums;      // [rows][heads][parts][head size / 2]
  Softmax* part_softmax;  // [rows][heads][parts]
};

template <class Config>
struct Shared {
  struct Stage {
    KeyTile<kWarpKeys, Config::kHeadSize> keys;
    ValueTile<kTileTokens, Config::kHeadSize / kWarps> values;
  };

  union {
    Stage stages[kWarps][Config::kStages];
    Inbox<Config::kCluster, Config::kFragments> inbox;
  };
  Fragment scores[2][kWarps];  // of this tile and the next, so that one barrier a tile is enough
  Fragment softmax;            // for the rest of the cluster to read
  alignas(8) int places[Config::kTiles][kTileTokens];  // of each key in the cache, or -1
  u64 inbox_full;
};

template <class Config>
struct Attention {
  using Format = typename Config::Format;
  using Stage = typename Shared<Config>::Stage;
  using Reduction = ClusterSplitK<Config::kCluster, Config::kFragments, Shared<Config>>;
  using Heads = Queries<Format, Config::kHeadSize, Config::kGroup>;
  static constexpr int kPieces = Config::kHeadSize / kPieceElements;
  static constexpr int kHeadTiles = ceil_div(Config::kGroup, kTileHeads);
  static constexpr int kLookups = ceil_div(Config::kTiles, kWarps);      // by each lane
  static constexpr int kFinished = ceil_div(Reduction::kOwned, kWarps);  // fragments, by each warp

  const Operands& in;
  Shared<Config>& shared;
  const int split = blockIdx.x, kv_head = blockIdx.y / kHeadTiles, row = blockIdx.z;
  const int rank = blockIdx.x % Config::kCluster;
  const int heads_before = blockIdx.y % kHeadTiles * kTileHeads;
  const int heads = min(kTileHeads, Config::kGroup - heads_before);
  const size_t first_head = size_t(row) * Config::kHeads + kv_head * Config::kGroup + heads_before;

  Softmax low = Softmax::empty(), high = Softmax::empty();  // of the lane's two heads
  float4 sums[Config::kWarpFragments] = {};

  struct Lookups {
    int tiles;  // that this split has before the count
    u32 tokens[kLookups];
    int pages[kLookups];
  };

  // This takes two trips to L2, however long the list is: no address depends on the count.
  __device__ __forceinline__ Lookups look_up() const {
    const int* list = in.indices + size_t(row) * (Config::kSelection + 1);
    const int request = in.requests[row];
    const int count = max(0, min(list[Config::kSelection], Config::kSelection));
    Lookups found{ceil_div(ceil_div(count, kTileTokens) - split, Config::kSplits)};
    const auto position = [&](int i) {
      return int((split + Config::kSplits * (kWarps * i + warp_id())) * kTileTokens + lane_id());
    };
#pragma unroll
    for (int i = 0; i < kLookups; ++i) found.tokens[i] = list[min(position(i), Config::kSelection)];
#pragma unroll
    for (int i = 0; i < kLookups; ++i) {
      const bool listed = position(i) < count && int(found.tokens[i]) >= 0;
      found.pages[i] = in.table.page(listed ? request : -1, found.tokens[i] / Config::kPage);
    }
    return found;
  }

  __device__ __forceinline__ void note_places(const Lookups& found) const {
#pragma unroll
    for (int i = 0; i < kLookups; ++i) {
      const int place = found.pages[i] * in.page_stride + kv_head * in.head_stride +
                        found.tokens[i] % Config::kPage * in.token_stride;
      if (const int tile = kWarps * i + warp_id(); tile < Config::kTiles)
        shared.places[tile][lane_id()] = found.pages[i] < 0 ? -1 : place;
    }
    __syncthreads();
  }

  __device__ __forceinline__ void copy(Stage& stage, int tile) const {
    const auto source = [&](u32 token, const uint4* first) {
      const int place = shared.places[tile][token];
      return Source{first + size_t(u32(max(place, 0))) * kPieces, place >= 0};
    };
    const uint4* values = in.cache + kPieces + warp_id() * Config::kWarpFragments;
    copy_tile<kWarpKeys, kPieces>(
        stage.keys, [&](u32 token) { return source(warp_id() * kWarpKeys + token, in.cache); });
    copy_tile<kTileTokens, Config::kWarpFragments>(
        stage.values, [&](u32 token) { return source(token, values); });
  }

  // A lane's scores of two tokens are what the same lane of every warp needs as weights.
  __device__ __forceinline__ void share_scores(float4 dots, int tile) const {
    const int2 places = reinterpret_cast<int2*>(shared.places[tile])[4 * warp_id() + lane_pair()];
    const auto score = [&](float dot, int place) {
      return place < 0 ? minus_infinity() : dot * (in.scale * kLog2E);
    };
    shared.scores[tile % 2][warp_id()][lane_id()] = {
        score(dots.x, places.x), score(dots.y, places.y), score(dots.z, places.x),
        score(dots.w, places.y)};
    __syncthreads();
  }

  __device__ __forceinline__ void scale_sums(float for_low, float for_high) {
#pragma unroll
    for (float4& sum : sums)
      sum.x *= for_low, sum.y *= for_low, sum.z *= for_high, sum.w *= for_high;
  }

  __device__ __forceinline__ void add_values(Stage& stage, int tile) {
    float4 scores[kWarps];
    float2 largest = {minus_infinity(), minus_infinity()};
#pragma unroll
    for (int w = 0; w < kWarps; ++w) {
      const float4 s = scores[w] = shared.scores[tile % 2][w][lane_id()];
      largest = {fmaxf(largest.x, fmaxf(s.x, s.y)), fmaxf(largest.y, fmaxf(s.z, s.w))};
    }
    scale_sums(low.raise_to(butterfly_max<1, 2>(largest.x)),
               high.raise_to(butterfly_max<1, 2>(largest.y)));
    const auto weights = [](Softmax& head, float first, float second) {
      first = head.weight(first), second = head.weight(second);
      head.sum += first + second;
      return Format::pack(first, second);
    };
#pragma unroll
    for (int w = 0; w < kWarps; w += 2) {
      const float4 a = scores[w], b = scores[w + 1];
      const uint4 four = {weights(low, a.x, a.y), weights(high, a.z, a.w), weights(low, b.x, b.y),
                          weights(high, b.z, b.w)};
      stage.values.template add_product<Format>(sums, four, w * kWarpKeys);
    }
  }

  // The tiles go backwards, so that the last, which is mostly empty, does not end the work.
  template <class Mark>
  __device__ __forceinline__ void attend(const Heads& queries, int tiles, Mark mark_first) {
    const CopyPipeline<Stage, Config::kStages> pipeline{shared.stages[warp_id()]};
    const auto copy_step = [&](Stage& stage, int step) {
      if (step < tiles) copy(stage, tiles - 1 - step);
    };
    pipeline.template start<Prologue::kLoop>(copy_step);
#pragma unroll 1
    for (int step = 0; step < tiles; ++step) {
      Stage& stage = pipeline.wait(step);
      __syncwarp();
      if (step == 0) mark_first();
      share_scores(queries.dot(stage.keys), tiles - 1 - step);
      add_values(stage, tiles - 1 - step);
      if (Config::kTiles == 1) break;
      __syncwarp();
      pipeline.refill(step, copy_step);
    }
    low.sum = butterfly_sum<1, 2>(low.sum), high.sum = butterfly_sum<1, 2>(high.sum);
  }

  // Once all blocks have one largest score, what is left is a plain sum. The barrier that shares
  // the scores also frees the stages for the inbox.
  __device__ __forceinline__ void join_cluster() {
    if (warp_id() == 0) shared.softmax[lane_id()] = {low.largest, low.sum, high.largest, high.sum};
    cluster_arrive();
    cluster_wait();
    float4 all[Config::kCluster];
    Softmax joint_low = Softmax::empty(), joint_high = Softmax::empty();
#pragma unroll
    for (int each = 0; each < Config::kCluster; ++each)
      all[each] =
          load_shared_cluster_float4(mapa(shared_address(shared.softmax + lane_id()), each));
#pragma unroll
    for (const float4 each : all) {
      joint_low.largest = fmaxf(joint_low.largest, each.x);
      joint_high.largest = fmaxf(joint_high.largest, each.z);
    }
    scale_sums(joint_low.weight(low.largest), joint_high.weight(high.largest));
    const Reduction reduction{shared};
#pragma unroll
    for (int f = 0; f < Config::kWarpFragments; ++f)
      reduction.send(warp_id() * Config::kWarpFragments + f, u32(rank), lane_id(), sums[f]);
    cluster_arrive_relaxed();  // this block has read the others' memory
#pragma unroll
    for (const float4 each : all) {
      joint_low.sum += each.y * joint_low.weight(each.x);
      joint_high.sum += each.w * joint_high.weight(each.z);
    }
    low = joint_low, high = joint_high;
    reduction.wait();
#pragma unroll
    for (int i = 0; i < kFinished; ++i)
      if (finished(i) < Config::kFragments)
        sums[i] = reduction.template sum<false>(u32(kWarps * i + warp_id()), lane_id());
  }

  // The fragment that ends in this warp's sums[i].
  __device__ __forceinline__ int finished(int i) const {
    if (Config::kCluster == 1) return warp_id() * Config::kWarpFragments + i;
    return (kWarps * i + warp_id()) * Config::kCluster + rank;
  }

  // Calls visit(i, half, head, pair) for each of this lane's pairs of outputs.
  template <class Visit>
  __device__ __forceinline__ void each_output(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kFinished; ++i)
#pragma unroll
      for (int half = 0; half < 2; ++half)
        if (const int head = lane_head() + 8 * half;
            head < heads && finished(i) < Config::kFragments)
          visit(i, half, first_head + head, 4 * finished(i) + lane_pair());
  }

  using Gates = u32[kFinished][2];

  __device__ __forceinline__ void load_gates(Gates& gates) const {
    each_output([&](int i, int half, size_t head, int pair) {
      gates[i][half] = in.gate[head * (Config::kHeadSize / 2) + pair];
    });
  }

  __device__ __forceinline__ void store_output(const Gates& gates) {
    scale_sums(low.normaliser(), high.normaliser());
    each_output([&](int i, int half, size_t head, int pair) {
      in.out[head * (Config::kHeadSize / 2) + pair] = gated_pair<Format, Config::kGated>(
          half ? sums[i].z : sums[i].x, half ? sums[i].w : sums[i].y, gates[i][half]);
    });
  }

  __device__ __forceinline__ void store_part() const {
    each_output([&](int i, int half, size_t head, int pair) {
      const size_t part = head * Config::kParts + split / Config::kCluster;
      in.part_sums[part * (Config::kHeadSize / 2) + pair] =
          half ? float2{sums[i].z, sums[i].w} : float2{sums[i].x, sums[i].y};
      if (pair == 0) in.part_softmax[part] = half ? high : low;
    });
  }
};

template <class Config>
__global__ void __launch_bounds__(32 * kWarps, 2)
    attend(const __grid_constant__ Operands in, Stamps stamps) {
  using Block = Attention<Config>;
  static_assert(sizeof(Shared<Config>) <= Config::kSharedBytes);
  const int unit = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  stamps.mark(unit, kEntry);
  Block block{in, dynamic_shared<Shared<Config>>()};
  if (Config::kCluster > 1 && threadIdx.x == 0) {
    Block::Reduction::init(block.shared);
    Block::Reduction::expect(block.shared, block.rank);
    fence_mbarrier_init();
  }
  pdl_wait();
  pdl_launch_dependents();
  stamps.mark(unit, kReleased);

  // The queries are asked for while the pages are on their way, and before the long copies.
  const auto found = block.look_up();
  const typename Block::Heads queries(in.q + block.first_head * Block::kPieces, block.heads);
  typename Block::Gates gates = {};
  if (Config::kGated && Config::kParts == 1) block.load_gates(gates);
  block.note_places(found);
  stamps.mark(unit, kLocated);

  block.attend(queries, found.tiles, [&] { stamps.mark(unit, kFirstRecord); });
  stamps.mark(unit, kLoopDone);
  if constexpr (Config::kCluster > 1) block.join_cluster();
  if (Config::kParts == 1)
    block.store_output(gates);
  else
    block.store_part();
  if (Config::kCluster > 1) cluster_wait();  // no block reads this one's memory any more
  stamps.mark_last(unit, kExit);
}

}  // namespace qsa
