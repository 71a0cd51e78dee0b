"""Picks what a cell leaves to `auto`, by an estimate of a launch's time in a chain."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

from mkbench import Gpu, Unsupported
from mkbench.formats.chunks import BLOCK_K, CHUNK_BYTES, STRIP_COLUMNS, Problem
from mkbench.spec import cost
from mkbench.spec.cost import Auto

from .plan import MOST_SLICES, NARROW_SIZES, TILE_KS, WIDE_SIZES, Plan, Tiling, fitted

KSRS = (1, 2, 3, 4, 6, 8)  # that the model chooses from
MOST_FOR_MMA_SYNC = 16  # narrow rows, beyond which wgmma is clearly the quicker


@dataclass(frozen=True)
class Constants:
    """These were fitted together, to rank plans well, so none is a measurement by itself."""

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


@dataclass(frozen=True)
class Knobs:
    swap_ab: bool | Auto = "auto"
    tile_m: int | Auto = "auto"
    tile_n: int | Auto = "auto"
    tile_k: int | Auto = "auto"
    ksr: int | Auto = "auto"
    wgmma: bool | Auto = "auto"


def published(m: int, knobs: Knobs) -> Knobs:
    """Apply the thresholds published for SM120. What they leave open stays with the model."""
    picks: dict[str, Any] = dict(swap_ab=m <= 64, tile_k=256 if m <= 32 else 128)
    if m > 64:
        picks["tile_m"] = 64 if m <= 256 else 128  # the middle tile, and the default one
    return replace(knobs, **{k: v for k, v in picks.items() if getattr(knobs, k) == "auto"})


@lru_cache(maxsize=4096)
def quickest(gpu: Gpu, problem: Problem, knobs: Knobs) -> Plan:
    """Return the plan with the least estimated time, of all that have these knobs."""
    _check_supported(gpu, knobs)
    tilings = cost.at_least_one(
        tilings_for(gpu, problem, knobs),
        f"a tile is one of {_listed(WIDE_SIZES)} by one of {_listed(NARROW_SIZES)}, which is "
        "tile_n by tile_m with swap_ab, and else tile_m by tile_n, of at least 16",
    )
    too_short = f"a slice needs a k tile, and k = {problem.k} has fewer than ksr"
    tilings = cost.at_least_one((each for each in tilings if each.ksr <= each.k_tiles), too_short)
    placed = (tiling for tiling in tilings if cost.resident_blocks(gpu, tiling.cluster))
    plans = filter(None, (fitted(gpu, tiling) for tiling in placed))
    plan = MODEL.cheapest(gpu, plans, "the tile does not fit in an SM, or its slices in a cluster")
    # With two deep stages and no other block, the producers cannot work ahead. Four shallow ones
    # take the same room.
    if knobs.tile_k == "auto" and plan.blocks_per_sm == 1 and plan.stages == 2:
        return fitted(gpu, replace(plan.tiling, tile_k=min(TILE_KS))) or plan
    return plan


def _clocks(gpu: Gpu, plan: Plan, c: Constants) -> float:
    tiling = plan.tiling
    fullness = tiling.blocks / cost.resident_blocks(gpu, tiling.cluster)
    waves = math.ceil(fullness / plan.blocks_per_sm)
    load = _blocks_on_an_sm(gpu, plan, fullness, c)
    latency = c.product_latency * tiling.fragments + c.load_latency / (plan.wide_stages - 1)
    k_block = cost.soft_max(load * _issue(plan, c), waves * latency, sharpness=3)
    loop = tiling.slice_blocks * k_block
    output = tiling.tile_fragments * ((tiling.ksr > 1) * c.to_cluster + c.store / tiling.ksr)
    around = waves * c.wave + load * output + tiling.blocks * c.each_block
    weight_bytes = tiling.problem.n * tiling.problem.k * CHUNK_BYTES / (STRIP_COLUMNS * BLOCK_K)
    return cost.soft_max(loop, cost.dram_clocks(gpu, weight_bytes), sharpness=4) + around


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


def _recorded_plan(gpu: Gpu, shape: dict[str, Any], knobs: dict[str, Any]) -> Plan:
    return quickest(gpu, Problem(shape["m"], shape["n"], shape["k"]), Knobs(**knobs))


MODEL = cost.CostModel(_clocks, Constants(), _recorded_plan)


def tilings_for(gpu: Gpu, problem: Problem, knobs: Knobs) -> Iterator[Tiling]:
    for swap_ab, wide, narrow in product((True, False), WIDE_SIZES, NARROW_SIZES):
        tile_m, tile_n = (narrow, wide) if swap_ab else (wide, narrow)
        asked = ((knobs.swap_ab, swap_ab), (knobs.tile_m, tile_m), (knobs.tile_n, tile_n))
        # B comes in strips of 16 columns.
        if tile_n < 16 or any(knob not in ("auto", value) for knob, value in asked):
            continue
        pays = gpu.arch == cost.WGMMA_ARCH and narrow > MOST_FOR_MMA_SYNC
        others = (_or(knobs.tile_k, TILE_KS), _or(knobs.ksr, KSRS), _or(knobs.wgmma, [pays]))
        for tile_k, ksr, wgmma in product(*others):
            yield Tiling(problem, swap_ab, tile_m, tile_n, tile_k, ksr, wgmma, gpu.has_clusters)


def _or(knob: int | Auto, choices: Sequence[int]) -> Sequence[Any]:
    return choices if knob == "auto" else [knob]


def _listed(sizes: Sequence[int]) -> str:
    return ", ".join(map(str, sizes))


def _check_supported(gpu: Gpu, knobs: Knobs) -> None:
    cost.require_sm80(gpu, knobs.wgmma)
    if knobs.tile_k not in ("auto", *TILE_KS):
        raise Unsupported(f"tile_k is one of {_listed(TILE_KS)}")
    if knobs.ksr != "auto" and not 1 <= knobs.ksr <= MOST_SLICES:
        raise Unsupported(f"ksr is from 1 to {MOST_SLICES}")
