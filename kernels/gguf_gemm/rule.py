"""The plans that a cell's knobs leave open, and the dense lanes' choice among them."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from mkbench import Gpu, Unsupported
from mkbench.spec.cost import WGMMA_ARCH, Auto, CostModel, at_least_one, require_sm80

from .plan import Plan, Problem

TILE_MS, TILE_NS, KSRS = (8, 16, 32, 64, 128, 256), (64, 128, 256, 320), range(1, 9)
MOST_ROUTED_TILE_M = 128  # whose rows three warps can gather in time
MOST_PARTIAL_BYTES = 1 << 30


@dataclass(frozen=True)
class Constants:
    """The cost model's constants are microseconds, for 64 rows of weights where they scale."""

    overhead: float = 0  # such as staging x; all plans share it, so it changes no choice
    k_tile: float = 0.13
    dequantise: float = 0.14
    dequantise_row: float = 0.0013  # for each row of x, like the other two rows
    tensor_row: float = 0.00275
    reduction: float = 0.6
    reduction_row: float = 0.012


@dataclass(frozen=True)
class Knobs:
    tile_m: int | Auto = "auto"
    tile_n: int | Auto = "auto"
    ksr: int | Auto = "auto"
    wgmma: bool | Auto = "auto"


def plans_for(gpu: Gpu, problem: Problem, knobs: Knobs) -> list[Plan]:
    """List the plans that have these knobs and fit, or refuse the cell."""
    require_sm80(gpu, knobs.wgmma)
    wgmma = gpu.arch == WGMMA_ARCH if knobs.wgmma == "auto" else knobs.wgmma
    heights = [each for each in TILE_MS if not problem.experts or each <= MOST_ROUTED_TILE_M]
    cuts = product(
        _choices("tile_m", knobs.tile_m, heights),
        _choices("tile_n", knobs.tile_n, list(TILE_NS)),
        _choices("ksr", knobs.ksr, list(KSRS)),
    )
    plans = [Plan(gpu, problem, *cut, wgmma) for cut in cuts]
    too_short = f"a slice needs 128 of k, and k = {problem.k} has too few for this ksr"
    plans = at_least_one((plan for plan in plans if plan.ksr <= problem.k_tiles), too_short)
    plans = at_least_one(filter(_can_reduce, plans), "the partial sums would take over 1 GiB")
    return at_least_one((plan for plan in plans if plan.fits), "the tile does not fit in an SM")


def quickest(gpu: Gpu, problem: Problem, knobs: Knobs) -> Plan:
    """Tiles wider than 128 are taken only when asked for, since they are never much the quicker.

    Of two that take as long, the taller dequantises less. Q8_0, which has little of that and the
    most to fetch, is better off with the other.
    """
    lean = 1 if problem.format == "Q8_0" else -1

    def rank(plan: Plan, cost: float) -> tuple[bool, float, int]:
        return plan.tile_n > 128, round(cost, 3), lean * plan.tile_m

    return MODEL.cheapest(gpu, plans_for(gpu, problem, knobs), rank=rank)


def _microseconds(gpu: Gpu, plan: Plan, c: Constants) -> float:
    """A k tile takes as long as dequantising or the tensor cores do, whichever is the slower."""
    groups, rows = plan.tile_n / 64, plan.tile_m
    k_tile = c.k_tile + groups * max(c.dequantise + c.dequantise_row * rows, c.tensor_row * rows)
    loop = math.ceil(plan.problem.k_tiles / plan.ksr) * k_tile
    reduction = c.reduction + c.reduction_row * rows * groups * math.log2(plan.ksr)
    waves = math.ceil(plan.tiles * plan.ksr / plan.sms)
    return c.overhead + waves * (loop + (plan.ksr > 1) * reduction)


def _recorded_plan(gpu: Gpu, shape: dict[str, Any], knobs: dict[str, Any]) -> Plan:
    weight_rows = shape["n"] * (2 if shape["epilogue"] == "swiglu" else 1)
    problem = Problem(shape["format"], weight_rows, shape["k"], shape["m"])
    return quickest(gpu, problem, Knobs(**knobs))


MODEL = CostModel(_microseconds, Constants(), _recorded_plan, in_clocks=False)


def _choices(knob: str, asked: int | Auto, supported: list[int]) -> list[int]:
    if asked != "auto" and asked not in supported:
        raise Unsupported(f"{knob} is one of {', '.join(map(str, supported))}, not {asked}")
    return supported if asked == "auto" else [asked]


def _can_reduce(plan: Plan) -> bool:
    partial_bytes = 4 * plan.tiles * plan.ksr * plan.tile_m * plan.tile_n
    return plan.ksr == 1 or partial_bytes <= MOST_PARTIAL_BYTES
