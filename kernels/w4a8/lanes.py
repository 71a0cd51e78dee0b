"""Builds the launches of the two CUDA lanes, and of the operator."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from mkbench import Call, Gpu, Launch, Out, Scratch, Stamps, Step, once_per_input, tuned
from mkbench.formats.chunks import FRAGMENT_BYTES, STRIP_COLUMNS, Problem, ceil_div, pack_chunks
from mkbench.peers.common import y_of
from mkbench.spec.cost import Auto, require_sm80
from mkbench.spec.templates import instance

from .plan import Plan, Tiling, pace_of
from .rule import Fold, Knobs, Trigger, persistent, quickest, wave_ksr

COUNTERS_BYTES = 256  # sizeof(Counters) in v1.cu
EXPAND_WARPS = 8
EXPANDED_TO_WEIGHT = 128.0  # kExpandedToWeight in <mkbench/nvfp4.cuh>

chunks = once_per_input(pack_chunks)


def v2(
    gpu: Gpu,
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    alpha: float,
    packed: Tensor | None = None,
    *,
    ksr: int | Auto = "auto",
    tile: int | Auto = "auto",
    fold: Fold = "auto",
    trigger: Trigger = "auto",
    rule: Literal["model", "wave"] = "model",
    pdl: bool = True,
    table: str | None = None,
) -> list[Step]:
    """Launch tiles x ksr independent blocks. An operator has the weights `packed` already."""
    problem, knobs = Problem(len(x), len(codes), x.shape[1]), Knobs(ksr, tile, fold, trigger)
    if table is not None and knobs == Knobs():  # a table's four knobs won together
        knobs = _winner(table, gpu, problem)
    if rule == "wave" and knobs.ksr == "auto":
        knobs = replace(knobs, ksr=wave_ksr(gpu, problem, knobs.tile))
    plan = quickest(gpu, problem, knobs)
    weights = chunks(codes, scales) if packed is None else packed
    return [_launch(gpu, plan, x, weights, alpha, knobs.tile, pdl)]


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


def operator(gpu: Gpu, x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> list[Step]:
    """Call the torch operator behind ops.Linear, which launches v2 for a small m."""
    from mkbench.ops.nvfp4 import w4a8_gemm

    args = (x, chunks(codes, scales), alpha, len(codes))
    return [Call(w4a8_gemm, args, returns=y_of(x, codes))]


def expanded(gpu: Gpu, x: Tensor, packed: Tensor) -> list[Step]:
    """Write both operands as bf16, for the operator to multiply at a large m."""
    require_sm80(gpu)  # as for a small m, so that no model fails after its prefill
    (m, k), (strips, k_blocks, _) = x.shape, packed.shape
    outs = Out("x", (m, k), x.dtype), Out("weights", (strips * STRIP_COLUMNS, k), x.dtype)
    blocks = ceil_div((strips + ceil_div(m, 8)) * k_blocks, EXPAND_WARPS)
    args = (x, packed, *outs, m, strips, k_blocks)
    return [Launch("expand.cu", "w4a8::expand", blocks, 32 * EXPAND_WARPS, args)]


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
    y = Out("y", (len(x), plan.tiling.problem.n), torch.bfloat16)
    return launch_of(gpu, plan, x, weights, y, alpha, tile, pdl)


def launch_of(
    gpu: Gpu,
    plan: Plan,
    x: Any,
    weights: Any,
    y: Any,
    alpha: float,
    tile: int | Auto = "auto",
    pdl: bool = True,
    scratch: str = "",
) -> Launch:
    """The operands are any buffers. The names of its Scratch end in `scratch`."""
    tiling, problem = plan.tiling, plan.tiling.problem
    columns = tiling.tile_strips * STRIP_COLUMNS if tile == "auto" else tile
    knobs: dict[str, Any] = dict(ksr=tiling.ksr, tile=columns, pdl=pdl)
    args: list[object] = [x, weights, y, *_partials(tiling, scratch)]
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
        pdl=pdl and gpu.has_pdl,
        knobs=knobs,
        units=tiling.units,
        slots=tiling.slots(gpu),
    )


def _partials(tiling: Tiling, suffix: str) -> tuple[Scratch, Scratch] | tuple[None, None]:
    """Return the scratch of GlobalSplitK in <mkbench/split_k.cuh>, where the launch uses it."""
    if tiling.ksr == 1 or tiling.cluster_reduction:
        return None, None
    fragments = (tiling.tiles, tiling.tile_fragments)
    sums = Scratch(f"partial_sums{suffix}", (*fragments, tiling.ksr, FRAGMENT_BYTES), torch.uint8)
    return sums, Scratch(f"tickets{suffix}", fragments, torch.int32)
