// Exact top-k that reads each row once, with a block or a cluster for each row.
//
// A short row stays in registers. Of a long one, only the scores that reach a threshold are kept,
// and that threshold comes from the first tile read. Either way one histogram then finds the cut.
// Nothing is taken on trust. Where too few survive, or too many, the row is read again with another
// threshold. If that fails too, or the cut lies in a crowd, the leading block turns to exact.cuh.
#include "exact.cuh"
#include "select.cuh"
#include "short_row.cuh"
#if LONG_ROWS
#include "stream.cuh"
#include "survivors.cuh"
#include "threshold.cuh"
#endif

namespace topk {

constexpr u32 kReadings = 2;  // before the exact method, which takes several

enum SampledMark { kThresholdSet = kExtra, kGathered, kCutFound, kFellBack };  // as in lanes.py

struct Shared {
  Histogram<false>::Memory histogram;
  Extremes extremes;
  Boundary boundary;
  Written written;
#if LONG_ROWS
  Lists lists;
  union {
    alignas(kLineBytes) Ring ring;
    Winners winners;
  };
#else
  Winners winners;
#endif
};

// Each `take` returns false if this block has the row still to do.
struct Block {
  const Row& row;
  Shared& shared;
  Histogram<false>& histogram;
  const Stamps& stamps;
  int unit;

  __device__ __forceinline__ bool take() const {
#if LONG_ROWS
    if (row.length > kShortColumns) return take_long();
#endif
    if (rank() != 0) return true;
    if (!row.all_win()) return take_short();
    row.list_all();
    return true;
  }

  template <class Source>
  __device__ __forceinline__ void fall_back(Bracket bracket, const Source& source) const {
    stamps.mark(unit, kFellBack);
    select_exactly(bracket, source, row, histogram, shared.written);
  }

  __device__ __forceinline__ bool take_short() const {
    const ShortRow items(row);
    const Window window = window_around(items.sample(), shared.extremes);
    stamps.mark(unit, kFirstRecord);
    const Found cut = find_cut(items, window, histogram);
    stamps.mark(unit, kCutFound);
    if (!is_rankable(cut)) return false;
    select_at(cut, items, window, row, shared.winners, shared.boundary);
    return true;
  }

#if LONG_ROWS
  __device__ __forceinline__ bool take_long() const {
    const Stream stream(row, shared.ring);
    stream.start();
    Sampling sampling(row, stream.tiles);
    const Candidate edge = rank() == 0 && row.has_edge() ? row.edge() : Candidate{-infinity()};
    if (kCluster > 1) cluster_meet();  // every block's barrier is set up
    const float sample = stream.sample(sampling.sparse);
    const Window window = window_around(sample, shared.extremes);
    stamps.mark(unit, kFirstRecord);

#pragma unroll 1
    for (u32 reading = 0;; ++reading) {
      fill_list(stream, edge, threshold_at(sampling.order, sample, window, histogram));
      const Outcome outcome =
          rank() == 0 ? lead(window, reading) : shared.lists.ask_leader(reading);
      if (outcome == kEnough) return true;
      if (reading == kReadings - 1) return rank() != 0;
      sampling.amend(outcome == kTooFew);
      stream.start();
      __syncthreads();
      if (threadIdx.x == 0) shared.lists.headers[0].used = 0;
    }
  }

  __device__ __forceinline__ void fill_list(const Stream& stream, Candidate edge,
                                            float threshold) const {
    stamps.mark(unit, kThresholdSet);
    Lists::Header& header = shared.lists.headers[0];
    if (threadIdx.x == 0) header.threshold = threshold;
    if (reaches(edge.score, threshold))
      if (const int place = atomicAdd(&header.used, 1); place < kListed)
        shared.lists.entries[0][place] = edge;
    stream.keep(threshold, shared.lists.entries[0], kListed, header.used);
    __syncthreads();
    stamps.mark(unit, kLoopDone);
  }

  // Selects among the survivors, if they hold the winners.
  __device__ __forceinline__ Outcome lead(const Window& sampled, u32 reading) const {
    const Survivors items(shared.lists, reading);
    stamps.mark(unit, kGathered);
    const Window window(fmaxf(items.floor, sampled.below(kLastBin)), sampled.top);
    Outcome outcome = items.overflowed ? kTooMany : items.total < kK ? kTooFew : kEnough;
    const Found cut = outcome == kEnough ? find_cut(items, window, histogram) : Found{};
    stamps.mark(unit, kCutFound);
    if (cut.bin == kLastBin) outcome = kTooFew;  // they may not all have reached the floor
    shared.lists.answer(outcome);
    if (outcome != kEnough) return outcome;
    if (is_rankable(cut))
      select_at(cut, items, window, row, shared.winners, shared.boundary);
    else
      fall_back(Bracket::above(items.floor, items.total), items);
    return kEnough;
  }
#endif
};

// The row's start sets out for L2 while its length is on the way. Each block asks for a part.
__device__ __forceinline__ void prefetch(const Batch& batch, int vectors) {
  const size_t aligned = (reinterpret_cast<size_t>(batch.scores()) + 15) / 16 * 16;
  if (vectors && warp() == 0 && elect_one())
    prefetch_to_l2(reinterpret_cast<const uint4*>(aligned) + rank() * vectors, 16 * vectors);
}

__global__ void __launch_bounds__(kThreads, BLOCKS_PER_SM)
    sampled(const Score* logits, const int* seq_lens, int* indices, int pitch, int width,
            int compress_shift, int prefetched_vectors, Stamps stamps) {
  const Batch batch{logits, seq_lens, indices, pitch, width, compress_shift};
  stamps.mark(batch.unit(), kEntry);
  prefetch(batch, prefetched_vectors);
  wait_for_previous_launch();
  allow_next_launch();
  stamps.mark(batch.unit(), kReleased);
  const Row row(batch);

  Shared& shared = block_memory<Shared>();
  Histogram<false> histogram(shared.histogram);
  shared.boundary.clear();
  if (threadIdx.x == 0) shared.written = {};
#if LONG_ROWS
  if (threadIdx.x == 0) shared.lists.set_up();
#endif

  const Block block{row, shared, histogram, stamps, batch.unit()};
  if (!block.take()) block.fall_back(Bracket::above(-infinity(), row.length), row);
  stamps.mark_last(batch.unit(), kExit);
}

}  // namespace topk
