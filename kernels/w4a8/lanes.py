"""The launches of the two CUDA lanes."""

from typing import Literal

import torch
from torch import Tensor

from mkbench import Gpu, Launch, Out, Scratch, Stamps, Step, once_per_input
from mkbench.formats.records import pack_records

from .plan import (
    FRAGMENT_BYTES,
    MAX_CLUSTER,
    X_BAND_BYTES,
    Plan,
    Problem,
    ceil_div,
    check_supported,
    fitted_tile,
    make_plan,
)
from .rule import wave_rule

Auto = Literal["auto"]

RULE_TILE = 128  # the columns that the wave rule counts as a tile
COUNTERS_BYTES = 256  # sizeof(Counters) in v1.cu

records = once_per_input(pack_records)


def v2(gpu: Gpu, x: Tensor, codes: Tensor, scales: Tensor, alpha: float, *,
    ksr: int | Auto = "auto",
    tile: int | Auto = "auto",
    fold: Literal["auto", "cluster", "global"] = "auto",
    pdl: bool = True,
    warps: int = 8, ws: int = 2, early: int = 1, policy: int = 0, coop: bool = False, kmost: int = 16, trigger: int = 1, pad: int = 0, unroll: int = 1, prefetch: int = 1,
) -> list[Step]:
    """Tiles x ksr independent blocks."""
    problem = Problem(len(x), len(codes), x.shape[1])
    if ksr == "auto":
        tiles = ceil_div(problem.n, RULE_TILE if tile == "auto" else max(tile, 1))
        ksr = wave_rule(tiles, gpu.sms, problem.k_blocks)
    check_supported(gpu, problem, ksr)
    if tile == "auto":
        tile = fitted_tile(gpu, problem, ksr)
    if fold == "auto":
        fold = "cluster" if ksr == 2 else "global"
    plan = make_plan(gpu, problem, ksr, tile, cluster_fold=fold == "cluster", warps=warps, warp_strips=ws, early=early, k_most=kmost)
    buffers = (x, records(codes, scales), _y(problem), *_partials(plan))
    launch = Launch(
        "v2.cu",
        "w4a8::v2",
        grid=plan.units,
        block=32 * plan.warps,
        args=(*buffers, *_numbers(problem, plan, alpha)),
        shared_bytes=max(plan.shared_bytes, pad * 1024),
        carveout=100,
        cluster=ksr if plan.cluster_fold else 1,
        pdl=pdl,
        defines=plan.defines | {"PERSISTENT": 0, "TRIGGER": trigger, "UNROLL": unroll, "PREFETCH": prefetch},
        knobs=dict(ksr=ksr, tile=tile, fold=fold, pdl=pdl, policy=policy),
        slots=gpu.sms,
    )
    return [launch]


def v1(gpu: Gpu, x: Tensor, codes: Tensor, scales: Tensor, alpha: float, *,
    ksr: int | Auto = "auto",
    tile: int | Auto = "auto",
    pdl: bool = True,
    warps: int = 8, ws: int = 2, early: int = 1, coop: bool = False, pad: int = 0,
) -> list[Step]:
    """One resident grid that takes units from a counter."""
    problem = Problem(len(x), len(codes), x.shape[1])
    if ksr == "auto":
        ksr = 1
    check_supported(gpu, problem, ksr)
    if tile == "auto":
        tile = fitted_tile(gpu, problem, ksr)
    plan = make_plan(gpu, problem, ksr, tile, cluster_fold=False, warps=warps, warp_strips=ws, early=early)
    buffers = (x, records(codes, scales), _y(problem), *_partials(plan))
    published = Scratch("published", (problem.k_blocks, plan.bands, X_BAND_BYTES), torch.uint8)
    counters = Scratch("counters", (COUNTERS_BYTES,), torch.uint8)
    launch = Launch(
        "v1.cu",
        "w4a8::v1",
        grid=min(plan.units, gpu.sms),
        block=32 * plan.warps,
        args=(*buffers, published, counters, *_numbers(problem, plan, alpha)),
        shared_bytes=max(plan.shared_bytes, pad * 1024),
        carveout=100,
        pdl=pdl,
        cooperative=coop,
        defines=plan.defines | {"PERSISTENT": 1, "UNROLL": 1, "PREFETCH": 1},
        knobs=dict(ksr=ksr, tile=tile, pdl=pdl),
        units=plan.units,
        slots=gpu.sms,
    )
    return [launch]


def _y(problem: Problem) -> Out:
    return Out("y", (problem.m, problem.n), torch.bfloat16)


def _partials(plan: Plan) -> tuple[Scratch, Scratch] | tuple[None, None]:
    if plan.ksr == 1 or plan.cluster_fold:
        return None, None
    sums = (plan.units, plan.tile_fragments, FRAGMENT_BYTES // 4)
    tickets = (plan.tiles, plan.tile_fragments)
    return Scratch("partial_sums", sums, torch.float32), Scratch("tickets", tickets, torch.int32)


def _numbers(problem: Problem, plan: Plan, alpha: float) -> tuple[object, ...]:
    stamps = Stamps(plan.units, extra=("x_staged",))
    return alpha, problem.m, problem.n, problem.k_blocks, stamps
