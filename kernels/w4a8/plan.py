"""Fits a W4A8 launch to a shape and a GPU: the tile, the warps, and what shared memory holds.

The names are those of layout.cuh, which asserts that it counts the same shared bytes.
"""

from dataclasses import dataclass, replace

from mkbench import Gpu, Unsupported
from mkbench.formats.records import BLOCK_K, RECORD_BYTES, STRIP_COLUMNS

MAX_M = 32
MAX_STRIPS = 16  # in a tile: one for each warp of the largest block
MAX_CLUSTER = 8  # the portable limit
MAX_STAGES = 32
MAX_X_ROUNDS = 4  # loads of x that a thread holds in registers at once, 8 registers each
X_BAND_BYTES = 2176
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


@dataclass(frozen=True, kw_only=True)
class Plan:
    tiles: int
    tile_strips: int
    ksr: int
    even_slices: bool
    even_n: bool
    bands: int
    warps: int
    n_warps: int
    k_warps: int
    warp_strips: int
    slice_blocks: int
    chunk_blocks: int
    stages: int
    early: int
    cluster_fold: bool

    @property
    def units(self) -> int:
        return self.tiles * self.ksr

    @property
    def tile_fragments(self) -> int:
        return self.n_warps * self.warp_strips * self.bands

    @property
    def shared_bytes(self) -> int:
        workers = self.n_warps * self.k_warps
        space = self.warp_strips * max(self.stages * RECORD_BYTES, self.bands * FRAGMENT_BYTES)
        x = self.chunk_blocks * self.bands * X_BAND_BYTES
        inbox = ceil_div(self.tile_fragments, self.ksr) * self.ksr * FRAGMENT_BYTES
        barriers_and_ticket = 8 * (workers * self.stages + 1) + 4
        total = workers * space + x + self.cluster_fold * inbox + barriers_and_ticket
        return ceil_div(total, 16) * 16

    @property
    def defines(self) -> dict[str, int]:
        fields = {name.upper(): int(value) for name, value in vars(self).items() if name != "tiles"}
        return fields | {"SHARED_BYTES": self.shared_bytes}


def check_supported(gpu: Gpu, problem: Problem, ksr: int) -> None:
    if gpu.capability < 90:
        raise Unsupported(f"bulk copies and PDL need sm_90 or later, and this is {gpu.arch}")
    if problem.m > MAX_M:
        raise Unsupported(f"m is at most {MAX_M}")
    if ksr < 1:
        raise Unsupported("ksr is at least 1")
    if ksr > problem.k_blocks:
        raise Unsupported(f"k = {problem.k} cannot be cut into more than {problem.k_blocks} slices")


def fitted_tile(gpu: Gpu, problem: Problem, ksr: int) -> int:
    """The narrowest tile that needs no more waves of one block for each SM than the widest does."""
    waves = ceil_div(ceil_div(problem.strips, MAX_STRIPS) * ksr, gpu.sms)
    return ceil_div(problem.strips, waves * gpu.sms // ksr) * STRIP_COLUMNS


def make_plan(gpu: Gpu, problem: Problem, ksr: int, tile: int, *, cluster_fold: bool, warps: int = 16,
              warp_strips: int = 1, early: int = 1, k_most: int = 16) -> Plan:
    strips, ragged = divmod(tile, STRIP_COLUMNS)
    if ragged or not 1 <= strips <= MAX_STRIPS:
        widest = MAX_STRIPS * STRIP_COLUMNS
        raise Unsupported(f"tile is a multiple of {STRIP_COLUMNS}, up to {widest}")
    if cluster_fold and not 2 <= ksr <= MAX_CLUSTER:
        raise Unsupported(f"the cluster fold needs ksr from 2 to {MAX_CLUSTER}")
    n_warps = ceil_div(strips, warp_strips)
    if n_warps > warps:
        raise Unsupported("too few warps")
    slice_blocks = ceil_div(problem.k_blocks, ksr)
    tiles = ceil_div(problem.strips, strips)
    smallest = Plan(
        tiles=tiles,
        tile_strips=strips,
        ksr=ksr,
        even_slices=problem.k_blocks % ksr == 0,
        even_n=problem.n % 2 == 0,
        bands=problem.bands,
        warps=warps,
        n_warps=n_warps,
        k_warps=min(warps // n_warps, slice_blocks, k_most),
        warp_strips=warp_strips,
        slice_blocks=slice_blocks,
        chunk_blocks=1,
        stages=1,
        early=early,
        cluster_fold=cluster_fold,
    )
    # Half an SM, so that the next launch can copy its weights beside this one; else a whole block.
    for budget in (gpu.shared_per_sm // 2 - gpu.shared_reserved, gpu.shared_per_block):
        if plan := _fill(smallest, budget):
            return plan
    raise Unsupported(f"a tile of {tile} does not fit in {gpu.shared_per_block} shared bytes")


def _fill(plan: Plan, budget: int) -> Plan | None:
    """Shares the budget between x and the weights. If both cannot fit whole, x gets a third."""
    block_bytes = plan.bands * X_BAND_BYTES
    weight_bytes = plan.slice_blocks * plan.n_warps * plan.warp_strips * RECORD_BYTES
    x_room = max(budget // 3, budget - weight_bytes - plan.tile_fragments * FRAGMENT_BYTES - 1024)
    in_registers = MAX_X_ROUNDS * plan.warps * 32 // (plan.bands * 64)
    chunk = max(1, min(x_room // block_bytes, in_registers, plan.slice_blocks))
    k_warps = min(plan.k_warps, chunk)
    if chunk < plan.slice_blocks:
        chunks = ceil_div(plan.slice_blocks, chunk - chunk % k_warps)
        chunk = ceil_div(plan.slice_blocks, chunks * k_warps) * k_warps
    early = min(plan.early, ceil_div(chunk, k_warps))
    plan = replace(plan, k_warps=k_warps, chunk_blocks=chunk, early=early)
    steps = ceil_div(plan.slice_blocks, k_warps)
    for stages in range(min(steps, MAX_STAGES), min(steps, 2) - 1, -1):
        if (deepest := replace(plan, stages=stages)).shared_bytes <= budget:
            return deepest
    return None
