"""Builds the launch of the CUDA lane."""

from typing import Literal

from torch import Tensor

from mkbench import Gpu, Launch, Stamps, Step
from mkbench.formats.chunks import Problem
from mkbench.spec.cost import Auto
from mkbench.spec.templates import instance

from .reference import y_of
from .rule import Knobs, published, quickest
from .weights import chunks


def dispatch(
    gpu: Gpu,
    a: Tensor,
    a_scales: Tensor,
    b: Tensor,
    b_scales: Tensor,
    alpha: float,
    dtype: str,
    *,
    swap_ab: bool | Auto = "auto",
    tile_m: int | Auto = "auto",
    tile_n: int | Auto = "auto",
    tile_k: int | Auto = "auto",
    ksr: int | Auto = "auto",
    wgmma: bool | Auto = "auto",
    rule: Literal["model", "published"] = "model",
) -> list[Step]:
    """Launch a block for each tile and slice of k, which expands both operands to bf16."""
    problem = Problem(len(a), len(b), 2 * a.shape[1])
    knobs = Knobs(swap_ab, tile_m, tile_n, tile_k, ksr, wgmma)
    plan = quickest(gpu, problem, published(problem.m, knobs) if rule == "published" else knobs)
    tiling = plan.tiling
    operands = (a, a_scales, chunks(b, b_scales), y_of(a, b, dtype))
    launch = Launch(
        "dispatch.cu",
        instance("gemm::dispatch", plan.config(fp16=dtype == "fp16")),
        grid=tiling.blocks,
        block=tiling.threads,
        args=(*operands, alpha, problem.m, problem.n, problem.k, Stamps(tiling.blocks)),
        shared_bytes=plan.shared_bytes,
        carveout=100,
        cluster=tiling.ksr,
        pdl=True,
        knobs={name: getattr(tiling, name) for name in vars(knobs)},
    )
    return [launch]
