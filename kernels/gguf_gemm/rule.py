"""The plans that a cell's knobs leave open, and the dense lanes' choice among them."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Literal

from mkbench import Gpu, Unsupported

from .plan import Plan, Problem

Auto = Literal["auto"]

WGMMA_ARCH = "sm_90a"
TILE_MS, TILE_NS, KSRS = (8, 16, 32, 64, 128, 256), (64, 128, 256, 320), range(1, 9)
MOST_ROUTED_TILE_M = 128  # whose rows three warps can gather in time
MOST_FOLD_BYTES = 1 << 30

# Microseconds on an H100, for each 64 rows of weights where they depend on the tile.
STAGE_US, DEQUANTISE_US, DEQUANTISE_ROW_US, TENSOR_ROW_US = 0.13, 0.14, 0.0013, 0.00275
FOLD_US, FOLD_ROW_US = 0.6, 0.012


@dataclass(frozen=True)
class Knobs:
    tile_m: int | Auto = "auto"
    tile_n: int | Auto = "auto"
    ksr: int | Auto = "auto"
    wgmma: bool | Auto = "auto"


def plans_for(gpu: Gpu, problem: Problem, knobs: Knobs) -> list[Plan]:
    """At least one."""
    if gpu.capability < 90:
        raise Unsupported(f"bulk copies and PDL need sm_90 or later, and this is {gpu.arch}")
    if knobs.wgmma is True and gpu.arch != WGMMA_ARCH:
        raise Unsupported(f"only {WGMMA_ARCH} has wgmma, and this is {gpu.arch}")
    wgmma = gpu.arch == WGMMA_ARCH if knobs.wgmma == "auto" else knobs.wgmma
    heights = [each for each in TILE_MS if not problem.experts or each <= MOST_ROUTED_TILE_M]
    cuts = product(
        _choices("tile_m", knobs.tile_m, heights),
        _choices("tile_n", knobs.tile_n, list(TILE_NS)),
        _choices("ksr", knobs.ksr, list(KSRS)),
    )
    plans = [Plan(gpu, problem, *cut, wgmma) for cut in cuts]
    if not (plans := [plan for plan in plans if plan.ksr <= problem.stages]):
        raise Unsupported(f"a slice needs 128 of k, and k = {problem.k} has too few for this ksr")
    if not (plans := [plan for plan in plans if plan.ksr == 1 or _can_fold(plan)]):
        raise Unsupported("the slices' partial sums would take over 1 GiB")
    if not (plans := [plan for plan in plans if plan.fits]):
        raise Unsupported("the tile does not fit in an SM")
    return plans


def quickest(gpu: Gpu, problem: Problem, knobs: Knobs) -> Plan:
    """Tiles wider than 128 are taken only when asked for, since they are never much the quicker.

    Of two that take as long, the taller dequantises less. Q8_0, which has little of that and the
    most to fetch, is better off with the other.
    """
    lean = 1 if problem.format == "Q8_0" else -1

    def rank(plan: Plan) -> tuple[bool, float, int]:
        return plan.tile_n > 128, round(estimated_us(plan), 3), lean * plan.tile_m

    return min(plans_for(gpu, problem, knobs), key=rank)


def estimated_us(plan: Plan) -> float:
    """Less what all plans share. A stage takes as long as dequantising or the tensor cores do."""
    groups, rows = plan.tile_n / 64, plan.tile_m
    stage = STAGE_US + groups * max(DEQUANTISE_US + DEQUANTISE_ROW_US * rows, TENSOR_ROW_US * rows)
    fold = FOLD_US + FOLD_ROW_US * rows * groups * math.log2(plan.ksr) if plan.ksr > 1 else 0
    waves = math.ceil(plan.tiles * plan.ksr / plan.sms)
    return waves * (math.ceil(plan.problem.stages / plan.ksr) * stage + fold)


def _choices(knob: str, asked: int | Auto, supported: list[int]) -> list[int]:
    if asked != "auto" and asked not in supported:
        raise Unsupported(f"{knob} is one of {', '.join(map(str, supported))}, not {asked}")
    return supported if asked == "auto" else [asked]


def _can_fold(plan: Plan) -> bool:
    return 4 * plan.tiles * plan.ksr * plan.tile_m * plan.tile_n <= MOST_FOLD_BYTES
