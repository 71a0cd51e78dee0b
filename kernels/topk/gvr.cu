// Exact top-k by guess, verify and refine, with a block or a cluster for each row.
//
//   1 guess    a threshold, from the scores that the hint names
//   2 verify   count the scores that reach it, and move it until they are enough and fit a list
//   3 collect  them in the leader's list, at offsets from a prefix sum of the last counts
//   4 refine   histogram them, again while the cut's bin is crowded, and snap to the exact value
//
// Each count reads the row, and so does phase 3. Where no threshold is found, as when more scores
// tie at the cut than the list holds, the leading block takes the row to exact.cuh.
#include "refine.cuh"
#include "verify.cuh"

namespace topk {

enum GvrMark { kGuessed = kExtra, kVerified, kCollected, kRefined, kFellBack };  // as in lanes.py

struct Shared {
  Histogram<kRedundantRefining>::Memory histogram;
  Guessing::Memory guessing;
  Counting::Memory counting;
  Snapping::Memory snapping;
  Exchange exchange;
  Written written;
  Candidate candidates[kCapacity];
};

__global__ void __launch_bounds__(kThreads, BLOCKS_PER_SM)
    gvr(const Score* logits, const int* seq_lens, int* indices, int pitch, int width,
        int compress_shift, const int* hints /* [rows][k] */, int refine_levels, Stamps stamps) {
  const Batch batch{logits, seq_lens, indices, pitch, width, compress_shift};
  const int unit = batch.unit();
  stamps.mark(unit, kEntry);
  Shared& shared = block_memory<Shared>();
  Histogram<kRedundantRefining> histogram(shared.histogram);
  if (threadIdx.x == 0) shared.written = {};
  shared.exchange.set_up();
  wait_for_previous_launch();
  allow_next_launch();
  stamps.mark(unit, kReleased);

  const Row row(batch);
  if (row.all_win()) {
    if (rank() == 0) row.list_all();
    return stamps.mark_last(unit, kExit);
  }
  const Hinted own = Hinted::of(hints + size_t(batch.row()) * kK, row);
  stamps.mark(unit, kFirstRecord);
  const Search search{with_a_spread(own, row, {shared.guessing}), row.length};
  stamps.mark(unit, kGuessed);

  Verifier verifier{row, {shared.counting}, shared.exchange};
  const Step step = verifier.verify(search);
  stamps.mark(unit, kVerified);
  if (step.next == Step::kCollect) {
    verifier.collect(step, shared.candidates);
    stamps.mark(unit, kCollected);
  }
  stamps.mark(unit, kLoopDone);

  if (rank() == 0 && step.next == Step::kCollect) {
    const Candidates candidates{shared.candidates, step.count};
    const Bracket bracket = settled(Bracket::above(step.threshold, step.count), candidates,
                                    refine_levels, histogram, {shared.snapping});
    stamps.mark(unit, kRefined);
    write_winners(bracket, candidates, row, shared.written);
  } else if (rank() == 0) {
    stamps.mark(unit, kFellBack);
    select_exactly(Bracket::above(-infinity(), row.length), row, row, histogram, shared.written);
  }
  stamps.mark_last(unit, kExit);
}

}  // namespace topk
