"""Fits a tiling of the product to an SM's registers and shared memory."""

import math
from dataclasses import dataclass, replace

from mkbench import Gpu
from mkbench.formats.chunks import BLOCK_K, CHUNK_BYTES, FRAGMENT_BYTES, STRIP_COLUMNS, Problem
from mkbench.spec.cost import register_limit, shared_limit
from mkbench.spec.templates import instance

WIDE_SIZES, NARROW_SIZES = (64, 128, 192, 256), (8, 16, 32, 48, 64, 80, 96, 128)
TILE_KS = (128, 256)
MOST_SLICES = 8
LEAST_PRODUCERS = 4
BARRIER_BYTES = 256
MOST_STAGES = 4


@dataclass(frozen=True)
class Tiling:
    problem: Problem
    swap_ab: bool
    tile_m: int
    tile_n: int
    tile_k: int
    ksr: int
    wgmma: bool  # or else mma.sync
    has_clusters: bool = True

    @property
    def cluster(self) -> int:
        """Without clusters, the slices add their sums in L2."""
        return self.ksr if self.has_clusters else 1

    @property
    def wide(self) -> int:
        return self.tile_n if self.swap_ab else self.tile_m

    @property
    def narrow(self) -> int:
        return self.tile_m if self.swap_ab else self.tile_n

    @property
    def blocks(self) -> int:
        tiles = math.ceil(self.problem.m / self.tile_m) * math.ceil(self.problem.n / self.tile_n)
        return tiles * self.ksr

    @property
    def k_tiles(self) -> int:
        return math.ceil(self.problem.k / self.tile_k)

    @property
    def slice_blocks(self) -> int:
        """Count the k-blocks of the longest slice."""
        return math.ceil(self.k_tiles / self.ksr) * self.tile_k // BLOCK_K

    @property
    def consumers(self) -> int:
        return self.wide // STRIP_COLUMNS

    @property
    def fragments(self) -> int:
        """Count the fragments of a consumer warp's sums."""
        return self.narrow // 8

    @property
    def tile_fragments(self) -> int:
        return self.consumers * self.fragments

    @property
    def narrow_strips(self) -> int:
        return math.ceil(self.narrow / STRIP_COLUMNS)

    @property
    def turns(self) -> int:
        """Count the producer warps of each narrow strip."""
        return max(1, LEAST_PRODUCERS // self.narrow_strips)

    @property
    def producers(self) -> int:
        return self.turns * self.narrow_strips

    @property
    def threads(self) -> int:
        return 32 * (self.consumers + self.producers)

    def registers(self, words: int) -> int:
        """Count the registers that avoid a spill: the sums, the expanded words, and the rest."""
        rest = 8 * words + (32 if self.swap_ab else 40) if self.wgmma else 72
        return self.narrow // 2 + rest


@dataclass(frozen=True)
class Plan:
    tiling: Tiling
    blocks_per_sm: int
    words: int  # of a row that a lane expands before it multiplies
    stages: int
    wide_stages: int  # these two are of a warp's own loader
    narrow_stages: int

    @property
    def shared_bytes(self) -> int:
        tiling = self.tiling
        loaders = tiling.consumers * self.wide_stages + tiling.producers * self.narrow_stages
        loop = self.stages * tiling.narrow * tiling.tile_k * 2 + loaders * CHUNK_BYTES
        tile_fragments = math.ceil(tiling.tile_fragments / tiling.ksr) * tiling.ksr
        inbox = tile_fragments * FRAGMENT_BYTES if tiling.cluster > 1 else 0
        return max(loop, inbox) + BARRIER_BYTES

    def config(self, fp16: bool) -> str:
        """Spell the kernel's template argument: Config in layout.cuh."""
        tiling, problem = self.tiling, self.tiling.problem
        tile = (tiling.swap_ab, tiling.wide, tiling.narrow, tiling.tile_k)
        split = (tiling.ksr, tiling.cluster > 1, tiling.producers)
        loop = (self.stages, self.wide_stages, self.narrow_stages, self.words, tiling.wgmma)
        edges = (problem.k % tiling.tile_k > 0, problem.n % 2 == 0)
        resources = (self.blocks_per_sm, self.shared_bytes)
        return instance("gemm::Config", *tile, *split, *loop, *edges, fp16, *resources)


def fitted(gpu: Gpu, tiling: Tiling) -> Plan | None:
    """Fit in half an SM if possible, so that another block or launch has the other half."""
    return _fitted(gpu, tiling, 2) or _fitted(gpu, tiling, 1)


def _fitted(gpu: Gpu, tiling: Tiling, blocks_per_sm: int) -> Plan | None:
    """Start from the fewest stages that work, and deepen the pipelines in turn while they fit."""
    registers = register_limit(gpu, blocks_per_sm * tiling.threads)
    words = 4 if tiling.registers(4) <= registers else 2
    room = shared_limit(gpu, blocks_per_sm)
    plan = Plan(tiling, blocks_per_sm, words, max(2, tiling.turns * BLOCK_K // tiling.tile_k), 2, 2)
    if tiling.registers(words) > registers or plan.shared_bytes > room:
        return None
    for depth in range(3, MOST_STAGES + 1):
        # Producers that take turns look ahead by that alone, and need fewer stages.
        narrow_stages = min(depth, 1 + math.ceil((MOST_STAGES - 1) / tiling.turns))
        wanted = dict(wide_stages=depth, narrow_stages=narrow_stages, stages=depth)
        for name, size in wanted.items():
            larger = replace(plan, **{name: max(size, getattr(plan, name))})
            plan = larger if larger.shared_bytes <= room else plan
    return plan
