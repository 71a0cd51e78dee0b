"""How a cut of the product into tiles and slices is laid on an SM."""

import math
from dataclasses import dataclass

from mkbench import Gpu

from .weights import STAGE_K, STRIP_ROWS, record_bytes

FEEDERS = 4
FEEDER_REGISTERS, MOST_REGISTERS = 32, 232
LEAST_STAGES, MOST_STAGES = 2, 8
ROW_BYTES = 8
GRID_BYTES, BARRIER_BYTES = 4096, 256
WGMMA_ARCH = "sm_90a"


@dataclass(frozen=True)
class Plan:
    gpu: Gpu
    format: str
    weight_rows: int
    k: int
    tile_m: int
    tile_n: int
    ksr: int = 1
    cluster: int = 1
    blocks_per_sm: int = 1
    wgmma_rows: int = 8
    narrowest: int = 0
    pending: int = 0
    widest: int = 16
    most_stages: int = MOST_STAGES

    @property
    def multipliers(self) -> int:
        return self.tile_n // STRIP_ROWS

    @property
    def threads(self) -> int:
        return 32 * (self.multipliers + FEEDERS)

    @property
    def column_tiles(self) -> int:
        """In whole clusters."""
        return math.ceil(self.weight_rows / self.tile_n / self.cluster) * self.cluster

    @property
    def all_stages(self) -> int:
        return math.ceil(self.k / STAGE_K)

    @property
    def slots(self) -> int:
        """The blocks that run at once."""
        sms = self.gpu.sms if self.cluster == 1 else self.cluster * self.gpu.clusters_at_once(2)
        return sms * self.blocks_per_sm

    @property
    def stage_bytes(self) -> int:
        return self.tile_m * (2 * STAGE_K + ROW_BYTES) + self.multipliers * record_bytes(
            self.format
        )

    @property
    def other_bytes(self) -> int:
        return BARRIER_BYTES + (GRID_BYTES if self.format == "IQ2_S" else 0)

    @property
    def stages(self) -> int:
        share = self.gpu.shared_per_sm // self.blocks_per_sm - self.gpu.shared_reserved
        room = min(self.gpu.shared_per_block, share) - self.other_bytes
        return min(self.most_stages, room // self.stage_bytes)

    @property
    def shared_bytes(self) -> int:
        return self.stages * self.stage_bytes + self.other_bytes

    @property
    def launch_registers(self) -> int:
        return min(
            MOST_REGISTERS, self.gpu.registers_per_sm // self.blocks_per_sm // self.threads // 8 * 8
        )

    @property
    def multiplier_registers(self) -> int:
        """With what the feeders yield."""
        spare = (self.launch_registers - FEEDER_REGISTERS) * FEEDERS // self.multipliers
        return min(MOST_REGISTERS, (self.launch_registers + spare) // 8 * 8)

    @property
    def needed_registers(self) -> int:
        """The sums, the dequantised slabs, and the rest."""
        return self.tile_m // 2 + 16 * (1 + self.pending) + 32

    @property
    def fits(self) -> bool:
        return self.stages >= LEAST_STAGES and self.needed_registers <= self.multiplier_registers

    @property
    def defines(self) -> dict[str, int]:
        shifts = self.needed_registers + 16 > self.launch_registers < self.multiplier_registers
        return dict(
            TILE_M=self.tile_m,
            TILE_N=self.tile_n,
            KSR=self.ksr,
            CLUSTER=self.cluster,
            STAGES=self.stages,
            SHARED_BYTES=self.shared_bytes,
            BLOCKS_PER_SM=self.blocks_per_sm,
            WGMMA_ROWS=self.wgmma_rows,
            NARROWEST=self.narrowest or self.tile_m,
            PENDING=self.pending,
            WIDEST=self.widest,
            FEEDER_REGISTERS=FEEDER_REGISTERS if shifts else 0,
            MULTIPLIER_REGISTERS=self.multiplier_registers,
        )
