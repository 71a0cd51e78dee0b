// y = epilogue(x W^T) for a few rows of fp32 x, in one launch. decode_layout.cuh has the partition.
//
// There is a block for each SM, which takes half of it where it can. The next launch has the other
// half, and a launch's blocks get in as those of the last but one end. So each fills its pipeline
// between two others' runs, when DRAM would be idle.
#include <mkbench/stamps.cuh>

#include "decode_output.cuh"
#include "decode_producer.cuh"
#include "decode_product.cuh"

namespace gguf::decoding {

template <class C>
struct Consumer {
  static constexpr int kBands = C::kBands;

  const typename C::Format& format;
  u32 warp;
  bool has_k_tile;  // or else its chunks hold anything, and its sums are zeros
  Product<C> product;

  // It waits for the previous launch first. There are registers for one band of fp32 at a time.
  __device__ __forceinline__ void load_x(const Arguments<C>& args, u32 k_tile,
                                         const Stamps& stamps) {
    constexpr int kPitch = C::kK / 4;
    const u32 four = k_tile * (kTileK / 4) + own_four();
    const uint4* own = materialise(args.x + four);
    const int rows = has_k_tile && (C::kK % kTileK == 0 || four < kPitch) ? args.m : 0;
    Loaded<C> loaded;
    // It runs once. As a loop it keeps ptxas from putting off the work above until after the wait.
#pragma unroll 1
    do {
      pdl_wait();
      loaded.load(own, kPitch, rows);
    } while (args.m < 0);
    stamps.mark(blockIdx.x, kReleased);
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      product.x[band] = loaded.narrowed();
      if (const int next = 8 * (band + 1); next < C::kRows)
        loaded.load(own + next * kPitch, kPitch, rows - next);
      product.arrange(band);
      if (C::kProducersUnscale && lane_id() < 4)
        C::shared().x_scales[warp][lane_id()][band] = product.x[band].scales;
    }
  }

  // Multiplies the warp's chunks of a stage, and leaves the sums in their place.
  __device__ __forceinline__ void multiply(u32 stage) const {
    auto& slot = C::shared().slots[stage][warp];
    float4 sums[C::kBatchStrips][kBands] = {};
    if (has_k_tile) {
#pragma unroll
      for (int strip = 0; strip < C::kBatchStrips; ++strip)
        product.multiply(sums[strip], format, slot.chunks[strip]);
    }
    __syncwarp();  // other lanes have been reading those weights
#pragma unroll
    for (int f = 0; f < C::kFragments; ++f) {
      const float4 sum = sums[f / kBands][f % kBands];
      slot.sums[f][lane_id()].set(C::kProducersUnscale ? sum
                                                       : times(sum, product.x[f % kBands].scales));
    }
  }
};

// The whole block calls this.
template <class C>
__device__ __forceinline__ void set_up(const typename C::Format& format, const u32* grid) {
  if (threadIdx.x < C::kStages) {
    C::shared().pipeline.init_stage(threadIdx.x, kFullArrivals, kEmptyArrivals);
    fence_mbarrier_init();
  }
  if constexpr (C::Format::kTableWords > 0)
    fill_table<32 * C::kWarps>(format, C::shared().table, grid);
  __syncthreads();
}

// A block with no unit only keeps its SM's place. If it ended at once, the last blocks of the next
// launch but one could take that place, and some SMs would have two blocks of a launch from then
// on.
__device__ __forceinline__ void keep_place(u32 clocks) {
  pdl_wait();
  for (const u32 start = sm_clock(); sm_clock() - start < clocks;) {
  }
}

template <class C>
__global__ void __launch_bounds__(32 * C::kWarps, 2)
    decode(const uint4* x, const typename C::Chunk* weights, const u32* grid, const float* addend,
           float* y, float4* partial_sums, int m, u32 first_clocks, u32 stage_clocks,
           Stamps stamps) {
  pdl_launch_dependents();
  const u32 entry_clock = sm_clock();
  if (blockIdx.x >= C::kTiles * C::kSlices) return keep_place(C::kTurns * stage_clocks / 2);
  stamps.mark(blockIdx.x, kEntry);
  const Arguments<C> args{x, weights, addend, y, partial_sums, m};
  const Unit<C> unit;
  const typename C::Format format;
  set_up<C>(format, grid);
  const u32 warp = uniform(threadIdx.x / 32);
  if (warp >= kConsumers)
    return Producer<C>{args, unit, warp - kConsumers}.run(entry_clock,
                                                          {first_clocks, stage_clocks});

  Consumer<C> consumer{format, warp, C::kEvenSlices || warp < unit.k_tiles};
  consumer.load_x(args, unit.first_k_tile + warp, stamps);
  stamps.mark(blockIdx.x, kFirstRecord);
  typename Pipeline<C::kStages>::Cursor cursor;
#pragma unroll 1
  for (int turn = 0; turn < C::kTurns; ++turn, cursor.advance()) {
    C::shared().pipeline.wait_full(cursor);
    consumer.multiply(cursor.stage);
    mbarrier_arrive(C::shared().pipeline.empty_barrier(cursor));
  }
  stamps.mark_last(blockIdx.x, kLoopDone);
  write_owned(args, unit, warp);
  stamps.mark_last(blockIdx.x, kExit);
}

}  // namespace gguf::decoding
