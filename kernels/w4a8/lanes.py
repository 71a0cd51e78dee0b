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
    return [_launch(gpu, plan, x, chunks(codes, scales), alpha, knobs.tile, pdl)]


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
    return [_launch(gpu, plan, x, chunks(codes, scales), alpha, tile, pdl)]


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
    gpu: Gpu, plan: Plan, x: Tensor, weights: Tensor, alpha: float, tile: int | Auto, pdl: bool
) -> Launch:
    tiling, problem = plan.tiling, plan.tiling.problem
    columns = tiling.tile_strips * STRIP_COLUMNS if tile == "auto" else tile
    knobs: dict[str, Any] = dict(ksr=tiling.ksr, tile=columns, pdl=pdl)
    y = Out("y", (problem.m, problem.n), torch.bfloat16)
    args: list[object] = [x, weights, y, *_partials(tiling)]
    if tiling.persistent:
        name, grid = "v1", min(tiling.units, gpu.sms)
        published = Scratch("published", tuple(x.shape), torch.bfloat16)
        args += published, Scratch("counters", (COUNTERS_BYTES,), torch.uint8), tiling.units
    else:
        name, grid = "v2", tiling.units
        knobs["fold"] = "cluster" if tiling.cluster_reduction else "global"
        knobs["trigger"] = "early" if tiling.early_trigger else "late"
    sizes = (problem.m, problem.n, problem.k_blocks, *divmod(problem.strips, tiling.tiles))
    return Launch(
        f"{name}.cu",
        instance(f"w4a8::{name}", plan.config(gpu)),
        grid=grid,
        block=32 * plan.warps,
        args=(*args, alpha, *sizes, *pace_of(gpu, plan), Stamps(tiling.units, extra=("x_staged",))),
        shared_bytes=plan.shared_bytes,
        carveout=100,
        cluster=tiling.cluster,
        cooperative=tiling.persistent,  # its grid barrier needs every block to be resident
        pdl=pdl,
        knobs=knobs,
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
