"""The shape fields, their inputs, and the fixtures."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from mkbench import Fixture
from mkbench.spec.family import Named
from mkbench.spec.fields import of_fields, require_within
from mkbench.spec.operands import sizes_of

from ..sparse_attention import paging
from ..sparse_attention.paging import BLOCK_TOKENS, INT32, MAX_ROWS, Half, HeadSize, in_turn

THETA, EPS = 1e7, 1e-6


@dataclass(frozen=True)
class Shape:
    rows: int
    context: int = 2048  # the most tokens of a request
    head_size: HeadSize = 128
    rotary: int = 64  # so many of a key's first elements are rotated
    dtype: Half = "bf16"
    page: int = 64
    ring: int = 8  # the raw keys that are kept of each request

    @property
    def table_sizes(self) -> tuple[int, int]:
        return self.rows, math.ceil(self.context / BLOCK_TOKENS / self.page)


def validate(shape: Shape) -> None:
    tokens = (BLOCK_TOKENS, paging.MAX_TOKENS)
    require_within(shape, rows=(1, MAX_ROWS), context=tokens, ring=tokens, page=(1, tokens[1]))
    require_within(shape, rotary=(2, shape.head_size))
    if shape.rotary % 2 or shape.ring % BLOCK_TOKENS:
        raise ValueError(f"rotary must be even, and ring a multiple of {BLOCK_TOKENS}")
    keys = max(math.prod(shape.table_sizes) * shape.page, shape.ring)
    paging.require_requests(shape.rows, 1, keys * shape.head_size)


def shape_of(
    pooled: Tensor,
    raw: Tensor,
    weight: Tensor,
    cos_sin: Tensor,
    table: Tensor,
    requests: Tensor,
    lengths: Tensor,
) -> Named:
    """Gives the least context, since a caller's tables need not have pages of their own."""
    _, page, _, size = sizes_of("pooled", pooled, paging.HALVES, "pages", "page", 1, "head size")
    paging.require_head_size(size)
    paging.page_stride(pooled)
    (rows,) = sizes_of("requests", requests, torch.int32, "rows")
    held, _ = paging.table_sizes(table, rows, lengths=lengths)
    _, ring, _ = sizes_of("raw", raw, pooled.dtype, held, "ring", size)
    sizes_of("weight", weight, pooled.dtype, size)
    _, rotary = sizes_of("cos_sin", cos_sin, torch.float32, "positions", "rotary")
    fields = dict(rows=rows, context=BLOCK_TOKENS, head_size=size, rotary=rotary, page=page)
    return fields | dict(dtype=paging.format_of(pooled.dtype), ring=ring)


def norm_and_angles(context: int, head_size: int, rotary: int, dtype: torch.dtype) -> Named:
    angles = torch.arange(context)[:, None] * THETA ** -(torch.arange(0, rotary, 2) / rotary)
    weight = torch.randn(head_size, dtype=dtype) / 4
    return dict(weight=weight, cos_sin=torch.cat([angles.cos(), angles.sin()], 1), eps=EPS)


def _drawn(shape: Shape, *lengths: int) -> Named:
    """The rows take these lengths in turn. By default each ends a block."""
    dtype, pages = paging.DTYPES[shape.dtype], math.prod(shape.table_sizes)
    blocks = torch.randint(shape.context // BLOCK_TOKENS, (shape.rows,), dtype=torch.int32) + 1
    return dict(
        pooled=torch.randn(pages, shape.page, 1, shape.head_size, dtype=dtype),
        raw=torch.randn(shape.rows, shape.ring, shape.head_size, dtype=dtype),
        **norm_and_angles(shape.context, shape.head_size, shape.rotary, dtype),
        table=paging.shuffled_table(*shape.table_sizes, pages),
        requests=paging.shuffled_requests(shape.rows, 1),
        lengths=in_turn(shape.rows, *lengths) if lengths else blocks * BLOCK_TOKENS,
    )


def _small_keys(shape: Shape) -> Named:
    inputs = _drawn(shape)
    return inputs | dict(raw=inputs["raw"] * math.sqrt(EPS))


def _out_of_range(shape: Shape) -> Named:
    inputs = _drawn(shape, 4, 4, 4, 4, -4, INT32.max - 3, INT32.min)
    inputs["table"][inputs["requests"][3::7]] = -1
    inputs["requests"][1::7], inputs["requests"][2::7] = -1, shape.rows
    return inputs


_CHANGED: dict[str, Callable[[Shape], Named]] = {
    "unfinished blocks": lambda shape: _drawn(shape, 4, 0, 1, 3, 2049, 6, 8),
    "keys as small as eps": _small_keys,
    "lookups out of range": _out_of_range,
}

random = of_fields(Shape, _drawn)
FIXTURES = {name: Fixture(of_fields(Shape, make)) for name, make in _CHANGED.items()}
