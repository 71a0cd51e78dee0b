"""The launches of the two CUDA lanes."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from mkbench import Gpu, Launch, Out, Scratch, Stamps, Step, once_per_input, tuned
from mkbench.formats.records import STRIP_COLUMNS, pack_records

from .plan import (
    FRAGMENT_BYTES,
    MAX_CLUSTER,
    X_BAND_BYTES,
    Plan,
    Problem,
    ceil_div,
    check_tile,
    make_plan,
)
from .rule import wave_rule

Auto = Literal["auto"]
Fold = Literal["auto", "cluster", "global"]

WIDE_TILE, NARROW_TILE = 128, 64  # the columns that the wave rule counts as a tile
FEW_WEIGHTS_PER_SM = 32768  # with no more, a fold's latency outweighs an idle SM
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
    pdl: bool = True,
    table: str | None = None,
) -> list[Step]:
    """Tiles x ksr independent blocks."""
    problem = Problem(len(x), len(codes), x.shape[1])
    if table is not None and ksr == tile == fold == "auto":  # its three won together
        won = _winner(table, gpu, problem)
        ksr, tile, fold = (won.get(knob, "auto") for knob in ("ksr", "tile", "fold"))
    ksr, columns = _resolve(gpu, problem, ksr, tile)
    if fold == "auto":
        fold = "cluster" if _cluster_pays(gpu, problem, ksr) else "global"
    plan = make_plan(gpu, problem, ksr, columns, persistent=False, cluster_fold=fold == "cluster")
    launch = _launch("v2", gpu, problem, plan, (x, records(codes, scales)), (), alpha, pdl)
    cluster = ksr if plan.cluster_fold else 1
    return [replace(launch, cluster=cluster, knobs={**launch.knobs, "fold": fold})]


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
    ksr, columns = _resolve(gpu, problem, ksr, tile)
    plan = make_plan(gpu, problem, ksr, columns, persistent=True, cluster_fold=False)
    scratch = (
        Scratch("published", (problem.k_blocks, plan.bands, X_BAND_BYTES), torch.uint8),
        Scratch("counters", (COUNTERS_BYTES,), torch.uint8),
    )
    launch = _launch("v1", gpu, problem, plan, (x, records(codes, scales)), scratch, alpha, pdl)
    # Cooperative, because the grid barrier needs every block to be resident.
    return [replace(launch, grid=min(plan.units, gpu.sms), cooperative=True)]


def _winner(table: str, gpu: Gpu, problem: Problem) -> dict[str, Any]:
    if not Path(table).is_file():
        raise ValueError(f"there is no table {table}; `mkbench tune --table` writes one")
    won = tuned(table, gpu, m=problem.m, n=problem.n, k=problem.k)
    if won.get("fold", "auto") not in get_args(Fold):
        raise ValueError(f"{table} has the unknown fold {won['fold']!r}")
    return won


def _resolve(
    gpu: Gpu, problem: Problem, ksr: int | Auto, tile: int | Auto
) -> tuple[int, int | None]:
    columns = None if tile == "auto" else tile
    if columns is not None:
        check_tile(columns)
    if ksr == "auto":
        tiles = ceil_div(problem.n, columns or _rule_tile(gpu, problem))
        ksr = wave_rule(tiles, _slots(gpu), problem.k_blocks)
    return ksr, columns


def _rule_tile(gpu: Gpu, problem: Problem) -> int:
    """Every tile quantises x again, so only one band of x can afford narrow ones."""
    fit_twice = 2 * ceil_div(problem.n, NARROW_TILE) <= _slots(gpu)
    return NARROW_TILE if problem.bands == 1 and fit_twice else WIDE_TILE


def _cluster_pays(gpu: Gpu, problem: Problem, ksr: int) -> bool:
    """Clusters of more than two are placed two blocks to an SM, while other SMs stand idle."""
    small = problem.bands == 1 and problem.n * problem.k <= FEW_WEIGHTS_PER_SM * gpu.sms
    return 2 <= ksr <= (MAX_CLUSTER if small else 2)


def _slots(gpu: Gpu) -> int:
    """One block an SM: the room for a second belongs to the next launch."""
    return gpu.sms


def _launch(
    name: str,
    gpu: Gpu,
    problem: Problem,
    plan: Plan,
    operands: tuple[Tensor, Tensor],
    scratch: tuple[Scratch, ...],
    alpha: float,
    pdl: bool,
) -> Launch:
    y = Out("y", (problem.m, problem.n), torch.bfloat16)
    numbers = (alpha, problem.m, problem.n, problem.k_blocks)
    stamps = Stamps(plan.units, extra=("x_staged",))
    return Launch(
        f"{name}.cu",
        f"w4a8::{name}",
        grid=plan.units,
        block=plan.threads,
        args=(*operands, y, *_partials(plan), *scratch, *numbers, stamps),
        shared_bytes=plan.shared_bytes,
        carveout=100,
        pdl=pdl,
        defines=plan.defines,
        knobs=dict(ksr=plan.ksr, tile=plan.tile_strips * STRIP_COLUMNS, pdl=pdl),
        units=plan.units,
        slots=_slots(gpu),
    )


def _partials(plan: Plan) -> tuple[Scratch, Scratch] | tuple[None, None]:
    """See Partials in fold.cuh."""
    if plan.ksr == 1 or plan.cluster_fold:
        return None, None
    fragments = (plan.tiles, plan.tile_fragments)
    sums = Scratch("partial_sums", (*fragments, plan.ksr, FRAGMENT_BYTES), torch.uint8)
    return sums, Scratch("tickets", fragments, torch.int32)
