"""Chooses the runs of tiles that the blocks take, and their pipeline's depth."""

import math
from dataclasses import dataclass

from mkbench import Gpu, Unsupported
from mkbench.spec.cost import Auto, require_sm80, spreading_bytes

THREADS, TILE_KEYS, SCORE_BYTES, ELEMENT_BYTES = 128, 64, 4, 2
MAX_TILES, MAX_STAGES = 32, 8
SHORT_RUN, LONG_RUN, STAGES = 2, 24, 2  # the first as in score.cu
BLOCKS_PER_SM = 4
KEPT_L2_SHARE = 1 / 4  # so many scores stay in L2 while the keys stream past
PREFETCHED_L2_SHARE = 1 / 8  # more would slow the launch that still runs


@dataclass(frozen=True)
class Plan:
    gpu: Gpu
    rows: int
    width: int
    head_size: int
    tiles: int
    stages: int

    def runs(self, tiles: int) -> int:
        return math.ceil(self.width / TILE_KEYS / tiles)

    @property
    def long_rows(self) -> int:
        """Leaves as many rows to short runs as one wave of long ones would take."""
        wave = math.ceil(BLOCKS_PER_SM * self.gpu.sms / self.runs(self.tiles))
        return self.rows - min(wave, self.rows // 8)

    @property
    def blocks(self) -> int:
        short = (self.rows - self.long_rows) * self.runs(min(self.tiles, SHORT_RUN))
        return self.long_rows * self.runs(self.tiles) + short

    @property
    def tile_bytes(self) -> int:
        return TILE_KEYS * self.head_size * ELEMENT_BYTES

    @property
    def early_blocks(self) -> int:
        early_bytes = PREFETCHED_L2_SHARE * self.gpu.l2_bytes * self.gpu.has_pdl
        return int(early_bytes / (self.tiles * self.tile_bytes))

    @property
    def shared_bytes(self) -> int:
        needed = self.stages * self.tile_bytes + self.tiles * TILE_KEYS * SCORE_BYTES
        return max(needed, spreading_bytes(self.gpu, self.blocks))


def plan_for(
    gpu: Gpu, rows: int, width: int, head_size: int, tiles: int | Auto, stages: int | Auto
) -> Plan:
    require_sm80(gpu)
    if tiles == "auto":
        tiles = 1 if rows * math.ceil(width / TILE_KEYS) <= gpu.sms else SHORT_RUN
        if rows * width * SCORE_BYTES > KEPT_L2_SHARE * gpu.l2_bytes:
            tiles = LONG_RUN
    if stages == "auto":
        stages = min(tiles, STAGES)
    if not (1 <= tiles <= MAX_TILES and 1 <= stages <= MAX_STAGES):
        raise Unsupported(f"tiles is 1 to {MAX_TILES}, and stages 1 to {MAX_STAGES}")
    plan = Plan(gpu, rows, width, head_size, tiles, stages)
    if plan.shared_bytes > gpu.shared_per_block:
        raise Unsupported(f"{stages} stages do not fit in {gpu.shared_per_block} bytes")
    return plan
