"""Builds the launches of the two CUDA lanes."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from mkbench import Gpu, Launch, Out, Scratch, Stamps, Step, once_per_input, tuned
from mkbench.formats.chunks import FRAGMENT_BYTES, STRIP_COLUMNS, Problem, pack_chunks
from mkbench.spec.cost import Auto
from mkbench.spec.templates import instance

from .plan import Plan, Tiling, pace_of
from .rule import Fold, Knobs, Trigger, persistent, quickest, wave_ksr

COUNTERS_BYTES = 256  # sizeof(Counters) in v1.cu

chunks = once_per_input(pack_chunks)


def v2(
    gpu: Gpu,
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    alpha: float,
    *,
    ksr: int | Auto = "auto",
    tile: int | Auto = "auto",
    fold: Fold = "auto",
    trigger: Trigger = "auto",
    rule: Literal["model", "wave"] = "model",
    pdl: bool = True,
    table: str | None = None,
) -> list[Step]:
    """Launch tiles x ksr independent blocks."""
    problem, knobs = Problem(len(x), len(codes), x.shape[1]), Knobs(ksr, tile, fold, trigger)
    if table is not None and knobs == Knobs():  # a table's four knobs won together
        knobs = _winner(table, gpu, problem)
    if rule == "wave" and knobs.ksr == "auto":
        knobs = replace(knobs, ksr=wave_ksr(gpu, problem, knobs.tile))
    plan = quickest(gpu, problem, knobs)
    tiling = plan.tiling
    launch = _launch("v2", gpu, plan, (x, chunks(codes, scales)), (), alpha, knobs.tile, pdl)
    picked = dict(
        fold="cluster" if tiling.cluster_reduction else "global",
        trigger="early" if tiling.early_trigger else "late",
    )
    return [replace(launch, cluster=tiling.cluster, knobs={**launch.knobs, **picked})]


def v1(
    gpu: Gpu,
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    alpha: float,
    *,
    ksr: int | Auto = "auto",
    tile: int | Auto = "auto",
    pdl: bool = True,
) -> list[Step]:
    """Launch one persistent grid that takes units from a counter."""
    problem = Problem(len(x), len(codes), x.shape[1])
    plan = persistent(gpu, problem, wave_ksr(gpu, problem, tile) if ksr == "auto" else ksr, tile)
    own = (
        Scratch("published", tuple(x.shape), torch.bfloat16),
        Scratch("counters", (COUNTERS_BYTES,), torch.uint8),
        plan.tiling.units,
    )
    launch = _launch("v1", gpu, plan, (x, chunks(codes, scales)), own, alpha, tile, pdl)
    # Cooperative, because the grid barrier needs every block to be resident.
    return [replace(launch, grid=min(plan.tiling.units, gpu.sms), cooperative=True)]


def _winner(table: str, gpu: Gpu, problem: Problem) -> Knobs:
    if not Path(table).is_file():
        raise ValueError(f"there is no table {table}; `mkbench tune --table` writes one")
    won = tuned(table, gpu, m=problem.m, n=problem.n, k=problem.k)
    knobs: dict[str, Any] = {name: won.get(name, "auto") for name in asdict(Knobs())}
    words = dict(fold=get_args(Fold), trigger=get_args(Trigger))
    for name, value in knobs.items():
        if not (value in words[name] if name in words else value == "auto" or type(value) is int):
            raise ValueError(f"{table} has the unknown {name} {value!r}")
    return Knobs(**knobs)


def _launch(
    name: str,
    gpu: Gpu,
    plan: Plan,
    operands: tuple[Tensor, Tensor],
    own_args: tuple[object, ...],
    alpha: float,
    tile: int | Auto,
    pdl: bool,
) -> Launch:
    tiling, problem = plan.tiling, plan.tiling.problem
    y = Out("y", (problem.m, problem.n), torch.bfloat16)
    sizes = (problem.m, problem.n, problem.k_blocks, *divmod(problem.strips, tiling.tiles))
    numbers = (alpha, *sizes, *pace_of(gpu, plan))
    stamps = Stamps(tiling.units, extra=("x_staged",))
    columns = tiling.tile_strips * STRIP_COLUMNS if tile == "auto" else tile
    return Launch(
        f"{name}.cu",
        instance(f"w4a8::{name}", plan.config(gpu)),
        grid=tiling.units,
        block=32 * plan.warps,
        args=(*operands, y, *_partials(tiling), *own_args, *numbers, stamps),
        shared_bytes=plan.shared_bytes,
        carveout=100,
        pdl=pdl,
        knobs=dict(ksr=tiling.ksr, tile=columns, pdl=pdl),
        units=tiling.units,
        slots=tiling.slots(gpu),
    )


def _partials(tiling: Tiling) -> tuple[Scratch, Scratch] | tuple[None, None]:
    """Return the scratch of GlobalSplitK in <mkbench/split_k.cuh>, where the launch uses it."""
    if tiling.ksr == 1 or tiling.cluster_reduction:
        return None, None
    fragments = (tiling.tiles, tiling.tile_fragments)
    sums = Scratch("partial_sums", (*fragments, tiling.ksr, FRAGMENT_BYTES), torch.uint8)
    return sums, Scratch("tickets", fragments, torch.int32)
