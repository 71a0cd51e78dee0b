"""The CUDA lane, the operator, and a lane from stock torch."""

import math
from pathlib import Path
from typing import Any

from mkbench import Call, Gpu, InOut, Launch, Stamps, Step, Struct
from mkbench.spec.cost import require_sm80
from mkbench.spec.family import call_with
from mkbench.spec.templates import instance

from ..sparse_attention.paging import block_table, format_of, page_stride
from .reference import Pooling, in_torch

WARPS = 4


def launch(gpu: Gpu, own: Pooling, pooled: InOut) -> Launch:
    require_sm80(gpu)
    _, page, _, size = own.pooled.shape
    operands = Struct(
        raw=own.raw,
        weight=own.weight,
        cos_sin=own.cos_sin,
        pooled=pooled,
        requests=own.requests,
        lengths=own.lengths,
        table=block_table(own.table, own.pooled),
        rows=len(own.requests),
        ring=own.raw.shape[1],
        positions=len(own.cos_sin),
        page_stride=page_stride(own.pooled),
        eps=own.eps,
    )
    kernel = instance(
        "qsa::pool", f"qsa::{format_of(own.raw.dtype)}", size, own.cos_sin.shape[1], page
    )
    source, blocks = str(Path(__file__).with_name("pool.cu")), math.ceil(len(own.requests) / WARPS)
    args = (operands, Stamps(blocks))
    return Launch(source, kernel, blocks, 32 * WARPS, args, carveout=100, pdl=gpu.has_pdl)


def warp(gpu: Gpu, **inputs: Any) -> list[Step]:
    """Give each row a warp."""
    own = call_with(Pooling, inputs)
    return [launch(gpu, own, InOut("pooled", own.pooled))]


def operator(gpu: Gpu, **inputs: Any) -> list[Step]:
    """Call ops.pool_keys_, which launches lane warp."""
    from mkbench import ops

    return [Call(ops.pool_keys_, _args(call_with(Pooling, inputs)))]


def stock_torch(gpu: Gpu, **inputs: Any) -> list[Step]:
    """Pick the rows that end a block, which waits for the GPU, and pool their keys."""
    return [Call(in_torch, _args(call_with(Pooling, inputs)), capturable=False)]


def _args(own: Pooling) -> tuple[object, ...]:
    lookups = (own.table, own.requests, own.lengths)
    return InOut("pooled", own.pooled), own.raw, own.weight, own.cos_sin, *lookups, own.eps
