// Exact top-k that reads each row once, with a block or a cluster for each row.
//
// A short row stays in registers. Of a long one, only the scores that reach a threshold are kept,
// and that threshold comes from the first tile read. Either way one histogram then finds the cut,
// which is the k-th greatest score. Where too few scores survive, or too many, the row is read
// again with another threshold. If that fails too, or the cut's bin is too full to rank, the
// leading block falls back on a vote for the cut, and then on the radix select of exact.cuh.
#include "exact.cuh"
#include "select.cuh"
#include "short_row.cuh"
#include "stream.cuh"
#include "survivors.cuh"

namespace topk {

enum SampledMark { kThresholdSet = kExtra, kGathered, kCutFound, kFellBack };  // as in lanes.py

// kTileVectors is 0 where every row of the batch is short. The kernel then has no code for others.
template <class Config, int kShortVectors, int kTileVectors, int kStages, int kListCapacity>
struct SampledBlock {
  static constexpr bool kLongRows = kTileVectors > 0;
  static constexpr u32 kPasses = 2;  // over a long row, before the radix select takes several more
  using Stream = topk::Stream<Config, kTileVectors, kStages>;
  using Lists = topk::Lists<Config, kListCapacity>;

  struct Common {
    typename Histogram<Config>::Memory histogram;
    Extremes extremes;
    Boundary<Config> boundary;
    Tallies tallies;
  };

  struct ForShortRows : Common {
    Written written;
    int winners[Config::kK];
  };

  struct ForLongRows : Common {
    Written written;
    Lists lists;
    union {
      alignas(128) typename Stream::Stage stages[kStages];  // or each cp.async is split in two
      int winners[Config::kK];
    };
  };

  using Shared = typename Conditional<kLongRows, ForLongRows, ForShortRows>::Type;

  const Row<Config>& row;
  Shared& shared;
  Histogram<Config>& histogram;
  const Stamps& stamps;
  int unit;

  // This and the next two return false if this block still has the row to do. A short row then has
  // this thread's guess at the cut in `vote`.
  __device__ __forceinline__ bool try_select(u32& vote) const {
    if constexpr (kLongRows)
      if (row.length > kShortVectors * Config::kPerVector * Config::kThreads) return try_long_row();
    if (Config::rank() != 0) return true;
    if (!row.all_win()) return try_short_row(vote);
    row.list_all();
    return true;
  }

  __device__ __forceinline__ bool try_short_row(u32& vote) const {
    const ShortRow<Config, kShortVectors> items(row);
    const float sample = items.sample();
    const auto window = Window<Config>::around(sample, shared.extremes);
    stamps.mark(unit, kFirstRecord);
    const Found cut = find_cut(items, window, histogram);
    stamps.mark(unit, kCutFound);
    if (!Boundary<Config>::can_rank(cut)) {
      vote = window.vote(sample, cut.bin);
      return false;
    }
    select_at(cut, items, window, row, shared.winners, shared.boundary);
    return true;
  }

  __device__ __forceinline__ bool try_long_row() const {
    const Stream stream(row, shared.stages);
    stream.start();
    Sampling<Config> sampling(row, stream.tiles);
    const Candidate edge =
        Config::rank() == 0 && row.has_edge() ? row.edge() : Candidate{0, -1};  // none
    if (Config::kCluster > 1) cluster_sync_relaxed();  // every block's mbarrier is set up
    const float sample = stream.sample(sampling.sparse);
    const auto window = Window<Config>::around(sample, shared.extremes);
    stamps.mark(unit, kFirstRecord);

#pragma unroll 1
    for (u32 pass = 0;; ++pass) {
      fill_list(stream, edge, sampling.threshold(sample, window, histogram, shared.tallies));
      const Outcome outcome =
          Config::rank() == 0 ? select_survivors(window, pass) : shared.lists.submit(pass);
      if (outcome == kEnough) return true;
      if (pass == kPasses - 1) return Config::rank() != 0;
      sampling.amend(outcome == kTooFew);
      stream.start();
      __syncthreads();
      if (threadIdx.x == 0) shared.lists.headers[0].used = shared.lists.headers[0].ties = 0;
    }
  }

  __device__ __forceinline__ void fill_list(const Stream& stream, Candidate edge,
                                            Threshold threshold) const {
    stamps.mark(unit, kThresholdSet);
    auto& header = shared.lists.headers[0];
    if (threadIdx.x == 0) header.threshold = threshold.score;
    if (edge.column >= 0 && reaches(edge.score, threshold.score))
      if (const int place = atomicAdd(&header.used, 1); place < kListCapacity)
        shared.lists.entries[0][place] = edge;
    stream.filter(threshold, shared.lists.entries[0], kListCapacity, header.used, Lists::kMostTies,
                  header.ties);
    __syncthreads();
    stamps.mark(unit, kLoopDone);
  }

  // The leading block selects among all blocks' survivors, if those include the winners.
  __device__ __forceinline__ Outcome select_survivors(const Window<Config>& sampled,
                                                      u32 pass) const {
    const Survivors<Config, kListCapacity> items(shared.lists, pass);
    stamps.mark(unit, kGathered);
    const Window<Config> window(fmaxf(items.threshold, sampled.below(Config::kLastBin)),
                                sampled.top);
    Outcome outcome = items.overflowed ? kTooMany : items.total < Config::kK ? kTooFew : kEnough;
    const Found cut = outcome == kEnough ? find_cut(items, window, histogram) : Found{};
    stamps.mark(unit, kCutFound);
    if (cut.bin == Config::kLastBin && items.thresholds_differ()) outcome = kTooFew;
    shared.lists.answer(outcome);
    if (outcome != kEnough) return outcome;
    if (Boundary<Config>::can_rank(cut))
      select_at(cut, items, window, row, shared.winners, shared.boundary);
    else
      fall_back(Bracket::above(items.threshold, Config::kK, items.total),
                items.has(0) ? window.vote(items.at(0).score, cut.bin) : kNoVote, items);
    return kEnough;
  }

  template <class Source>
  __device__ __forceinline__ void fall_back(Bracket bracket, u32 vote, const Source& source) const {
    stamps.mark(unit, kFellBack);
    if (const u32 pivot = commonest<Config>(vote, shared.tallies); pivot != kNoVote)
      bracket = pivoted<Config>(bracket, pivot, source, shared.tallies);
    radix_select(bracket, source, row, histogram, shared.written);
  }
};

// Brings a run of the row into L2 before its length is known. Each block asks for so many vectors.
template <class Config>
__device__ __forceinline__ void prefetch(const Batch<Config>& batch, int first, int vectors) {
  const size_t aligned = (reinterpret_cast<size_t>(batch.scores()) + 15) / 16 * 16;
  if (vectors && warp_id() == 0 && elect_one())
    prefetch_to_l2(reinterpret_cast<const uint4*>(aligned) + first + Config::rank() * vectors,
                   16 * vectors);
}

template <class Config, int kShortVectors, int kTileVectors, int kStages, int kListCapacity>
__global__ void __launch_bounds__(Config::kThreads, Config::kBlocksPerSm)
    sampled(const typename Config::Score* logits, const int* seq_lens, int* indices, int pitch,
            int width, int compress_shift, int early_vectors, int late_vectors, Stamps stamps) {
  const Batch<Config> batch{logits, seq_lens, indices, pitch, width, compress_shift};
  stamps.mark(batch.unit(), kEntry);
  prefetch(batch, 0, early_vectors);
  pdl_wait();
  pdl_launch_dependents();
  stamps.mark(batch.unit(), kReleased);
  prefetch(batch, early_vectors * Config::kCluster, late_vectors);
  const Row<Config> row(batch);

  using Block = SampledBlock<Config, kShortVectors, kTileVectors, kStages, kListCapacity>;
  auto& shared = Config::template shared_memory<typename Block::Shared>();
  Histogram<Config> histogram(shared.histogram);
  shared.boundary.clear();
  if (threadIdx.x == 0) shared.written = Written{0, 0};
  if constexpr (Block::kLongRows)
    if (threadIdx.x == 0) shared.lists.set_up();

  const Block block{row, shared, histogram, stamps, batch.unit()};
  if (u32 vote = kNoVote; !block.try_select(vote))
    block.fall_back(Bracket::above(-infinity(), Config::kK, row.length), vote, row);
  stamps.mark_last(batch.unit(), kExit);
}

}  // namespace topk
