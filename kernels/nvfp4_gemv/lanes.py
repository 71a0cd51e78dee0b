"""The lanes of the GEMV. None repacks an operand."""

import math

import torch
from torch import Tensor

from mkbench import Call, Gpu, Launch, Out, Stamps, Step, Unsupported
from mkbench.formats.blocked import ATOM_ROWS
from mkbench.formats.products import Operand
from mkbench.spec.cost import Auto, require_sm80
from mkbench.spec.templates import instance

from .plan import THREADS, plan_for

CHUNK_BYTES = 16
LUT_WARPS = 16


def fast(gpu: Gpu, a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor) -> list[Step]:
    """Sum in integers by prmt and dp4a, from a pipeline that fills before the PDL wait."""
    require_sm80(gpu)
    batch, m, chunks = _sizes(a)
    plan = plan_for(gpu, m, chunks, batch)
    tiling = (plan.group_size, chunks, plan.row_steps, plan.stages, m % ATOM_ROWS > 0)
    config = instance("gemv::Fast", *tiling, plan.trigger_tile, plan.shared_bytes)
    launch = Launch(
        "fast.cu",
        instance("gemv::fast", config),
        grid=(plan.blocks, batch),
        block=THREADS,
        args=(a, a_scales, b, b_scales, _c(a), m, Stamps(plan.blocks * batch)),
        shared_bytes=plan.shared_bytes,
        carveout=100,
        pdl=gpu.has_pdl,
    )
    return [launch]


def lut(
    gpu: Gpu,
    a: Tensor,
    a_scales: Tensor,
    b: Tensor,
    b_scales: Tensor,
    *,
    rows_per_warp: int | Auto = "auto",
    vec_bytes: int = 16,
) -> list[Step]:
    """Sum in fp32, on values that are looked up in tables in constant memory."""
    require_sm80(gpu)
    batch, m, chunks = _sizes(a)
    rows = (2 if batch >= 4 else 4) if rows_per_warp == "auto" else rows_per_warp
    if rows not in (1, 2, 4):
        raise Unsupported(f"rows_per_warp is 1, 2 or 4, not {rows}")
    if vec_bytes not in (16, 32):
        raise Unsupported(f"vec_bytes is 16 or 32, not {vec_bytes}")
    blocks = math.ceil(m / (LUT_WARPS * rows))
    launch = Launch(
        "lut.cu",
        instance("gemv::lut", rows, vec_bytes // CHUNK_BYTES),
        grid=(blocks, batch),
        block=32 * LUT_WARPS,
        args=(a, a_scales, b, b_scales, _c(a), m, chunks, Stamps(blocks * batch)),
        pdl=gpu.has_pdl,
        knobs=dict(rows_per_warp=rows),
    )
    return [launch]


def operator(gpu: Gpu, a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor) -> list[Step]:
    """Call ops.gemv, which launches lane fast."""
    from mkbench.ops import gemv

    return [Call(gemv, (a, a_scales, b, b_scales), returns=_c(a))]


def stock_torch(gpu: Gpu, a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor) -> list[Step]:
    """Multiply in fp32 with torch, on operands dequantised beforehand. It also runs on the CPU."""

    def multiply(matrix: Tensor, vector: Tensor, c: Tensor) -> None:
        c.copy_((matrix @ vector.mT).squeeze(2) + 0.0)

    operands = (Operand(a, a_scales), Operand(b, b_scales))
    return [Call(multiply, args=(*(each.values(torch.float32) for each in operands), _c(a)))]


def _sizes(a: Tensor) -> tuple[int, int, int]:
    batch, m, row_bytes = a.shape
    return batch, m, row_bytes // CHUNK_BYTES


def _c(a: Tensor) -> Out:
    return Out("c", tuple(a.shape[:2]), torch.float16)
