"""Plans and launches lane decode. The names are those of decode_layout.cuh."""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from mkbench import Gpu, Launch, Scratch, Stamps, Step, Unsupported
from mkbench.formats.chunks import FRAGMENT_BYTES, ceil_div
from mkbench.spec.cost import at_least_one, dram_clocks, require_sm80, shared_limit
from mkbench.spec.family import call_with
from mkbench.spec.templates import instance

from .layer import Layer
from .plan import BARRIER_BYTES, GRID_BYTES, Problem
from .weights import STRIP_ROWS, TILE_K, chunk_bytes

MAX_M, MAX_SLICES = 16, 16
CONSUMERS = 8
X_SCALES_BYTES = 512  # Shared::x_scales, with two bands
LEAST_STAGES, GOOD_STAGES, MOST_STAGES = 3, 4, 14
LEVELS_BYTES = 32768  # the table of IQ4_XS_ByTable
FEW_STRIPS = 4  # in a tile, which then has too few turns for batches of two, or to repay that table
MOST_SLICES_OF_TWO_BANDS = 8  # with more, their sums cost more than staging x would

# The weights leave L2 to the last launch's stores, and then to the running one's x.
FLUSH_CLOCKS, CLOCKS_PER_ROW = 200, 80
HASTE = 1.25  # times DRAM's peak rate


@dataclass(frozen=True)
class DecodePlan:
    gpu: Gpu
    problem: Problem
    blocks_per_sm: int  # with two, the next launch has half of each SM
    by_table: bool
    batch_strips: int

    @property
    def strips(self) -> int:
        return ceil_div(self.problem.weight_rows, STRIP_ROWS)

    @property
    def slices(self) -> int:
        return ceil_div(self.problem.k_tiles, CONSUMERS)

    @property
    def tiles(self) -> int:
        return min(self.gpu.sms // self.slices, self.strips)

    @property
    def tile_strips(self) -> int:
        return ceil_div(self.strips, self.tiles)

    @property
    def turns(self) -> int:
        return ceil_div(self.tile_strips, self.batch_strips)

    @property
    def bands(self) -> int:
        return ceil_div(self.problem.slots, 8)

    @property
    def producers(self) -> int:
        """Each scheduler has one, unless the consumers need those registers for a second band."""
        return 4 if self.bands == 1 else 2

    @property
    def fragments(self) -> int:
        """Count the fragments of a batch's sums."""
        return self.batch_strips * self.bands

    @property
    def shared_bytes(self) -> int:
        """A block takes its whole share, so that no more get in."""
        return shared_limit(self.gpu, self.blocks_per_sm)

    @property
    def stages(self) -> int:
        format = self.problem.format
        slot = max(self.batch_strips * chunk_bytes(format), self.fragments * FRAGMENT_BYTES)
        owned = ceil_div(self.turns, self.slices) * self.fragments * FRAGMENT_BYTES
        table = self.by_table * LEVELS_BYTES + (format == "IQ2_S") * GRID_BYTES
        room = self.shared_bytes - owned - X_SCALES_BYTES - table - BARRIER_BYTES
        return min(room // (CONSUMERS * slot), self.turns, MOST_STAGES)

    @property
    def is_usable(self) -> bool:
        """Batches of two and the table save instructions, but must leave a deep pipeline."""
        if self.by_table and self.problem.format != "IQ4_XS":
            return False
        if (self.by_table or self.batch_strips > 1) and self.tile_strips <= FEW_STRIPS:
            return False
        wants_depth = self.by_table or (self.batch_strips > 1 and self.bands > 1)
        return self.stages >= min(GOOD_STAGES if wants_depth else LEAST_STAGES, self.turns)

    @property
    def pace(self) -> tuple[int, int]:
        """Give the Pace of decode_producer.cuh. Without PDL no other launch is in the way."""
        if not self.gpu.has_pdl:
            return 0, 0
        weights = self.strips * self.problem.k_tiles * chunk_bytes(self.problem.format)
        stage = dram_clocks(self.gpu, weights) / self.turns / HASTE
        return FLUSH_CLOCKS + CLOCKS_PER_ROW * self.problem.slots, round(stage)


def plan_for(gpu: Gpu, problem: Problem) -> DecodePlan:
    require_sm80(gpu)
    most_k = min(MAX_SLICES, gpu.sms) * CONSUMERS * TILE_K
    if problem.slots > MAX_M or problem.k > most_k:
        raise Unsupported(f"m is at most {MAX_M}, and k at most {most_k}")
    plans = (DecodePlan(gpu, problem, *each) for each in product((2, 1), (True, False), (2, 1)))
    too_wide = "a block's share of the sums does not fit in shared memory, since n is too large"
    return at_least_one((plan for plan in plans if plan.is_usable), too_wide)[0]


def beats_staging(gpu: Gpu, layer: Layer) -> bool:
    """Say whether an operator should launch this lane. It is made for a chain with PDL."""
    try:
        plan = plan_for(gpu, layer.dense_problem)
    except Unsupported:
        return False
    few_sums = layer.x_rows <= 8 or plan.slices <= MOST_SLICES_OF_TWO_BANDS
    return gpu.has_pdl and plan.blocks_per_sm == 2 and few_sums


def decode(gpu: Gpu, **inputs: Tensor) -> list[Step]:
    """Multiply a few rows in one launch, whose warps each narrow their own part of x."""
    layer = call_with(Layer, inputs)
    plan, m = plan_for(gpu, layer.dense_problem), layer.x_rows
    config = instance(
        "gguf::decoding::Config",
        f"gguf::{layer.format}{'_ByTable' * plan.by_table}",
        *(f"mkbench::Fusion::{layer.epilogue}", layer.n, layer.k, 1 << (m - 1).bit_length()),
        *(plan.batch_strips, plan.slices, plan.tiles),
        *(plan.stages, plan.producers, plan.shared_bytes),
    )
    units, sent = plan.tiles * plan.slices, plan.turns * plan.fragments * (plan.slices - 1)
    sums = (
        Scratch("partial_sums", (plan.tiles, sent, FRAGMENT_BYTES), torch.uint8) if sent else None
    )
    operands = (layer.x, *layer.weights, layer.addend, layer.y(m))
    launch = Launch(
        "decode.cu",
        instance("gguf::decoding::decode", config),
        grid=gpu.sms if gpu.has_pdl else units,
        block=32 * (CONSUMERS + plan.producers),
        args=(*operands, sums, m, *plan.pace, Stamps(units)),
        shared_bytes=plan.shared_bytes,
        carveout=100,
        cluster=2 if gpu.has_clusters and gpu.sms % 2 == 0 else 1,  # pairs spread better over SMs
        pdl=gpu.has_pdl,
    )
    return [launch]
