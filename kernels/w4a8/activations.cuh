// Brings a worker the x that it multiplies, a round at a time. The warps of a team share the work
// of fetching and quantising it, and pass it round through shared memory.
#pragma once

#include "layout.cuh"
#include "quantise.cuh"

namespace w4a8 {

// kQuantises is false for an x that is quantised already.
template <bool kQuantises>
class Activations {
 public:
  // Only works out addresses, so it may run before the PDL wait. Rows beyond m repeat the last
  // row, whose sums are never stored, and k-blocks beyond the slice's end meet weights of zero.
  __device__ __forceinline__ Activations(const uint4* x, const Problem& problem, const Unit& unit,
                                         const Seat& seat, Shared& shared)
      : seat_(seat), shared_(shared) {
#pragma unroll
    for (int p = 0; p < kOwnPieces; ++p) {
      const u32 piece = min(own_piece(p), kPieces - 1);
      const int row = min(piece % kBands * 8 + seat.lane / 4, problem.m - 1);
      int block = piece / kBands * kTeams + seat.team;
      if (!kEvenSlices) block = min(block, unit.blocks - 1);
      const u32 run = (row * problem.k_blocks + unit.first_block + block) * kRunsPerBlock;
      from_[p] = held(x + (run + seat.lane % 4 * 2));
      blocks_beyond_[p] = unit.blocks - 1 - block;
    }
  }

  __device__ __forceinline__ void fetch(int round) {
    const int on = round * kRoundSteps * kTeams;
#pragma unroll
    for (int p = 0; p < kOwnPieces; ++p) {
      const int blocks = kEvenSlices || round == 0 ? on : min(on, blocks_beyond_[p]);
      fetched_[p] = load_piece(from_[p] + blocks * kRunsPerBlock);
    }
  }

  // After this the next round may be fetched. meet() must follow.
  __device__ __forceinline__ void stage(int round) {
#pragma unroll
    for (int p = 0; p < kOwnPieces; ++p)
      ready_[p] = kQuantises ? quantise(fetched_[p]) : fetched_[p];
#if TEAM_WARPS > 1
    staged_ = shared_.x[round % 2][seat_.team];
#pragma unroll
    for (int p = 0; p < kOwnPieces; ++p)
      if (kPieces % kTeamWarps == 0 || own_piece(p) < kPieces)
#pragma unroll
        for (int word = 0; word < 4; ++word)
          staged_[own_piece(p)][word][seat_.lane] = ready_[p].runs[word];
#endif
  }

  template <int kTeam = 0>
  __device__ __forceinline__ void meet() const {
    if constexpr (kTeamWarps > 1 && kTeam < kTeams) {
      if (kTeams == 1 || seat_.team == kTeam) meet_warps<kFirstTeam + kTeam>(kTeamWarps);
      meet<kTeam + 1>();
    }
  }

  __device__ __forceinline__ uint4 run(int step, int band, int word) const {
    const int piece = step * kBands + band;
    return kTeamWarps > 1 ? staged_[piece][word][seat_.lane] : ready_[piece].runs[word];
  }

 private:
  static constexpr int kPieces = kRoundSteps * kBands;
  static constexpr int kOwnPieces = (kPieces + kTeamWarps - 1) / kTeamWarps;

  __device__ __forceinline__ int own_piece(int p) const { return p * kTeamWarps + seat_.member; }

  const Seat& seat_;
  Shared& shared_;
  const uint4* from_[kOwnPieces];
  int blocks_beyond_[kOwnPieces];
  Piece fetched_[kOwnPieces], ready_[kOwnPieces];
  StagedPiece* staged_;
};

}  // namespace w4a8
