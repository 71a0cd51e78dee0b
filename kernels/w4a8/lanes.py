"""The launches of the two CUDA lanes."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from mkbench import Gpu, Launch, Out, Scratch, Stamps, Step, once_per_input, tuned
from mkbench.formats.records import STRIP_COLUMNS, pack_records
from mkbench.spec.cost import Auto

from .pace import pace_of
from .plan import FRAGMENT_BYTES, Cut, Plan, Problem
from .rule import Fold, Knobs, Trigger, persistent, quickest, wave_ksr

COUNTERS_BYTES = 256  # sizeof(Counters) in v1.cu

records = once_per_input(pack_records)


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
    """Tiles x ksr independent blocks."""
    problem, knobs = Problem(len(x), len(codes), x.shape[1]), Knobs(ksr, tile, fold, trigger)
    if table is not None and knobs == Knobs():  # its four won together
        knobs = _winner(table, gpu, problem)
    if rule == "wave" and knobs.ksr == "auto":
        knobs = replace(knobs, ksr=wave_ksr(gpu, problem, knobs.tile))
    plan = quickest(gpu, problem, knobs)
    cut = plan.cut
    launch = _launch("v2", gpu, plan, (x, records(codes, scales)), (), alpha, knobs.tile, pdl)
    picked = dict(
        fold="cluster" if cut.cluster_fold else "global",
        trigger="early" if cut.early_trigger else "late",
    )
    return [replace(launch, cluster=cut.cluster, knobs={**launch.knobs, **picked})]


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
    """One resident grid that takes units from a counter."""
    problem = Problem(len(x), len(codes), x.shape[1])
    plan = persistent(gpu, problem, wave_ksr(gpu, problem, tile) if ksr == "auto" else ksr, tile)
    own = (
        Scratch("published", tuple(x.shape), torch.bfloat16),
        Scratch("counters", (COUNTERS_BYTES,), torch.uint8),
        plan.cut.units,
    )
    launch = _launch("v1", gpu, plan, (x, records(codes, scales)), own, alpha, tile, pdl)
    # Cooperative, because the grid barrier needs every block to be resident.
    return [replace(launch, grid=min(plan.cut.units, gpu.sms), cooperative=True)]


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
    cut, problem = plan.cut, plan.cut.problem
    y = Out("y", (problem.m, problem.n), torch.bfloat16)
    sizes = (problem.m, problem.n, problem.k_blocks, *divmod(problem.strips, cut.tiles))
    numbers = (alpha, *sizes, *pace_of(gpu, plan))
    stamps = Stamps(cut.units, extra=("x_staged",))
    columns = cut.tile_strips * STRIP_COLUMNS if tile == "auto" else tile
    return Launch(
        f"{name}.cu",
        f"w4a8::{name}",
        grid=cut.units,
        block=32 * plan.warps,
        args=(*operands, y, *_partials(cut), *own_args, *numbers, stamps),
        shared_bytes=plan.shared_bytes,
        carveout=100,
        pdl=pdl,
        defines=plan.defines(gpu),
        knobs=dict(ksr=cut.ksr, tile=columns, pdl=pdl),
        units=cut.units,
        slots=cut.slots(gpu),
    )


def _partials(cut: Cut) -> tuple[Scratch, Scratch] | tuple[None, None]:
    """See Partials in fold.cuh."""
    if cut.ksr == 1 or cut.cluster_fold:
        return None, None
    fragments = (cut.tiles, cut.tile_fragments)
    sums = Scratch("partial_sums", (*fragments, cut.ksr, FRAGMENT_BYTES), torch.uint8)
    return sums, Scratch("tickets", fragments, torch.int32)
