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
from .reference import pages_seen

MAX_BLOCKS = paging.MAX_TOKENS // BLOCK_TOKENS
MAX_HEADS, WARP_KEYS = 16, 16


@dataclass(frozen=True)
class Shape:
    rows: int
    blocks: int  # the pooled keys of each request
    heads: int = 4
    head_size: HeadSize = 128
    dtype: Half = "bf16"
    page: int = 64
    width: int = 0  # the keys that the table has room for; 0: blocks
    pages: int = 0  # the cache has at least so many
    next_n: int = 1

    @property
    def table_sizes(self) -> tuple[int, int]:
        return self.rows // self.next_n, math.ceil((self.width or self.blocks) / self.page)

    @property
    def cache_pages(self) -> int:
        return max(self.pages, math.prod(self.table_sizes))


def validate(shape: Shape) -> None:
    rows, blocks = (1, MAX_ROWS), (1, MAX_BLOCKS)
    require_within(shape, rows=rows, next_n=rows, heads=(1, MAX_HEADS), blocks=blocks, page=blocks)
    if shape.width:
        require_within(shape, width=(shape.blocks, MAX_BLOCKS))
    if shape.page % WARP_KEYS:
        raise ValueError(f"a page must hold a multiple of {WARP_KEYS} keys, not {shape.page}")
    elements = shape.cache_pages * shape.page * shape.head_size
    paging.require_requests(shape.rows, shape.next_n, elements)


def shape_of(q: Tensor, pooled: Tensor, table: Tensor, requests: Tensor, lengths: Tensor) -> Named:
    """Gives all rows to one request, since a caller's tables need not have pages of their own."""
    rows, heads, size = sizes_of("q", q, paging.HALVES, "rows", "heads", "head size")
    paging.require_head_size(size)
    _, page, _, _ = sizes_of("pooled", pooled, q.dtype, "pages", "page", 1, size)
    paging.page_stride(pooled)
    _, width = paging.table_sizes(table, rows, requests=requests, lengths=lengths)
    fields = dict(rows=rows, blocks=width * page, heads=heads, head_size=size, page=page)
    return fields | dict(dtype=paging.format_of(q.dtype), next_n=rows)


def drawn(shape: Shape, *lengths: int) -> Named:
    """The rows take these lengths, in tokens, in turn."""
    dtype = paging.DTYPES[shape.dtype]
    return dict(
        q=torch.randn(shape.rows, shape.heads, shape.head_size, dtype=dtype),
        pooled=torch.randn(shape.cache_pages, shape.page, 1, shape.head_size, dtype=dtype),
        table=paging.shuffled_table(*shape.table_sizes, shape.cache_pages),
        requests=paging.shuffled_requests(shape.rows, shape.next_n),
        lengths=in_turn(shape.rows, *lengths or (shape.blocks * BLOCK_TOKENS,)),
    )


def _nan_elsewhere(shape: Shape) -> Named:
    tokens = shape.blocks * BLOCK_TOKENS
    inputs = drawn(shape, tokens // 2 + 5, 7, tokens - 1, 0, 1, 3, 4, 2049)
    pooled = inputs["pooled"]
    pages = pages_seen(pooled, inputs["table"], inputs["requests"], inputs["lengths"])
    keys = (torch.arange(pages.shape[1]) % shape.page).expand_as(pages)
    unseen = torch.ones(len(pooled), shape.page, 1, 1, dtype=torch.bool)
    unseen[pages[pages >= 0], keys[pages >= 0]] = False
    return inputs | dict(pooled=pooled.masked_fill_(unseen, torch.nan))


def _out_of_range(shape: Shape) -> Named:
    inputs = drawn(shape, INT32.max, INT32.max, INT32.max, -1, INT32.min)
    table = paging.with_missing_pages(inputs["table"], shape.cache_pages)
    inputs["requests"][1::5], inputs["requests"][2::5] = -1, len(table)
    return inputs | dict(table=table)


_CHANGED: dict[str, Callable[[Shape], Named]] = {
    "short and long rows with NaN beyond": _nan_elsewhere,
    "lookups out of range": _out_of_range,
}

random = of_fields(Shape, drawn)
FIXTURES = {name: Fixture(of_fields(Shape, make)) for name, make in _CHANGED.items()}
