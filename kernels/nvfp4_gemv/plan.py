"""Chooses how lane fast tiles the rows and k. fast.cu describes the tiling."""

import math
from dataclasses import dataclass, replace

from mkbench import Gpu
from mkbench.formats.blocked import ATOM_ROWS

THREADS = 256
GROUP_SIZES = (256, 128, 64, 32, 16, 8)
TILE_ROWS = 8
STAGE_BYTES = (TILE_ROWS + 1) * THREADS * 16


@dataclass(frozen=True)
class Budget:
    """The shared memory that a block may use."""

    stages: int
    sums_bytes: int


# A short launch takes half of an H100 SM's shared memory, and triggers the next launch a few tiles
# before its end, so that the next fills its pipeline meanwhile. In a long launch some blocks end
# before the last has triggered. Their SMs would then get two blocks of the next launch, which is
# far slower, so a long launch leaves no room for two.
HALF, OVER_HALF = Budget(3, 5120), Budget(4, 10240)
MOST_SHORT_TILES, TILES_AFTER_TRIGGER = 32, 6


@dataclass(frozen=True)
class Plan:
    group_size: int
    k_steps: int
    row_steps: int
    blocks: int  # for each batch
    stages: int
    trigger_tile: int = 0

    @property
    def tiles(self) -> int:
        return self.k_steps * self.row_steps

    @property
    def shared_bytes(self) -> int:
        return self.stages * STAGE_BYTES + self.row_steps * _sums_bytes(self.group_size)


def plan_for(gpu: Gpu, m: int, chunks: int, batch: int) -> Plan:
    short = _within(HALF, gpu, m, chunks, batch)
    if short.tiles > MOST_SHORT_TILES:
        return _within(OVER_HALF, gpu, m, chunks, batch)
    return replace(short, trigger_tile=max(0, short.tiles - 1 - TILES_AFTER_TRIGGER))


def _within(budget: Budget, gpu: Gpu, m: int, chunks: int, batch: int) -> Plan:
    """Take the fewest tiles for each SM, and then the widest group, whose reads are longest."""
    whole_atoms, last_rows = divmod(m, ATOM_ROWS)
    row_tiles = whole_atoms * ATOM_ROWS // TILE_ROWS + math.ceil(min(last_rows, 32) / 2)
    stages = min(budget.stages, (gpu.shared_per_block - budget.sums_bytes) // STAGE_BYTES)

    def with_groups_of(group_size: int) -> Plan:
        most_steps = budget.sums_bytes // _sums_bytes(group_size)
        block_steps = math.ceil(row_tiles / (THREADS // group_size))
        one_wave = min(block_steps, max(1, gpu.sms // batch))
        row_steps = min(math.ceil(block_steps / one_wave), most_steps)
        blocks = max(one_wave, math.ceil(block_steps / row_steps))
        return Plan(group_size, math.ceil(chunks / group_size), row_steps, blocks, stages)

    plans = map(with_groups_of, GROUP_SIZES)
    return min(plans, key=lambda plan: math.ceil(plan.blocks * batch / gpu.sms) * plan.tiles)


def _sums_bytes(group_size: int) -> int:
    return THREADS // min(group_size, 32) * TILE_ROWS * 4
