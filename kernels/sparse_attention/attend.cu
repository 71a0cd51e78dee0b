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

#include "output.cuh"
#include "places.cuh"

namespace qsa {

constexpr int kLocated = kExtra;

template <class Config>
struct Attention {
  using Format = typename Config::Format;
  using Stage = typename Shared<Config>::Stage;
  using Heads = Queries<Format, Config::kHeadSize, Config::kGroup>;
  static constexpr int kPieces = Heads::kPieces;

  const Unit<Config>& unit;
  Sums<Config>& sums;
  const u64 policy = unit.in.table.policy_for(gridDim.z);

  __device__ __forceinline__ void copy(Stage& stage, int tile) const {
    const int* places = unit.shared.places[tile];
    const uint4* values = unit.in.cache + kPieces + warp_id() * Config::kWarpFragments;
    copy_tile<kWarpKeys, Config::kHeadSize>(stage.keys, unit.in.cache, policy, [&](u32 token) {
      return places[warp_id() * kWarpKeys + token];
    });
    copy_tile<kTileTokens, Config::kHeadSize>(stage.values, values, policy,
                                              [&](u32 token) { return places[token]; });
  }

  // A lane's scores of two tokens are what the same lane of every warp needs as weights.
  __device__ __forceinline__ void share_scores(float4 dots, int tile) const {
    const int2 places =
        reinterpret_cast<int2*>(unit.shared.places[tile])[4 * warp_id() + lane_pair()];
    const auto score = [&](float dot, int place) {
      return place < 0 ? minus_infinity() : dot * (unit.in.scale * kLog2E);
    };
    unit.shared.scores[tile % 2][warp_id()][lane_id()] = {
        score(dots.x, places.x), score(dots.y, places.y), score(dots.z, places.x),
        score(dots.w, places.y)};
    __syncthreads();
  }

  __device__ __forceinline__ void add_values(Stage& stage, int tile) {
    float4 scores[kWarps];
    float2 largest = {minus_infinity(), minus_infinity()};
#pragma unroll
    for (int w = 0; w < kWarps; ++w) {
      const float4 s = scores[w] = unit.shared.scores[tile % 2][w][lane_id()];
      largest = {fmaxf(largest.x, fmaxf(s.x, s.y)), fmaxf(largest.y, fmaxf(s.z, s.w))};
    }
    sums.scale(sums.low.raise_to(butterfly_max<1, 2>(largest.x)),
               sums.high.raise_to(butterfly_max<1, 2>(largest.y)));
    const auto weights = [](Softmax& head, float first, float second) {
      first = head.weight(first), second = head.weight(second);
      head.sum += first + second;
      return Format::pack(first, second);
    };
#pragma unroll
    for (int w = 0; w < kWarps; w += 2) {
      const float4 a = scores[w], b = scores[w + 1];
      const uint4 four = {weights(sums.low, a.x, a.y), weights(sums.high, a.z, a.w),
                          weights(sums.low, b.x, b.y), weights(sums.high, b.z, b.w)};
      stage.values.template add_product<Format>(sums.fragments, four, w * kWarpKeys);
    }
  }

  // The tiles go backwards, so that the last, which is mostly empty, does not end the work.
  template <class Mark>
  __device__ __forceinline__ void attend(const Heads& queries, int tiles, Mark mark_first) {
    const CopyPipeline<Stage, Config::kStages> pipeline{unit.shared.stages[warp_id()]};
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
    sums.low.sum = butterfly_sum<1, 2>(sums.low.sum),
    sums.high.sum = butterfly_sum<1, 2>(sums.high.sum);
  }
};

template <class Config>
__global__ void __launch_bounds__(32 * kWarps, 2)
    attend(const __grid_constant__ Operands in, Stamps stamps) {
  using Block = Attention<Config>;
  static_assert(sizeof(Shared<Config>) <= Config::kSharedBytes);
  // Any earlier, a merge's blocks would crowd the next attention's onto fewer SMs. A Dense kernel
  // is followed by a GEMM, which needs the time to copy its weights.
  constexpr bool kLateTrigger = Config::kParts > 1 && Config::kListed;
  const int index = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  stamps.mark(index, kEntry);
  const Unit<Config> unit{in, dynamic_shared<Shared<Config>>()};
  Sums<Config> sums;
  Output<Config> output{unit, sums};
  output.set_up();
  if constexpr (!Config::kListed) prefetch_first_tiles(unit);
  pdl_wait();
  if (!kLateTrigger) pdl_launch_dependents();
  stamps.mark(index, kReleased);

  // The queries are asked for while the list is on its way, and before the long copies.
  Places<Config> places(unit);
  const typename Block::Heads queries(in.q + unit.first_head * Block::kPieces, unit.heads);
  places.find_pages();
  output.load_gates();
  places.share();
  stamps.mark(index, kLocated);

  Block{unit, sums}.attend(queries, places.tiles, [&] { stamps.mark(index, kFirstRecord); });
  stamps.mark(index, kLoopDone);
  if (kLateTrigger) pdl_launch_dependents();
  output.store();
  stamps.mark_last(index, kExit);
}

}  // namespace qsa
