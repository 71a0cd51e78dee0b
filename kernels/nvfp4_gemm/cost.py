"""Estimates a launch's time in a chain, in clocks of an SM, so that a rule can choose among plans.

Sizes, clocks and bandwidth come from the GPU. The constants were fitted together, to rank plans
well, so none is a measurement by itself. docs/nvfp4.md has the method.
"""

import math

from mkbench import Gpu
from mkbench.formats.records import BLOCK_K, RECORD_BYTES, STRIP_COLUMNS

from .plan import Cut, Plan

# Clocks of an SM, for one strip in one k-block.
EXPAND_A, EXPAND_B, STAGE = 62, 48, 33
WGMMA, MMA_SYNC = 4.6, 10  # for each fragment
HANDSHAKE, HALF_STEPS = 10, 8  # for each stage; where a k-block takes two products

# Clocks in which a multiplier waits in each k-block, and another block could run.
PRODUCT_LATENCY, LOAD_LATENCY = 28, 800  # for each fragment; shared among the ring's slots

# Clocks outside the loop.
WAVE, EACH_BLOCK = 1110, 7.4
SENT, STORED = 49, 36  # for each quad

# Where an SM has room for two blocks, they are not dealt evenly.
STRAY, PART_FULL = 0.15, 0.28


def clocks(gpu: Gpu, plan: Plan) -> float:
    cut = plan.cut
    fullness = cut.tiles / (gpu.sms if cut.ksr == 1 else gpu.clusters_at_once(cut.ksr))
    waves = math.ceil(fullness / plan.blocks_per_sm)
    load = _blocks_on_an_sm(gpu, plan, fullness)
    latency = PRODUCT_LATENCY * cut.fragments + LOAD_LATENCY / (plan.wide_ring - 1)
    loop = cut.slice_blocks * _limit(load * _issue(plan), waves * latency, sharpness=3)
    output = cut.quads * ((cut.ksr > 1) * SENT + STORED / cut.ksr)
    around = waves * WAVE + load * output + cut.blocks * EACH_BLOCK
    return _limit(loop, _stream(gpu, cut), sharpness=4) + around


def _issue(plan: Plan) -> float:
    cut = plan.cut
    wide, narrow = (EXPAND_B, EXPAND_A) if cut.swap_ab else (EXPAND_A, EXPAND_B)
    product = cut.fragments * (WGMMA if cut.wgmma else MMA_SYNC) + (plan.words == 2) * HALF_STEPS
    multiplier = wide + product + HANDSHAKE * BLOCK_K / cut.tile_k
    return cut.multipliers * multiplier + cut.narrow_strips * (narrow + STAGE)


def _blocks_on_an_sm(gpu: Gpu, plan: Plan, fullness: float) -> float:
    most = math.ceil(fullness)
    if plan.blocks_per_sm == 1:
        return most
    if most == 1:  # beside free SMs, some of the next launch's blocks end up in pairs
        return 1 + (plan.cut.blocks < gpu.sms) * STRAY * fullness
    return most - PART_FULL * (most - fullness)


def _stream(gpu: Gpu, cut: Cut) -> float:
    weight_bytes = cut.problem.n * cut.problem.k * RECORD_BYTES / (STRIP_COLUMNS * BLOCK_K)
    return weight_bytes / gpu.dram_gb_per_s * gpu.sm_mhz / 1000


def _limit(first: float, second: float, sharpness: int) -> float:
    """Limits that are near each other add up to more than the larger."""
    return float((first**sharpness + second**sharpness) ** (1 / sharpness))
