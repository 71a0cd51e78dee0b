"""The CUDA lane, the operators, and a lane from stock torch."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from mkbench import Call, Gpu, Launch, Out, Stamps, Step
from mkbench.spec.cost import require_sm80
from mkbench.spec.templates import instance

from ..sparse_attention.lists import listed
from ..sparse_attention.paging import DTYPES, format_of

THREADS, BLOCK_COLUMNS, VECTOR_BYTES = 256, 8192, 16


def in_torch(indices: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    tokens = listed(indices).long()
    mask = indices.new_full((len(indices), width + 1), -torch.inf, dtype=dtype)
    spare = (tokens < 0) | (tokens >= width)
    return mask.scatter_(1, tokens.masked_fill(spare, width), 0)[:, :width].contiguous()


def _run(elements: int, *dtypes: torch.dtype) -> int:
    return math.gcd(elements, VECTOR_BYTES // max(each.itemsize for each in dtypes))


def _outs(indices: Tensor, width: int, dtype: str, cast: str) -> list[Out]:
    kinds = dict(mask=dtype) if cast == "none" else dict(mask=dtype, cast=cast)
    return [Out(name, (len(indices), width), DTYPES[kind]) for name, kind in kinds.items()]


def casting(gpu: Gpu, mask: Tensor | Out, cast: str) -> list[Step]:
    require_sm80(gpu)
    to, elements = Out("cast", tuple(mask.shape), DTYPES[cast]), math.prod(mask.shape)
    run = _run(elements, mask.dtype, to.dtype)
    kernel = instance("qsa::cast_mask", f"qsa::{format_of(mask.dtype)}", f"qsa::{cast}", run)
    blocks = math.ceil(elements // run / THREADS)
    return [
        Launch("mask.cu", kernel, blocks, THREADS, (mask, to, elements // run), pdl=gpu.has_pdl)
    ]


def bitmap(gpu: Gpu, indices: Tensor, width: int, dtype: str, cast: str) -> list[Step]:
    """Mark the listed tokens in a bitmap, and write each element of the mask once."""
    require_sm80(gpu)
    mask, *_ = _outs(indices, width, dtype, cast)
    form = (f"qsa::{dtype}", _run(width, mask.dtype), indices.shape[1] - 1)
    grid = (math.ceil(width / BLOCK_COLUMNS), len(indices))
    args = (indices, mask, width, Stamps(math.prod(grid)))
    fill = Launch(
        "mask.cu", instance("qsa::fill_mask", *form), grid, THREADS, args, pdl=gpu.has_pdl
    )
    return [fill, *([] if cast == "none" else casting(gpu, mask, cast))]


def operator(gpu: Gpu, indices: Tensor, width: int, dtype: str, cast: str) -> list[Step]:
    """Call ops.sparse_mask and ops.cast_mask, which launch lane bitmap."""
    from mkbench import ops

    return _calls(ops.sparse_mask, ops.cast_mask, indices, _outs(indices, width, dtype, cast))


def stock_torch(gpu: Gpu, indices: Tensor, width: int, dtype: str, cast: str) -> list[Step]:
    """Fill, scatter and cast."""
    return _calls(in_torch, Tensor.to, indices, _outs(indices, width, dtype, cast))


def _calls(
    fill: Callable[..., Tensor], cast: Callable[..., Tensor], indices: Tensor, outs: list[Out]
) -> list[Step]:
    def masks(indices: Tensor) -> tuple[Tensor, ...]:
        mask = fill(indices, outs[0].shape[1], outs[0].dtype)
        return mask, *(cast(mask, each.dtype) for each in outs[1:])

    return [Call(masks, (indices,), returns=tuple(outs))]
