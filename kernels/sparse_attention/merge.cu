// Joins the parts that attend.cu leaves of each head, and applies the gate.
//
// A warp takes 16 elements of one head: lane 4g + t has elements 4t to 4t + 3 of parts g, g + 8,
// ... So it reads all that it needs in one trip to L2. One last block, as in GlobalSplitK, would
// have to read most of a megabyte alone.
#include <mkbench/split_k.cuh>

#include "softmax.cuh"

namespace qsa {

constexpr int kMergeThreads = 128, kPartLanes = 8;

template <class Format, int kHeadSize, int kParts, bool kGated>
__global__ void __launch_bounds__(kMergeThreads)
    merge(const float4* part_sums, const Softmax* part_softmax, const uint2* gate, uint2* out) {
  constexpr int kQuads = kHeadSize / 4, kOwned = ceil_div(kParts, kPartLanes);
  const size_t index = (size_t(blockIdx.x) * kMergeThreads + threadIdx.x) / 32 * 4 + lane_id() % 4;
  const size_t head = index / kQuads;
  pdl_launch_dependents();  // this kernel is too short to hide the next one's start
  pdl_wait();

  Softmax states[kOwned], joint = Softmax::empty();
  float4 sums[kOwned] = {}, total = {};
#pragma unroll
  for (int i = 0; i < kOwned; ++i) {
    states[i] = Softmax::empty();
    if (const int part = kPartLanes * i + lane_id() / 4; part < kParts) {
      states[i] = part_softmax[head * kParts + part];
      sums[i] = part_sums[(head * kParts + part) * kQuads + index % kQuads];
    }
  }
  const uint2 gates = kGated ? gate[index] : uint2{};
#pragma unroll
  for (const Softmax state : states) joint.largest = fmaxf(joint.largest, state.largest);
  joint.largest = butterfly_max<4, 16>(joint.largest);
#pragma unroll
  for (int i = 0; i < kOwned; ++i) {
    const float factor = joint.weight(states[i].largest);
    joint.sum += factor * states[i].sum;
    accumulate(total,
               {factor * sums[i].x, factor * sums[i].y, factor * sums[i].z, factor * sums[i].w});
  }
  joint.sum = butterfly_sum<4, 16>(joint.sum);
  const auto mean = [&](float sum) { return butterfly_sum<4, 16>(sum) * joint.normaliser(); };
  const uint2 four = {gated_pair<Format, kGated>(mean(total.x), mean(total.y), gates.x),
                      gated_pair<Format, kGated>(mean(total.z), mean(total.w), gates.y)};
  if (lane_id() < 4) out[index] = four;
}

}  // namespace qsa
