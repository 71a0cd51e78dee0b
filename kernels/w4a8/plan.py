"""Fits a W4A8 launch to a shape and a GPU: the tile, the warps, and what shared memory holds.

The names are those of layout.cuh, which asserts that it counts the same shared bytes.
"""

from dataclasses import dataclass, replace

from mkbench import Gpu, Unsupported
from mkbench.formats.records import BLOCK_K, RECORD_BYTES, STRIP_COLUMNS

MAX_M = 32
MAX_STRIPS = 16  # in a tile
MAX_CLUSTER = 8  # the portable limit
MAX_STAGES = 32
WARPS = 8  # two such blocks on an SM may have 128 registers a thread
STREAMING_WARPS = 16  # and two of these, 64
X_BAND_BYTES = 2176
BAND_PIECES = 64  # in one k-block of one band of x; see quantise.cuh
FRAGMENT_BYTES = 512

# Registers of one thread.
PIECE_REGISTERS = 8  # for each piece of x that it has in flight
MAX_PIECES = 4
EXPANDED_REGISTERS = 32  # for each record expanded early
OTHER_REGISTERS = 32  # addresses, counters and temporaries
UNIT_LOOP_REGISTERS = 32  # what v1 keeps from one unit to the next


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
    """Every field but `tiles` is a macro of the kernel's."""

    tiles: int
    ksr: int
    several_units: bool
    cluster_fold: bool
    even_slices: bool
    even_n: bool
    bands: int
    tile_strips: int
    slice_blocks: int
    warps: int
    warp_strips: int
    n_warps: int
    k_warps: int = 1
    chunk_blocks: int = 1
    stages: int = 1
    early: int = 0

    @property
    def units(self) -> int:
        return self.tiles * self.ksr

    @property
    def threads(self) -> int:
        return 32 * self.warps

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


def make_plan(
    gpu: Gpu, problem: Problem, ksr: int, tile: int | None, *, persistent: bool, cluster_fold: bool
) -> Plan:
    """With no tile given, it is fitted to ksr."""
    _check_supported(gpu, problem, ksr, cluster_fold)
    strips = _fitted_strips(gpu, problem, ksr) if tile is None else tile // STRIP_COLUMNS
    warp_strips = min(strips, 2)  # a second strip halves the reads of x from shared memory
    tiles = ceil_div(problem.strips, strips)
    outline = Plan(
        tiles=tiles,
        ksr=ksr,
        several_units=persistent and tiles * ksr > gpu.sms,
        cluster_fold=cluster_fold,
        even_slices=problem.k_blocks % ksr == 0,
        even_n=problem.n % 2 == 0,
        bands=problem.bands,
        tile_strips=strips,
        slice_blocks=ceil_div(problem.k_blocks, ksr),
        warps=WARPS,
        warp_strips=warp_strips,
        n_warps=ceil_div(strips, warp_strips),
    )
    # Half an SM, so that the next launch can copy its weights beside this one; else a whole block.
    half = gpu.shared_per_sm // 2 - gpu.shared_reserved
    choices = [(outline, half), (outline, gpu.shared_per_block)]
    if _wants_more_warps(gpu, outline, half):
        choices.insert(0, (replace(outline, warps=STREAMING_WARPS), half))
    for choice, budget in choices:
        if plan := _with_stages(_with_chunk(choice, budget), budget):
            return replace(plan, early=_early_blocks(gpu, plan))
    raise Unsupported(f"the tile does not fit in {gpu.shared_per_block} shared bytes")


def check_tile(tile: int) -> None:
    widest = MAX_STRIPS * STRIP_COLUMNS
    if tile % STRIP_COLUMNS or not 0 < tile <= widest:
        raise Unsupported(f"tile is a multiple of {STRIP_COLUMNS}, up to {widest}")


def _check_supported(gpu: Gpu, problem: Problem, ksr: int, cluster_fold: bool) -> None:
    if gpu.capability < 90:
        raise Unsupported(f"bulk copies and PDL need sm_90 or later, and this is {gpu.arch}")
    if problem.m > MAX_M:
        raise Unsupported(f"m is at most {MAX_M}")
    if ksr < 1:
        raise Unsupported("ksr is at least 1")
    if ksr > problem.k_blocks:
        raise Unsupported(f"a slice needs a k-block, and k = {problem.k} has {problem.k_blocks}")
    if cluster_fold and not 2 <= ksr <= MAX_CLUSTER:
        raise Unsupported(f"the cluster fold needs ksr from 2 to {MAX_CLUSTER}")


def _fitted_strips(gpu: Gpu, problem: Problem, ksr: int) -> int:
    """The narrowest tile that needs no more waves, of one block an SM, than the widest does."""
    waves = ceil_div(ceil_div(problem.strips, MAX_STRIPS) * ksr, gpu.sms)
    return ceil_div(problem.strips, waves * gpu.sms // ksr)


def _wants_more_warps(gpu: Gpu, plan: Plan, budget: int) -> bool:
    """A large unit spends its time in the multiply loop, where more warps hide more latency.

    Their registers do for one unit a block, and one chunk of one band of x. Both lanes must choose
    alike, since the warps set the order of the sums.
    """
    large = plan.tile_strips * plan.slice_blocks * RECORD_BYTES > gpu.shared_per_sm // 3
    one_chunk = plan.bands == 1 and plan.slice_blocks * X_BAND_BYTES <= budget // 3
    return large and one_chunk and plan.units <= gpu.sms


def _with_chunk(plan: Plan, budget: int) -> Plan:
    """x gets the room that the weights leave, and at least a third of the budget."""
    weights = plan.slice_blocks * plan.n_warps * plan.warp_strips * RECORD_BYTES
    room = max(budget // 3, budget - weights - plan.tile_fragments * FRAGMENT_BYTES - 1024)
    in_shared = room // (plan.bands * X_BAND_BYTES)
    in_registers = MAX_PIECES * plan.threads // (plan.bands * BAND_PIECES)
    chunk = max(1, min(in_shared, in_registers, plan.slice_blocks))
    k_warps = min(plan.warps // plan.n_warps, chunk)
    if chunk < plan.slice_blocks:  # even chunks, each a whole number of steps for every warp
        chunks = ceil_div(plan.slice_blocks, chunk - chunk % k_warps)
        chunk = ceil_div(plan.slice_blocks, chunks * k_warps) * k_warps
    return replace(plan, k_warps=k_warps, chunk_blocks=chunk)


def _with_stages(plan: Plan, budget: int) -> Plan | None:
    """The deepest ring that fits. One that wraps needs two stages, to copy while it multiplies."""
    steps = ceil_div(plan.slice_blocks, plan.k_warps)
    depths = range(min(steps, MAX_STAGES), min(steps, 2) - 1, -1)
    plans = (replace(plan, stages=stages) for stages in depths)
    return next((each for each in plans if each.shared_bytes <= budget), None)


def _early_blocks(gpu: Gpu, plan: Plan) -> int:
    """As many k-blocks of expanded weights as fit in the registers that x and the sums leave."""
    x = PIECE_REGISTERS * ceil_div(plan.chunk_blocks * plan.bands * BAND_PIECES, plan.threads)
    sums = 4 * plan.warp_strips * plan.bands
    # With one chunk, x has left its registers before the sums begin.
    held = max(x, sums) if plan.chunk_blocks == plan.slice_blocks else x + 2 * sums
    limit = gpu.registers_per_sm // (2 * plan.threads)
    free = limit - OTHER_REGISTERS - UNIT_LOOP_REGISTERS * plan.several_units - held
    steps = ceil_div(plan.chunk_blocks, plan.k_warps)
    return max(0, min(free // (EXPANDED_REGISTERS * plan.warp_strips), steps))
