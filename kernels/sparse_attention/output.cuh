// Joins the sums of a cluster's blocks, and stores them: gated, or else as a part for merge.cu.
#pragma once

#include "config.cuh"

namespace qsa {

template <class Config>
struct Output {
  using Format = typename Config::Format;
  using Reduction = ClusterSplitK<Config::kCluster, Config::kFragments, Shared<Config>>;
  static constexpr int kFinished = ceil_div(Reduction::kOwned, kWarps);  // fragments, by each warp

  const Unit<Config>& unit;
  Sums<Config>& sums;
  u32 gates[kFinished][2] = {};

  // join_cluster()'s first barrier makes this known to the other blocks.
  __device__ __forceinline__ void set_up() const {
    if (Config::kCluster == 1 || threadIdx.x != 0) return;
    Reduction::init(unit.shared);
    Reduction::expect(unit.shared, unit.rank);
    fence_mbarrier_init();
  }

  __device__ __forceinline__ void load_gates() {
    if (!Config::kGated || Config::kParts > 1) return;
    each_output([&](int i, int half, size_t head, int pair) {
      gates[i][half] = unit.in.gate[head * (Config::kHeadSize / 2) + pair];
    });
  }

  __device__ __forceinline__ void store() {
    if constexpr (Config::kCluster > 1) join_cluster();
    if (Config::kParts == 1)
      store_gated();
    else
      store_part();
    if (Config::kCluster > 1) cluster_wait();  // no block reads this one's memory any more
  }

  // Once all blocks have one largest score, what is left is a plain sum. The barrier that shares
  // the scores also frees the stages for the inbox.
  __device__ __forceinline__ void join_cluster() {
    if (warp_id() == 0)
      unit.shared.softmax[lane_id()] = {sums.low.largest, sums.low.sum, sums.high.largest,
                                        sums.high.sum};
    cluster_arrive();
    cluster_wait();
    float4 all[Config::kCluster];
    Softmax joint_low = Softmax::empty(), joint_high = Softmax::empty();
#pragma unroll
    for (int each = 0; each < Config::kCluster; ++each)
      all[each] =
          load_shared_cluster_float4(mapa(shared_address(unit.shared.softmax + lane_id()), each));
#pragma unroll
    for (const float4 each : all) {
      joint_low.largest = fmaxf(joint_low.largest, each.x);
      joint_high.largest = fmaxf(joint_high.largest, each.z);
    }
    sums.scale(joint_low.weight(sums.low.largest), joint_high.weight(sums.high.largest));
    const Reduction reduction{unit.shared};
#pragma unroll
    for (int f = 0; f < Config::kWarpFragments; ++f)
      reduction.send(warp_id() * Config::kWarpFragments + f, u32(unit.rank), lane_id(),
                     sums.fragments[f]);
    cluster_arrive_relaxed();  // this block has read the others' memory
#pragma unroll
    for (const float4 each : all) {
      joint_low.sum += each.y * joint_low.weight(each.x);
      joint_high.sum += each.w * joint_high.weight(each.z);
    }
    sums.low = joint_low, sums.high = joint_high;
    reduction.wait();
#pragma unroll
    for (int i = 0; i < kFinished; ++i)
      if (finished(i) < Config::kFragments)
        sums.fragments[i] = reduction.template sum<false>(u32(kWarps * i + warp_id()), lane_id());
  }

  // The fragment that ends in this warp's fragments[i].
  __device__ __forceinline__ int finished(int i) const {
    if (Config::kCluster == 1) return warp_id() * Config::kWarpFragments + i;
    return (kWarps * i + warp_id()) * Config::kCluster + unit.rank;
  }

  // Calls visit(i, half, head, pair) for each of this lane's pairs of outputs.
  template <class Visit>
  __device__ __forceinline__ void each_output(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kFinished; ++i)
#pragma unroll
      for (int half = 0; half < 2; ++half)
        if (const int head = lane_head() + 8 * half;
            head < unit.heads && finished(i) < Config::kFragments)
          visit(i, half, unit.first_head + head, 4 * finished(i) + lane_pair());
  }

  __device__ __forceinline__ void store_gated() {
    sums.scale(sums.low.normaliser(), sums.high.normaliser());
    each_output([&](int i, int half, size_t head, int pair) {
      unit.in.out[head * (Config::kHeadSize / 2) + pair] = gated_pair<Format, Config::kGated>(
          half ? sums.fragments[i].z : sums.fragments[i].x,
          half ? sums.fragments[i].w : sums.fragments[i].y, gates[i][half]);
    });
  }

  __device__ __forceinline__ void store_part() const {
    each_output([&](int i, int half, size_t head, int pair) {
      const size_t part = head * Config::kParts + unit.split / Config::kCluster;
      unit.in.part_sums[part * (Config::kHeadSize / 2) + pair] =
          half ? float2{sums.fragments[i].z, sums.fragments[i].w}
               : float2{sums.fragments[i].x, sums.fragments[i].y};
      if (pair == 0) unit.in.part_softmax[part] = half ? sums.high : sums.low;
    });
  }
};

}  // namespace qsa
