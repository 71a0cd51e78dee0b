// Exact top-k by guess, verify and refine, with a block or a cluster for each row.
//
//   1 guess    a threshold, from the scores that the hint names
//   2 verify   count the scores that reach it, and move it until they are enough and fit a list
//   3 collect  them in the leader's list, at offsets from a prefix sum of the last counts
//   4 refine   histogram them, again while the cut's bin is crowded, and snap to the exact value
//
// Each count reads the row, and so does phase 3. Where no threshold is found, as when more scores
// tie at the cut than the list holds, the leading block falls back on exact.cuh.
#include "refine.cuh"
#include "search.cuh"

namespace topk {

enum GvrMark { kGuessed = kExtra, kVerified, kCollected, kRefined, kFellBack };  // as in lanes.py

// kCapacity is that of the list. The flags choose the redundant forms of phases 2 and 4.
template <class Config, int kCapacity, bool kRedundantVerify, bool kRedundantRefine>
__global__ void __launch_bounds__(Config::kThreads, Config::kBlocksPerSm)
    gvr(const typename Config::Score* logits, const int* seq_lens, int* indices, int pitch,
        int width, int compress_shift, const int* hints /* [rows][k] */, int refine_levels,
        Stamps stamps) {
  constexpr int kK = Config::kK;
  struct Shared {
    typename Histogram<Config, kRedundantRefine>::Memory histogram;
    typename Guessing<Config>::Memory guessing;
    typename Verifier<Config, kRedundantVerify>::Counting::Memory counting;
    typename Candidates<Config, kRedundantRefine>::Snapping::Memory snapping;
    Exchange<Config> exchange;
    Written written;
    Candidate candidates[kCapacity];
  };

  const Batch<Config> batch{logits, seq_lens, indices, pitch, width, compress_shift};
  const int unit = batch.unit();
  stamps.mark(unit, kEntry);
  Shared& shared = Config::template shared_memory<Shared>();
  Histogram<Config, kRedundantRefine> histogram(shared.histogram);
  if (threadIdx.x == 0) shared.written = Written{0, 0};
  shared.exchange.set_up();
  pdl_wait();
  pdl_launch_dependents();
  stamps.mark(unit, kReleased);

  const Row<Config> row(batch);
  if (row.all_win()) {
    if (Config::rank() == 0) row.list_all();
    return stamps.mark_last(unit, kExit);
  }
  const HintStats own = HintStats::of(hints + size_t(batch.row()) * kK, row);
  stamps.mark(unit, kFirstRecord);
  const Search<kK, kCapacity> search{reduce_hint(own, row, {shared.guessing}), row.length};
  stamps.mark(unit, kGuessed);

  Verifier<Config, kRedundantVerify> verifier{row, {shared.counting}, shared.exchange};
  const Step step = verifier.verify(search);
  stamps.mark(unit, kVerified);
  if (step.next == Step::kCollect) {
    verifier.collect(step, shared.candidates);
    stamps.mark(unit, kCollected);
  }
  stamps.mark(unit, kLoopDone);

  if (Config::rank() == 0 && step.next == Step::kCollect) {
    const Candidates<Config, kRedundantRefine> list{shared.candidates, step.count};
    const Bracket bracket = list.settled(Bracket::above(step.threshold, kK, step.count),
                                         refine_levels, histogram, {shared.snapping});
    stamps.mark(unit, kRefined);
    write_winners(bracket, list, row, shared.written);
  } else if (Config::rank() == 0) {
    stamps.mark(unit, kFellBack);
    radix_select(Bracket::above(-infinity(), kK, row.length), row, row, histogram, shared.written);
  }
  stamps.mark_last(unit, kExit);
}

}  // namespace topk
