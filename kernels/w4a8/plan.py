"""What a W4A8 launch is compiled for, and what that takes of an SM.

The names are those of layout.cuh, which asserts that it counts the same shared bytes.
"""

from dataclasses import dataclass

from mkbench import Gpu
from mkbench.formats.records import BLOCK_K, RECORD_BYTES, STRIP_COLUMNS
from mkbench.spec.cost import register_limit

SCHEDULERS = 4  # in an SM; each has a quarter of the registers
BLOCKS_PER_SM = 2  # one of this launch, and one of the next
MOST_REGISTERS = 248  # of a thread, in steps of 8
PIECE_BYTES = 2048  # eight rows by one k-block of x
FRAGMENT_BYTES = 512


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


@dataclass(frozen=True)
class Problem:
    m: int
    n: int
    k: int

    @property
    def bands(self) -> int:
        return ceil_div(self.m, 8)

    @property
    def strips(self) -> int:
        return ceil_div(self.n, STRIP_COLUMNS)

    @property
    def k_blocks(self) -> int:
        return self.k // BLOCK_K

    @property
    def weight_bytes(self) -> int:
        return self.strips * self.k_blocks * RECORD_BYTES


@dataclass(frozen=True)
class Cut:
    """How a problem is cut into units, and how they are launched."""

    problem: Problem
    ksr: int
    tiles: int
    cluster_fold: bool = False
    early_trigger: bool = False
    persistent: bool = False
    several_units: bool = False  # for each block

    @property
    def units(self) -> int:
        return self.tiles * self.ksr

    @property
    def tile_strips(self) -> int:
        return ceil_div(self.problem.strips, self.tiles)

    @property
    def tile_fragments(self) -> int:
        return self.tile_strips * self.problem.bands

    @property
    def slice_blocks(self) -> int:
        return ceil_div(self.problem.k_blocks, self.ksr)

    @property
    def cluster(self) -> int:
        """After an early trigger, pairs of blocks spread over the SMs better than single ones."""
        if self.cluster_fold:
            return self.ksr
        return 2 if self.early_trigger and self.units % 2 == 0 else 1

    def slots(self, gpu: Gpu) -> int:
        """Units in a wave, with an SM for each.

        Beside another launch, clusters find that room only as often as the next power of two does.
        """
        if not self.cluster_fold:
            return gpu.sms
        return max(1, gpu.clusters_at_once(1 << (self.ksr - 1).bit_length())) * self.ksr

    def waves(self, gpu: Gpu) -> int:
        return ceil_div(self.units, self.slots(gpu))


@dataclass(frozen=True)
class Plan:
    """A cut, and how a block goes about one unit of it."""

    cut: Cut
    teams: int
    team_warps: int
    round_steps: int
    feeder_warp: bool
    stages: int = 1
    group: int = 1
    expanded: int = 0
    x_ahead: bool = False

    @property
    def workers(self) -> int:
        return self.teams * self.team_warps

    @property
    def warps(self) -> int:
        return self.workers + self.feeder_warp

    @property
    def warp_strips(self) -> int:
        return ceil_div(self.cut.tile_strips, self.team_warps)

    @property
    def rounds(self) -> int:
        return ceil_div(self.cut.slice_blocks, self.teams * self.round_steps)

    @property
    def records(self) -> int:
        """That each worker takes."""
        return self.rounds * self.round_steps * self.warp_strips

    @property
    def own_pieces(self) -> int:
        """Of x, that each worker fetches in a round."""
        return ceil_div(self.round_steps * self.cut.problem.bands, self.team_warps)

    @property
    def even_slices(self) -> bool:
        steps = self.rounds * self.round_steps
        return self.cut.problem.k_blocks == self.cut.ksr * steps * self.teams

    @property
    def stages_to_park_at_once(self) -> int | None:
        """With so many, and only one step, each strip's sums go straight to shared memory."""
        one_step = self.teams > 1 and self.records == self.warp_strips
        return self.warp_strips * ceil_div(self.cut.problem.bands, 2) if one_step else None

    @property
    def stage_bytes(self) -> int:
        return self.workers * RECORD_BYTES

    @property
    def shared_bytes(self) -> int:
        cut = self.cut
        staged = min(self.rounds, 2) * self.teams * self.round_steps * cut.problem.bands
        x = (self.team_warps > 1) * staged * PIECE_BYTES
        inbox = cut.cluster_fold * ceil_div(cut.tile_fragments, cut.ksr) * cut.ksr * FRAGMENT_BYTES
        barriers_and_ticket = 8 * (2 * self.stages + 1) + 4
        return ceil_div(x + self.stages * self.stage_bytes + inbox + barriers_and_ticket, 16) * 16

    def register_limit(self, gpu: Gpu) -> int:
        return min(MOST_REGISTERS, register_limit(gpu, BLOCKS_PER_SM * 32 * self.warps))

    def defines(self, gpu: Gpu) -> dict[str, int]:
        cut = self.cut
        macros = dict(
            BANDS=cut.problem.bands,
            EVEN_N=cut.problem.n % 2 == 0,
            TILE_STRIPS=cut.tile_strips,
            KSR=cut.ksr,
            CLUSTER_FOLD=cut.cluster_fold,
            EARLY_TRIGGER=cut.early_trigger,
            SEVERAL_UNITS=cut.several_units,
            TEAMS=self.teams,
            TEAM_WARPS=self.team_warps,
            FEEDER_WARP=self.feeder_warp,
            ROUNDS=self.rounds,
            ROUND_STEPS=self.round_steps,
            EVEN_SLICES=self.even_slices,
            STAGES=self.stages,
            GROUP=self.group,
            EXPANDED=self.expanded,
            X_AHEAD=self.x_ahead,
            REGISTERS=self.register_limit(gpu),
            SHARED_BYTES=self.shared_bytes,
        )
        return {name: int(value) for name, value in macros.items()}
