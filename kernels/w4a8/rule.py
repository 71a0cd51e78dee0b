"""Picks what a cell leaves to `auto`: ksr, the tile, the reduction (`fold`) and the trigger."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any, Literal

from mkbench import Gpu, Unsupported
from mkbench.formats.chunks import STRIP_COLUMNS, Problem, ceil_div
from mkbench.spec.cost import Auto, CostModel, require_sm80, require_sm90

from .cost import Constants, clocks
from .fit import plans_for
from .plan import NO_SPARE, Plan, Spare, Tiling

Fold = Literal["auto", "cluster", "global"]
Trigger = Literal["auto", "early", "late"]

MAX_M = 32
MAX_KSR = 128  # which keeps ksr x k-blocks within an int
MAX_STRIPS = 16  # in a tile
MAX_CLUSTER = 8  # the portable limit
KSRS = (1, 2, 3, 4, 6, 8)  # that the model chooses from
NARROW_STRIPS, NARROW_MAX_KSR = (4, 8), 2
NARROW_FILL = 0.8  # of their waves
WAVE_MAX_KSR = 8
WAVE_SLICE_BLOCKS = 4  # a shorter slice spends more on its reduction than it saves
WIDE_TILE, NARROW_TILE = 128, 64  # the columns that the wave rule counts as a tile


@dataclass(frozen=True)
class Knobs:
    ksr: int | Auto = "auto"
    tile: int | Auto = "auto"
    fold: Fold = "auto"
    trigger: Trigger = "auto"


@lru_cache(maxsize=4096)
def quickest(gpu: Gpu, problem: Problem, knobs: Knobs, spare: Spare = NO_SPARE) -> Plan:
    """Return the plan with the least estimated time, of all that have these knobs."""
    _check_supported(gpu, problem, knobs)
    tilings = (replace(each, spare=spare) for each in tilings_for(gpu, problem, knobs))
    plans = (plan for tiling in tilings for plan in plans_for(gpu, tiling))

    def rank(plan: Plan, cost: float) -> tuple[bool, float]:
        """An early trigger is for exactly one wave. Any other grid has it as a last resort."""
        return plan.tiling.early_trigger and plan.tiling.units != plan.tiling.slots(gpu), cost

    refusal = f"the tile does not fit in {gpu.shared_per_block} shared bytes"
    return MODEL.cheapest(gpu, plans, refusal, rank)


def _recorded_plan(gpu: Gpu, shape: dict[str, Any], knobs: dict[str, Any]) -> Plan:
    if not knobs["pdl"]:
        raise Unsupported("the cost model is of launches with PDL")
    chosen = Knobs(knobs["ksr"], knobs["tile"], knobs["fold"], knobs["trigger"])
    return quickest(gpu, Problem(shape["m"], shape["n"], shape["k"]), chosen)


MODEL = CostModel(clocks, Constants(), _recorded_plan)


def persistent(gpu: Gpu, problem: Problem, ksr: int, tile: int | Auto) -> Plan:
    """Plan v1. Its warps along k and its product are v2's, since they set the order of the sums."""
    like = quickest(gpu, problem, Knobs(ksr, tile, "global"))
    tiles = ceil_div(problem.strips, like.tiling.tile_strips)
    tiling = Tiling(problem, ksr, tiles, persistent=True, several_units=tiles * ksr > gpu.sms)
    order = (like.warps_k, like.one_row)
    plans = (plan for plan in plans_for(gpu, tiling) if (plan.warps_k, plan.one_row) == order)
    return MODEL.cheapest(gpu, plans)


def wave_ksr(gpu: Gpu, problem: Problem, tile: int | Auto) -> int:
    """Apply the wave rule with one slot for each SM: the next launch has the second one."""
    _check_supported(gpu, problem, Knobs(tile=tile))
    if tile == "auto":  # every tile quantises x again, so only one band can afford narrow ones
        fit_twice = 2 * ceil_div(problem.n, NARROW_TILE) <= gpu.sms
        tile = NARROW_TILE if problem.bands == 1 and fit_twice else WIDE_TILE
    return wave_rule(ceil_div(problem.n, tile), gpu.sms, problem.k_blocks)


def wave_rule(tiles: int, slots: int, k_blocks: int) -> int:
    most = max(1, k_blocks // WAVE_SLICE_BLOCKS)
    if slots % tiles == 0 and slots // tiles <= most:
        ksr = slots // tiles  # exactly one wave
    elif tiles > slots // 2:
        ksr = most  # a short second wave is the worst case, so make the waves many and short
    else:
        ksr = min(slots // tiles, most)
    return min(ksr, WAVE_MAX_KSR)


def tilings_for(gpu: Gpu, problem: Problem, knobs: Knobs) -> Iterator[Tiling]:
    ksrs = [k for k in KSRS if k <= problem.k_blocks] if knobs.ksr == "auto" else [knobs.ksr]
    in_clusters = (False, True) if knobs.fold == "auto" else (knobs.fold == "cluster",)
    for ksr, cluster_reduction in product(ksrs, in_clusters):
        if cluster_reduction and not (2 <= ksr <= MAX_CLUSTER and gpu.has_clusters):
            continue
        outline = Tiling(problem, ksr, 1, cluster_reduction)
        at_once = max(1, outline.slots(gpu) // ksr)
        for tiles in _tile_counts(problem, ksr, at_once, knobs.tile):
            late = replace(outline, tiles=tiles)
            spread = replace(late, tiles=at_once, early_trigger=True)
            one_wave = spread.units == late.slots(gpu) and spread.tile_strips == late.tile_strips
            if knobs.trigger != "early":
                yield late
            if one_wave and tiles <= at_once and knobs.trigger != "late" and gpu.has_pdl:
                yield spread
            elif knobs.trigger == "early":
                yield replace(late, early_trigger=True)


def _tile_counts(problem: Problem, ksr: int, at_once: int, tile: int | Auto) -> set[int]:
    """With no tile given, pick the narrowest that needs no more waves than the widest does.

    At a low ksr tiles may be narrower still. More warp groups then fit, with longer copies.
    """
    if tile != "auto":
        return {ceil_div(problem.strips, tile // STRIP_COLUMNS)}
    waves = ceil_div(ceil_div(problem.strips, MAX_STRIPS), at_once)
    strips = ceil_div(problem.strips, waves * at_once)
    counts = {ceil_div(problem.strips, strips)}
    for narrow in NARROW_STRIPS if ksr <= NARROW_MAX_KSR else ():
        tiles = ceil_div(problem.strips, narrow)
        if narrow < strips and tiles >= NARROW_FILL * ceil_div(tiles, at_once) * at_once:
            counts.add(tiles)
    return counts


def _check_supported(gpu: Gpu, problem: Problem, knobs: Knobs) -> None:
    ksr, tile, widest = knobs.ksr, knobs.tile, MAX_STRIPS * STRIP_COLUMNS
    require_sm80(gpu)
    if knobs.fold == "cluster" or knobs.trigger == "early":
        require_sm90(gpu, "clusters")
    if problem.m > MAX_M:
        raise Unsupported(f"m is at most {MAX_M}")
    if tile != "auto" and (tile % STRIP_COLUMNS or not 0 < tile <= widest):
        raise Unsupported(f"tile is a multiple of {STRIP_COLUMNS}, up to {widest}")
    least = (2 if knobs.fold == "cluster" else 1) if ksr == "auto" else ksr
    if not 1 <= least <= MAX_KSR:
        raise Unsupported(f"ksr is from 1 to {MAX_KSR}")
    if least > problem.k_blocks:
        raise Unsupported(f"a slice needs a k-block, and k = {problem.k} has {problem.k_blocks}")
    if knobs.fold == "cluster" and not 2 <= least <= MAX_CLUSTER:
        raise Unsupported(f"fold=cluster needs ksr from 2 to {MAX_CLUSTER}")
