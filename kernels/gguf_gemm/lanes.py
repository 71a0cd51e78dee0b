"""The lanes that stage x, which differ only in how, and the launches that gguf_moe shares."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from mkbench import Call, Gpu, Launch, Out, Scratch, Stamps, Step
from mkbench.spec.cost import Auto, spreading_bytes
from mkbench.spec.family import LaneFunction, call_with
from mkbench.spec.split_k import partial_sums
from mkbench.spec.templates import instance

from .layer import Layer
from .plan import Plan
from .rule import Knobs, quickest
from .weights import TILE_K

STAGINGS = ("rowscale", "prescale", "raw")
STAGE_SOURCE = str(Path(__file__).with_name("stage.cu"))
STEP_K, MOST_STAGE_THREADS = 16, 512  # a thread of stage.cu takes a step at a time


def staged(multiply: Callable[..., list[Launch]]) -> dict[str, LaneFunction]:
    """Make a lane of each staging. `multiply(gpu, layer, knobs)` may also name inputs to get."""

    def lane(
        staging: str,
        gpu: Gpu,
        *,
        tile_m: int | Auto = "auto",
        tile_n: int | Auto = "auto",
        ksr: int | Auto = "auto",
        wgmma: bool | Auto = "auto",
        **inputs: Tensor,
    ) -> list[Step]:
        layer, knobs = call_with(Layer, inputs), Knobs(tile_m, tile_n, ksr, wgmma)
        return [stage(gpu, layer, staging), *call_with(multiply, inputs, gpu, layer, knobs)]

    return {staging: partial(lane, staging) for staging in STAGINGS}


def operator(gpu: Gpu, ids: Tensor | None = None, **inputs: Tensor) -> list[Step]:
    """Call the torch operator behind ops.Linear or ops.Experts."""
    from mkbench.ops.gguf import gguf_gemm, routed_gemm

    layer = call_with(Layer, inputs)
    sizes = (layer.format, layer.n, layer.k, layer.up is not None)
    args = (*layer.weights, layer.bias, layer.residual, *sizes)
    if ids is None:
        return [Call(gguf_gemm, (layer.x, *args), returns=layer.y(layer.x_rows))]
    return [Call(routed_gemm, (layer.x, ids, *args), returns=layer.y(*ids.shape))]


def dense(gpu: Gpu, layer: Layer, knobs: Knobs) -> list[Launch]:
    plan = quickest(gpu, layer.dense_problem, knobs)
    kernel = instance("gguf::dense", config(layer, plan))
    return [product("dense.cu", kernel, layer, plan, layer.y(layer.x_rows), x_rows(layer))]


def staged_x(layer: Layer) -> Scratch:
    shape = (layer.x_rows * math.ceil(layer.k / TILE_K), TILE_K)
    return Scratch("staged", shape, torch.float16, temporary=True)


def x_rows(layer: Layer) -> Scratch:
    """The count is made even, since a bulk copy takes the rows' entries two at a time."""
    return Scratch("rows", (layer.x_rows + layer.x_rows % 2, 2), torch.int32, temporary=True)


def stage(gpu: Gpu, layer: Layer, staging: str) -> Launch:
    warps = math.ceil(layer.k / STEP_K / 32)
    passes = math.ceil(32 * warps / MOST_STAGE_THREADS)
    threads = 32 * math.ceil(warps / passes)
    return Launch(
        STAGE_SOURCE,
        instance("gguf::stage", f"gguf::Staging::{staging}", layer.k, threads),
        grid=layer.x_rows,
        block=threads,
        args=(layer.x, staged_x(layer), x_rows(layer)),
        shared_bytes=spreading_bytes(gpu, layer.x_rows),
        carveout=100,  # as the product has it, or an SM must drain between the two
        pdl=gpu.has_pdl,
    )


def config(layer: Layer, plan: Plan) -> str:
    """Spell the Config of config.cuh."""
    return instance(
        "gguf::Config",
        *(f"gguf::{layer.format}", f"mkbench::Fusion::{layer.epilogue}", layer.n, layer.k),
        *(plan.tile_m, plan.tile_n, 8 if plan.is_routed else plan.tile_m, plan.ksr, plan.cluster),
        *(plan.stages, plan.parts, plan.shared_bytes, plan.blocks_per_sm),
        *(plan.wgmma, plan.overlaps, plan.registers.producer, plan.registers.consumer),
    )


def product(
    source: str, kernel: str, layer: Layer, plan: Plan, y: Out, *own_args: object
) -> Launch:
    partials = partial_sums(plan.tiles * plan.consumer_warps, plan.ksr, plan.tile_m // 8)
    operands = (staged_x(layer), *layer.weights, layer.addend, y)
    return Launch(
        source,
        kernel,
        grid=plan.blocks,
        block=plan.threads,
        args=(*operands, *partials, layer.x_rows, *own_args, Stamps(plan.blocks)),
        shared_bytes=plan.shared_bytes,
        carveout=100,
        cluster=plan.cluster,
        pdl=plan.gpu.has_pdl,
        knobs=dict(tile_m=plan.tile_m, tile_n=plan.tile_n, ksr=plan.ksr, wgmma=plan.wgmma),
    )
