"""The terms of the cost model: a launch's time in a chain, in clocks of an SM.

The constants were fitted together, to rank plans well, so none is a measurement by itself.
"""

import math
from dataclasses import dataclass

from mkbench import Gpu
from mkbench.formats.chunks import BLOCK_K, CHUNK_BYTES, STRIP_COLUMNS
from mkbench.spec.cost import dram_clocks, resident_blocks, soft_max

from .plan import Plan


@dataclass(frozen=True)
class Constants:
    # Clocks of an SM, for one strip in one k-block.
    expand_a: float = 62
    expand_b: float = 48
    stage: float = 33
    wgmma: float = 4.6  # for each fragment
    mma_sync: float = 10  # for each fragment
    handshake: float = 10  # for each stage
    half_steps: float = 8  # where a k-block takes two products
    # Clocks in which a consumer warp waits in each k-block, and another block could run.
    product_latency: float = 28  # for each fragment
    load_latency: float = 800  # shared among the copies in flight
    # Clocks outside the loop.
    wave: float = 1110
    each_block: float = 7.4
    to_cluster: float = 49  # for each fragment
    store: float = 36  # for each fragment
    # Where an SM has room for two blocks, they are not dealt evenly.
    stray: float = 0.15
    part_full: float = 0.28


def clocks(gpu: Gpu, plan: Plan, c: Constants) -> float:
    tiling = plan.tiling
    fullness = tiling.blocks / resident_blocks(gpu, tiling.ksr)
    waves = math.ceil(fullness / plan.blocks_per_sm)
    load = _blocks_on_an_sm(gpu, plan, fullness, c)
    latency = c.product_latency * tiling.fragments + c.load_latency / (plan.wide_stages - 1)
    loop = tiling.slice_blocks * soft_max(load * _issue(plan, c), waves * latency, sharpness=3)
    output = tiling.tile_fragments * ((tiling.ksr > 1) * c.to_cluster + c.store / tiling.ksr)
    around = waves * c.wave + load * output + tiling.blocks * c.each_block
    weight_bytes = tiling.problem.n * tiling.problem.k * CHUNK_BYTES / (STRIP_COLUMNS * BLOCK_K)
    return soft_max(loop, dram_clocks(gpu, weight_bytes), sharpness=4) + around


def _issue(plan: Plan, c: Constants) -> float:
    tiling = plan.tiling
    wide, narrow = (c.expand_b, c.expand_a) if tiling.swap_ab else (c.expand_a, c.expand_b)
    mma = c.wgmma if tiling.wgmma else c.mma_sync
    product = tiling.fragments * mma + (plan.words == 2) * c.half_steps
    consumer = wide + product + c.handshake * BLOCK_K / tiling.tile_k
    return tiling.consumers * consumer + tiling.narrow_strips * (narrow + c.stage)


def _blocks_on_an_sm(gpu: Gpu, plan: Plan, fullness: float, c: Constants) -> float:
    most = math.ceil(fullness)
    if plan.blocks_per_sm == 1:
        return most
    if most == 1:  # beside free SMs, some of the next launch's blocks end up in pairs
        return 1 + (plan.tiling.blocks < gpu.sms) * c.stray * fullness
    return most - c.part_full * (most - fullness)
