"""A plan gives a product's tile and split-K slices, and what they take of an SM."""

import math
from dataclasses import dataclass

from mkbench import Gpu
from mkbench.spec.cost import register_limit, resident_blocks, shared_limit

from .weights import STRIP_ROWS, TILE_K, chunk_bytes

PRODUCER_WARPS, PRODUCER_REGISTERS, MOST_REGISTERS = 4, 32, 232
LEAST_STAGES, GOOD_STAGES, MOST_STAGES = 2, 4, 12
ROW_BYTES, GRID_BYTES, BARRIER_BYTES = 8, 4096, 256
# Routed units differ in cost, and two blocks do not share an SM evenly. With more blocks than fit
# at once, the hardware deals them out as SMs come free.
ROUTED_WAVES = 4


@dataclass(frozen=True)
class Problem:
    format: str
    weight_rows: int
    k: int
    slots: int  # rows of y
    experts: int | None = None  # where it is routed

    @property
    def k_tiles(self) -> int:
        return math.ceil(self.k / TILE_K)

    @property
    def most_groups(self) -> int:
        """Bound the groups of slots that share their weights."""
        return min(self.slots, self.experts or 1)


@dataclass(frozen=True)
class Registers:
    producer: int  # 0 where the consumer warps would gain nothing from setmaxnreg
    consumer: int
    spare: int  # of those, beyond the sums and what the rest needs so as not to spill


@dataclass(frozen=True)
class Plan:
    gpu: Gpu
    problem: Problem
    tile_m: int
    tile_n: int
    ksr: int
    wgmma: bool  # or else mma.sync

    @property
    def is_routed(self) -> bool:
        return self.problem.experts is not None

    @property
    def consumer_warps(self) -> int:
        return self.tile_n // STRIP_ROWS

    @property
    def threads(self) -> int:
        return 32 * (self.consumer_warps + PRODUCER_WARPS)

    @property
    def cluster(self) -> int:
        """L2 cannot feed every SM its own copy of a tall tile's x."""
        pays = self.tile_m >= 128 and self.problem.weight_rows > self.tile_n and not self.is_routed
        return 2 if pays and self.wgmma and self.gpu.clusters_at_once(2) else 1

    @property
    def row_tiles(self) -> int:
        """Bound the row tiles of any routing."""
        groups = self.problem.most_groups
        return groups + (self.problem.slots - groups) // self.tile_m

    @property
    def tiles(self) -> int:
        """Count the tiles, in whole clusters."""
        columns = math.ceil(self.problem.weight_rows / self.tile_n / self.cluster)
        return self.row_tiles * columns * self.cluster

    @property
    def sms(self) -> int:
        return resident_blocks(self.gpu, self.cluster)

    @property
    def blocks_per_sm(self) -> int:
        """Two small blocks hide each other's waits, and leave room for the next launch."""
        small = self.tile_m <= 64 and self.tile_n <= 128
        return 2 if small and self._stages(1, 2) >= GOOD_STAGES - 1 else 1

    @property
    def blocks(self) -> int:
        waves = ROUTED_WAVES if self.is_routed else 1
        return min(self.tiles * self.ksr, self.sms * self.blocks_per_sm * waves)

    @property
    def parts(self) -> int:
        """A k tile takes two stages of the pipeline where too few whole ones would fit."""
        return 1 if self.is_routed or self._stages(1, self.blocks_per_sm) >= GOOD_STAGES else 2

    @property
    def stages(self) -> int:
        return self._stages(self.parts, self.blocks_per_sm)

    @property
    def shared_bytes(self) -> int:
        return self._bytes(self.stages, self.parts)

    def _bytes(self, stages: int, parts: int) -> int:
        """Give the size of config.cuh's Shared."""
        format = self.problem.format
        buffer = self.tile_m * ROW_BYTES + self.consumer_warps * chunk_bytes(format)
        buffers = (stages + 2 * parts - 2) // parts
        others = BARRIER_BYTES + (GRID_BYTES if format == "IQ2_S" else 0)
        return stages * self.tile_m * 2 * TILE_K // parts + buffers * buffer + others

    def _stages(self, parts: int, blocks_per_sm: int) -> int:
        room = shared_limit(self.gpu, blocks_per_sm)
        return sum(self._bytes(stages + 1, parts) <= room for stages in range(MOST_STAGES))

    @property
    def registers(self) -> Registers:
        """Share out a block's registers. The producer warps release what they do not need."""
        at_launch = register_limit(self.gpu, self.blocks_per_sm * self.threads)
        released = (at_launch - PRODUCER_REGISTERS) * PRODUCER_WARPS * (self.gpu.capability >= 90)
        consumer = min(MOST_REGISTERS, (at_launch + released // self.consumer_warps) // 8 * 8)
        spare = consumer - self.tile_m // 2 - (48 if self.wgmma else 56)
        return Registers(PRODUCER_REGISTERS if at_launch < consumer else 0, consumer, spare)

    @property
    def overlaps(self) -> bool:
        return self.blocks_per_sm == 1 and self.registers.spare >= 32

    @property
    def fits(self) -> bool:
        return self.stages >= LEAST_STAGES and self.registers.spare >= 0
