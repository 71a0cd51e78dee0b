"""The launches that the dense and the routed lanes share."""

import math
from pathlib import Path
from typing import Literal

import torch

from mkbench import Gpu, Launch, Out, Scratch, Stamps
from mkbench.spec.gpu import KIB

from .layer import Layer
from .plan import Plan
from .weights import STAGE_K, grid_for, records

Staging = Literal["rowscale", "prescale", "raw"]
STAGE_SOURCE = str(Path(__file__).with_name("stage.cu"))
STEP_K, MOST_STAGE_THREADS = 16, 512  # a thread of stage.cu takes a step at a time


def staged_x(layer: Layer) -> Scratch:
    return Scratch("staged", (layer.x_rows * math.ceil(layer.k / STAGE_K), STAGE_K), torch.float16)


def x_rows(layer: Layer) -> Scratch:
    """A bulk copy takes them two at a time."""
    return Scratch("rows", (layer.x_rows + layer.x_rows % 2, 2), torch.int32)


def stage(gpu: Gpu, layer: Layer, staging: Staging) -> Launch:
    warps = math.ceil(layer.k / STEP_K / 32)
    passes = math.ceil(32 * warps / MOST_STAGE_THREADS)
    threads = 32 * math.ceil(warps / passes)
    return Launch(
        STAGE_SOURCE,
        "gguf::stage",
        grid=layer.x_rows,
        block=threads,
        args=(layer.x, staged_x(layer), x_rows(layer)),
        shared_bytes=_spreading_bytes(gpu, layer.x_rows),
        carveout=100,  # as the product has it, or an SM must drain between the two
        pdl=True,
        defines=dict(STAGING=staging, K=layer.k, THREADS=threads),
    )


def _spreading_bytes(gpu: Gpu, blocks: int) -> int:
    """Shared memory that is not used. Without it, blocks crowd onto the first SMs to come free."""
    share = gpu.shared_per_sm // math.ceil(blocks / gpu.sms) - gpu.shared_reserved
    return max(0, share // KIB - 1) * KIB if blocks > gpu.sms else 0


def product(kernel: str, layer: Layer, plan: Plan, y: Out, *own_args: object) -> Launch:
    tiles, blocks = plan.tiles, plan.blocks
    fold: tuple[Scratch | None, ...] = (None, None)
    if plan.ksr > 1:
        fold = (
            Scratch("partial_sums", (tiles, plan.ksr, plan.tile_n * plan.tile_m), torch.float32),
            Scratch("tickets", (tiles, plan.multipliers), torch.int32),
        )
    operands = (staged_x(layer), records(layer.w, layer.up), grid_for(layer.w), layer.addend, y)
    problem: dict[str, int | str] = dict(
        FORMAT=layer.format, EPILOGUE=layer.epilogue, N=layer.n, K=layer.k
    )
    return Launch(
        f"{kernel}.cu",
        f"gguf::{kernel}",
        grid=blocks,
        block=plan.threads,
        args=(*operands, *fold, layer.x_rows, *own_args, Stamps(blocks)),
        shared_bytes=plan.shared_bytes,
        carveout=100,
        cluster=plan.cluster,
        pdl=True,
        defines={**plan.defines, **problem},
        knobs=dict(tile_m=plan.tile_m, tile_n=plan.tile_n, ksr=plan.ksr, wgmma=plan.wgmma),
    )
