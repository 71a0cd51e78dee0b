"""How a cut of the product into tiles and slices is laid on an SM."""

import math
from dataclasses import dataclass, replace

from mkbench import Gpu
from mkbench.formats.records import BLOCK_K, RECORD_BYTES, STRIP_COLUMNS
from mkbench.spec.cost import register_limit, shared_limit

WIDE_SIZES, NARROW_SIZES = (64, 128, 192, 256), (8, 16, 32, 48, 64, 80, 96, 128)
TILE_KS = (128, 256)
MOST_SLICES = 8
LEAST_STAGERS = 4
BARRIER_BYTES = 256
QUAD_BYTES = 512  # see output.cuh
MOST_RING = 4


@dataclass(frozen=True)
class Problem:
    m: int
    n: int
    k: int


@dataclass(frozen=True)
class Cut:
    problem: Problem
    swap_ab: bool
    tile_m: int
    tile_n: int
    tile_k: int
    ksr: int
    wgmma: bool  # or else mma.sync

    @property
    def wide(self) -> int:
        return self.tile_n if self.swap_ab else self.tile_m

    @property
    def narrow(self) -> int:
        return self.tile_m if self.swap_ab else self.tile_n

    @property
    def tiles(self) -> int:
        return math.ceil(self.problem.m / self.tile_m) * math.ceil(self.problem.n / self.tile_n)

    @property
    def blocks(self) -> int:
        return self.tiles * self.ksr

    @property
    def k_tiles(self) -> int:
        return math.ceil(self.problem.k / self.tile_k)

    @property
    def slice_blocks(self) -> int:
        """The k-blocks of the longest slice."""
        return math.ceil(self.k_tiles / self.ksr) * self.tile_k // BLOCK_K

    @property
    def multipliers(self) -> int:
        return self.wide // STRIP_COLUMNS

    @property
    def fragments(self) -> int:
        """Of a multiplier's sums."""
        return self.narrow // 8

    @property
    def quads(self) -> int:
        return self.multipliers * self.fragments

    @property
    def narrow_strips(self) -> int:
        return math.ceil(self.narrow / STRIP_COLUMNS)

    @property
    def turns(self) -> int:
        """The stagers of each narrow strip."""
        return max(1, LEAST_STAGERS // self.narrow_strips)

    @property
    def stagers(self) -> int:
        return self.turns * self.narrow_strips

    @property
    def threads(self) -> int:
        return 32 * (self.multipliers + self.stagers)

    def registers(self, words: int) -> int:
        """With which it does not spill: the sums, the expanded words, and the rest."""
        rest = 8 * words + (32 if self.swap_ab else 40) if self.wgmma else 72
        return self.narrow // 2 + rest


@dataclass(frozen=True)
class Plan:
    cut: Cut
    blocks_per_sm: int
    words: int  # of a row that a lane expands before it multiplies
    stages: int
    wide_ring: int
    narrow_ring: int

    @property
    def shared_bytes(self) -> int:
        cut = self.cut
        rings = cut.multipliers * self.wide_ring + cut.stagers * self.narrow_ring
        loop = self.stages * cut.narrow * cut.tile_k * 2 + rings * RECORD_BYTES
        quads = math.ceil(cut.quads / cut.ksr) * cut.ksr
        return max(loop, quads * QUAD_BYTES if cut.ksr > 1 else 0) + BARRIER_BYTES

    @property
    def defines(self) -> dict[str, int]:
        cut = self.cut
        return dict(
            SWAP_AB=int(cut.swap_ab),
            WIDE=cut.wide,
            NARROW=cut.narrow,
            TILE_K=cut.tile_k,
            KSR=cut.ksr,
            STAGERS=cut.stagers,
            STAGES=self.stages,
            WIDE_RING=self.wide_ring,
            NARROW_RING=self.narrow_ring,
            BLOCKS_PER_SM=self.blocks_per_sm,
            SHARED_BYTES=self.shared_bytes,
            RAGGED_K=int(cut.problem.k % cut.tile_k > 0),
            EVEN_N=int(cut.problem.n % 2 == 0),
            WORDS=self.words,
            WGMMA=int(cut.wgmma),
        )


def fitted(gpu: Gpu, cut: Cut) -> Plan | None:
    """In half an SM if it can, so that another block, or the next launch, has the other half."""
    return _fitted(gpu, cut, 2) or _fitted(gpu, cut, 1)


def _fitted(gpu: Gpu, cut: Cut, blocks_per_sm: int) -> Plan | None:
    """From the least that works, rings and stages grow in turn while there is room."""
    registers = register_limit(gpu, blocks_per_sm * cut.threads)
    words = 4 if cut.registers(4) <= registers else 2
    room = shared_limit(gpu, blocks_per_sm)
    plan = Plan(cut, blocks_per_sm, words, max(2, cut.turns * BLOCK_K // cut.tile_k), 2, 2)
    if cut.registers(words) > registers or plan.shared_bytes > room:
        return None
    for depth in range(3, MOST_RING + 1):
        narrow_ring = min(depth, 1 + math.ceil((MOST_RING - 1) / cut.turns))  # turns look ahead too
        wanted = dict(wide_ring=depth, narrow_ring=narrow_ring, stages=depth)
        for name, size in wanted.items():
            larger = replace(plan, **{name: max(size, getattr(plan, name))})
            plan = larger if larger.shared_bytes <= room else plan
    return plan
