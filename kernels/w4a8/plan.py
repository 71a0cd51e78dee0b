"""Describes the configuration of a W4A8 launch, and counts what it takes of an SM.

The names are those of layout.cuh, which asserts that it counts the same shared bytes.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from mkbench import Gpu
from mkbench.formats.chunks import CHUNK_BYTES, FRAGMENT_BYTES, Problem, ceil_div
from mkbench.spec.cost import dram_clocks, register_limit
from mkbench.spec.templates import instance

SCHEDULERS = 4  # in an SM; each has a quarter of the registers
BLOCKS_PER_SM = 2  # one of this launch, and one of the next
MOST_REGISTERS = 248  # of a thread, in steps of 8
X_TILE_BYTES = 2048  # eight rows by one k-block of x

DRAM_LATENCY_NS = 750
FLUSH_CLOCKS = 300  # by then the launch that a block took over from has begun its flush
FLUSH_SHARE = 0.2  # of its stream, which is the most that a short launch can wait for that
HASTE = 1.25  # times DRAM's peak rate
# A delayed trigger comes so long before the last copy, since the next launch takes that to start.
TRIGGER_LEAD_NS = 1500
LONGEST_DELAY_NS = 20_000  # beyond it, some blocks would end before the last has triggered


class Spare(NamedTuple):
    """What a block must leave for the work that is fused into it."""

    shared_bytes: int = 0
    registers: int = 0


NO_SPARE = Spare()


@dataclass(frozen=True)
class Tiling:
    """How a problem is divided into units, and how they are launched."""

    problem: Problem
    ksr: int
    tiles: int
    cluster_reduction: bool = False
    early_trigger: bool = False
    persistent: bool = False
    several_units: bool = False  # for each block
    spare: Spare = NO_SPARE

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
        if self.cluster_reduction:
            return self.ksr
        return 2 if self.early_trigger and self.units % 2 == 0 else 1

    def slots(self, gpu: Gpu) -> int:
        """Count the units in a wave, with an SM for each.

        Beside another launch, clusters find that room only as often as the next power of two does.
        """
        if not self.cluster_reduction:
            return gpu.sms
        return max(1, gpu.clusters_at_once(1 << (self.ksr - 1).bit_length())) * self.ksr

    def waves(self, gpu: Gpu) -> int:
        return ceil_div(self.units, self.slots(gpu))


@dataclass(frozen=True)
class Plan:
    """A tiling, with the warp layout and the pipeline with which a block runs one unit of it."""

    tiling: Tiling
    warps_k: int
    warps_n: int
    round_steps: int
    producer_warp: bool
    stages: int = 1
    interleave: int = 1
    expanded: int = 0
    prefetch_x: bool = False
    one_row: bool = False

    @property
    def consumers(self) -> int:
        return self.warps_k * self.warps_n

    @property
    def warps(self) -> int:
        return self.consumers + self.producer_warp

    @property
    def warp_strips(self) -> int:
        return ceil_div(self.tiling.tile_strips, self.warps_n)

    @property
    def rounds(self) -> int:
        return ceil_div(self.tiling.slice_blocks, self.warps_k * self.round_steps)

    @property
    def chunks(self) -> int:
        """Count the chunks of weights that each consumer warp takes."""
        return self.rounds * self.round_steps * self.warp_strips

    @property
    def own_x_tiles(self) -> int:
        """Count the tiles of x that each consumer warp fetches in a round."""
        return ceil_div(self.round_steps * self.tiling.problem.bands, self.warps_n)

    @property
    def even_slices(self) -> bool:
        steps = self.rounds * self.round_steps
        return self.tiling.problem.k_blocks == self.tiling.ksr * steps * self.warps_k

    @property
    def stages_to_stash_at_once(self) -> int | None:
        """Count the stages with which a one-step loop stores each strip's sums at once."""
        one_step = self.warps_k > 1 and self.chunks == self.warp_strips
        return self.warp_strips * ceil_div(self.tiling.problem.bands, 2) if one_step else None

    @property
    def stage_bytes(self) -> int:
        return self.consumers * CHUNK_BYTES

    @property
    def shared_bytes(self) -> int:
        tiling = self.tiling
        staged = min(self.rounds, 2) * self.warps_k * self.round_steps * tiling.problem.bands
        x = (self.warps_n > 1) * staged * X_TILE_BYTES
        x += self.one_row * self.warps_k * self.round_steps * X_TILE_BYTES // 8
        owned = tiling.cluster_reduction * ceil_div(tiling.tile_fragments, tiling.ksr)
        inbox = owned * tiling.ksr * FRAGMENT_BYTES
        barriers_and_ticket = 8 * (2 * self.stages + 1) + 4
        return ceil_div(x + self.stages * self.stage_bytes + inbox + barriers_and_ticket, 16) * 16

    def trigger_stage(self, gpu: Gpu) -> int:
        """Delay a late trigger so that the next launch's first copies follow this one's last.

        They then keep DRAM busy during the reduction and the hand-over. 0 is no delay.
        """
        tiling = self.tiling
        if tiling.early_trigger or tiling.persistent or tiling.waves(gpu) > 1 or not gpu.has_pdl:
            return 0
        stage_ns = self.stage_bytes * gpu.sms / gpu.dram_gb_per_s
        stage = self.chunks - 1 - round(TRIGGER_LEAD_NS / stage_ns)
        return stage if self.stages <= stage <= LONGEST_DELAY_NS / stage_ns else 0

    def register_limit(self, gpu: Gpu) -> int:
        return min(MOST_REGISTERS, register_limit(gpu, BLOCKS_PER_SM * 32 * self.warps))

    def config(self, gpu: Gpu) -> str:
        """Spell the kernel's template argument: Config in layout.cuh."""
        tiling, problem = self.tiling, self.tiling.problem
        product = (problem.bands, self.one_row)
        sizes = (tiling.tile_strips, tiling.ksr, self.warps_k, self.warps_n)
        loop = (self.rounds, self.round_steps, self.stages, self.interleave, self.expanded)
        overlap = (self.prefetch_x, self.producer_warp)
        launch = (tiling.cluster_reduction, tiling.early_trigger, self.trigger_stage(gpu))
        edges = (self.even_slices, problem.n % 2 == 0, tiling.several_units)
        resources = (self.register_limit(gpu), self.shared_bytes)
        arguments = (*product, *sizes, *loop, *overlap, *launch, *edges, *resources)
        return instance("w4a8::Config", *arguments)


class Pace(NamedTuple):
    """How fast a block asks for its weights. Throttle in operands.cuh says why it holds back."""

    stages_in_flight: int
    first_clocks: int = 0
    stage_clocks: int = 0


def pace_of(gpu: Gpu, plan: Plan) -> Pace:
    if plan.tiling.early_trigger:
        stream = dram_clocks(gpu, plan.tiling.problem.weight_bytes)
        stage = dram_clocks(gpu, plan.stage_bytes * min(plan.tiling.units, gpu.sms)) / HASTE
        return Pace(0, round(min(FLUSH_CLOCKS, FLUSH_SHARE * stream)), round(stage))
    # A consumer has little time to ask for them, and without PDL no other launch is in the way.
    if not (plan.producer_warp and gpu.has_pdl):
        return Pace(plan.stages)
    # Allow an SM its share of what DRAM delivers in its latency, and more for a longer stream.
    share = gpu.dram_gb_per_s * DRAM_LATENCY_NS / gpu.sms
    shares = plan.chunks * plan.stage_bytes / share
    length = shares / (2.5 * plan.tiling.problem.bands)
    # In a single wave each round's x queues behind them, and no other block hides that wait.
    growth = length**0.25 if length > 1 and plan.tiling.waves(gpu) == 1 else math.cbrt(length)
    if plan.trigger_stage(gpu):  # no other launch shares DRAM until then
        growth = max(growth, length / 2.6)
    in_flight = round(share * min(max(growth, 0.5), 3) / plan.stage_bytes)
    return Pace(min(max(in_flight, 1), plan.stages))
