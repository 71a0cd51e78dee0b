"""How a cut of the product into tiles and slices is laid on an SM."""

import math
from dataclasses import dataclass

from mkbench import Gpu
from mkbench.spec.cost import register_limit, resident_blocks, shared_limit

from .weights import STAGE_K, STRIP_ROWS, record_bytes

FEEDERS, FEEDER_REGISTERS, MOST_REGISTERS = 4, 32, 232
LEAST_RING, GOOD_RING, MOST_RING = 2, 4, 12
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
    def stages(self) -> int:
        return math.ceil(self.k / STAGE_K)

    @property
    def most_groups(self) -> int:
        """Of slots that share their weights."""
        return min(self.slots, self.experts or 1)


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
    def multipliers(self) -> int:
        return self.tile_n // STRIP_ROWS

    @property
    def threads(self) -> int:
        return 32 * (self.multipliers + FEEDERS)

    @property
    def cluster(self) -> int:
        """L2 cannot feed every SM its own copy of a tall tile's x."""
        pays = self.tile_m >= 128 and self.problem.weight_rows > self.tile_n and not self.is_routed
        return 2 if pays and self.wgmma and self.gpu.clusters_at_once(2) else 1

    @property
    def row_tiles(self) -> int:
        """At most."""
        groups = self.problem.most_groups
        return groups + (self.problem.slots - groups) // self.tile_m

    @property
    def tiles(self) -> int:
        """In whole clusters."""
        columns = math.ceil(self.problem.weight_rows / self.tile_n / self.cluster)
        return self.row_tiles * columns * self.cluster

    @property
    def sms(self) -> int:
        return resident_blocks(self.gpu, self.cluster)

    @property
    def blocks_per_sm(self) -> int:
        """Two small ones hide each other's waits, and leave room for the next launch."""
        small = self.tile_m <= 64 and self.tile_n <= 128
        return 2 if small and self._ring(1, 2) >= GOOD_RING - 1 else 1

    @property
    def blocks(self) -> int:
        waves = ROUTED_WAVES if self.is_routed else 1
        return min(self.tiles * self.ksr, self.sms * self.blocks_per_sm * waves)

    # ---- Shared memory, as in layout.cuh.

    @property
    def parts(self) -> int:
        return 1 if self.is_routed or self._ring(1, self.blocks_per_sm) >= GOOD_RING else 2

    @property
    def ring(self) -> int:
        return self._ring(self.parts, self.blocks_per_sm)

    @property
    def shared_bytes(self) -> int:
        return self._bytes(self.ring, self.parts)

    def _bytes(self, ring: int, parts: int) -> int:
        format = self.problem.format
        stage = self.tile_m * ROW_BYTES + self.multipliers * record_bytes(format)
        stages = (ring + 2 * parts - 2) // parts
        others = BARRIER_BYTES + (GRID_BYTES if format == "IQ2_S" else 0)
        return ring * self.tile_m * 2 * STAGE_K // parts + stages * stage + others

    def _ring(self, parts: int, blocks_per_sm: int) -> int:
        room = shared_limit(self.gpu, blocks_per_sm)
        return sum(self._bytes(ring + 1, parts) <= room for ring in range(MOST_RING))

    # ---- Registers. The feeders yield what they do not need.

    @property
    def launch_registers(self) -> int:
        return register_limit(self.gpu, self.blocks_per_sm * self.threads)

    @property
    def multiplier_registers(self) -> int:
        yielded = (self.launch_registers - FEEDER_REGISTERS) * FEEDERS // self.multipliers
        return min(MOST_REGISTERS, (self.launch_registers + yielded) // 8 * 8)

    @property
    def spare_registers(self) -> int:
        """Beyond the sums, and what the rest needs so as not to spill."""
        return self.multiplier_registers - self.tile_m // 2 - (48 if self.wgmma else 56)

    @property
    def overlaps(self) -> bool:
        return self.blocks_per_sm == 1 and self.spare_registers >= 32

    @property
    def fits(self) -> bool:
        return self.ring >= LEAST_RING and self.spare_registers >= 0

    @property
    def defines(self) -> dict[str, int]:
        yields = self.launch_registers < self.multiplier_registers
        return dict(
            TILE_M=self.tile_m,
            TILE_N=self.tile_n,
            KSR=self.ksr,
            CLUSTER=self.cluster,
            PARTS=self.parts,
            RING=self.ring,
            SHARED_BYTES=self.shared_bytes,
            BLOCKS_PER_SM=self.blocks_per_sm,
            WGMMA=int(self.wgmma),
            OVERLAP=int(self.overlaps),
            NARROWEST=8 if self.is_routed else self.tile_m,
            FEEDER_REGISTERS=FEEDER_REGISTERS if yields else 0,
            MULTIPLIER_REGISTERS=self.multiplier_registers,
        )
