"""Picks what a cell leaves to `auto`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any, TypeVar

from mkbench import Gpu, Unsupported
from mkbench.formats.chunks import Problem
from mkbench.spec.cost import WGMMA_ARCH, Auto, CostModel, at_least_one, require_sm90

from .cost import Constants, clocks
from .plan import MOST_SLICES, NARROW_SIZES, TILE_KS, WIDE_SIZES, Plan, Tiling, fitted

T = TypeVar("T")

KSRS = (1, 2, 3, 4, 6, 8)  # that the model chooses from
MOST_FOR_MMA_SYNC = 16  # narrow rows, beyond which wgmma is clearly the quicker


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
    tilings = at_least_one(
        tilings_for(gpu, problem, knobs),
        f"a tile is one of {_listed(WIDE_SIZES)} by one of {_listed(NARROW_SIZES)}, which is "
        "tile_n by tile_m with swap_ab, and else tile_m by tile_n, of at least 16",
    )
    too_short = f"a slice needs a k tile, and k = {problem.k} has fewer than ksr"
    tilings = at_least_one((each for each in tilings if each.ksr <= each.k_tiles), too_short)
    placed = (tiling for tiling in tilings if tiling.ksr == 1 or gpu.clusters_at_once(tiling.ksr))
    plans = filter(None, (fitted(gpu, tiling) for tiling in placed))
    return MODEL.cheapest(gpu, plans, "the tile does not fit in an SM, or its slices in a cluster")


def _recorded_plan(gpu: Gpu, shape: dict[str, Any], knobs: dict[str, Any]) -> Plan:
    return quickest(gpu, Problem(shape["m"], shape["n"], shape["k"]), Knobs(**knobs))


MODEL = CostModel(clocks, Constants(), _recorded_plan)


def tilings_for(gpu: Gpu, problem: Problem, knobs: Knobs) -> Iterator[Tiling]:
    for swap_ab, wide, narrow in product((True, False), WIDE_SIZES, NARROW_SIZES):
        tile_m, tile_n = (narrow, wide) if swap_ab else (wide, narrow)
        asked = ((knobs.swap_ab, swap_ab), (knobs.tile_m, tile_m), (knobs.tile_n, tile_n))
        # B comes in strips of 16 columns.
        if tile_n < 16 or any(knob not in ("auto", value) for knob, value in asked):
            continue
        pays = gpu.arch == WGMMA_ARCH and narrow > MOST_FOR_MMA_SYNC
        others = (_or(knobs.tile_k, TILE_KS), _or(knobs.ksr, KSRS), _or(knobs.wgmma, [pays]))
        for tile_k, ksr, wgmma in product(*others):
            yield Tiling(problem, swap_ab, tile_m, tile_n, tile_k, ksr, wgmma)


def _or(knob: T | Auto, choices: Sequence[T]) -> Sequence[Any]:
    return choices if knob == "auto" else [knob]


def _listed(sizes: Sequence[int]) -> str:
    return ", ".join(map(str, sizes))


def _check_supported(gpu: Gpu, knobs: Knobs) -> None:
    require_sm90(gpu, "clusters", knobs.wgmma)
    if knobs.tile_k not in ("auto", *TILE_KS):
        raise Unsupported(f"tile_k is one of {_listed(TILE_KS)}")
    if knobs.ksr != "auto" and not 1 <= knobs.ksr <= MOST_SLICES:
        raise Unsupported(f"ksr is from 1 to {MOST_SLICES}")
