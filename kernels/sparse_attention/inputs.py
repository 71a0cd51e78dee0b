"""The shape fields, their inputs, and the fixtures."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from mkbench import Fixture
from mkbench.spec.family import Named
from mkbench.spec.fields import of_fields, require_within
from mkbench.spec.operands import sizes_of

from . import lists, paging
from .paging import DTYPES, HALVES, MAX_ROWS, MAX_SELECTION, MAX_TOKENS, Half, HeadSize, in_turn
from .reference import places_of

MAX_HEADS = 256
FAR_BELOW = -1e5  # some kernels start their running maximum at -5e4


@dataclass(frozen=True)
class Shape:
    rows: int
    context: int = 8192  # the tokens of each request
    heads: int = 24
    kv_heads: int = 2
    head_size: HeadSize = 256
    selection: int = 2051
    dtype: Half = "bf16"
    gated: bool = True
    page: int = 64
    pages: int = 0  # the cache has at least so many
    layout: Literal["HND", "NHD"] = "HND"  # which of heads and tokens is the outer axis in memory
    next_n: int = 1

    @property
    def table_sizes(self) -> tuple[int, int]:
        return self.rows // self.next_n, math.ceil(self.context / self.page)

    @property
    def cache_pages(self) -> int:
        return max(self.pages, math.prod(self.table_sizes))


def validate(shape: Shape) -> None:
    tokens, heads, rows = (1, MAX_TOKENS), (1, MAX_HEADS), (1, MAX_ROWS)
    require_within(shape, rows=rows, next_n=rows, heads=heads, kv_heads=heads)
    require_within(shape, context=tokens, page=tokens, selection=(1, MAX_SELECTION))
    if shape.heads % shape.kv_heads:
        raise ValueError(f"the {shape.kv_heads} KV heads must divide the {shape.heads} heads")
    page_elements = shape.kv_heads * shape.page * 2 * shape.head_size
    paging.require_requests(shape.rows, shape.next_n, shape.cache_pages * page_elements)


def shape_of(
    q: Tensor,
    cache: Tensor,
    indices: Tensor,
    table: Tensor,
    requests: Tensor,
    gate: Tensor | None = None,
) -> Named:
    """Gives a context of one page, since a caller's tables need not have pages of their own."""
    rows, heads, size = sizes_of("q", q, HALVES, "rows", "heads", "head size")
    paging.require_head_size(size)
    _, kv_heads, page, _ = sizes_of("cache", cache, q.dtype, "pages", "KV heads", "page", 2 * size)
    _, columns = sizes_of("indices", indices, torch.int32, rows, "selection + 1")
    paging.strides_in_heads("the cache", cache, size)
    paging.table_sizes(table, rows, requests=requests)
    if gate is not None:
        sizes_of("gate", gate, q.dtype, *q.shape)
    return dict(
        rows=rows,
        context=1,
        heads=heads,
        kv_heads=kv_heads,
        head_size=size,
        selection=columns - 1,
        dtype=paging.format_of(q.dtype),
        gated=gate is not None,
        page=page,
    )


def paged(shape: Shape) -> Named:
    """Draws all inputs but the lists."""
    dtype, heads = DTYPES[shape.dtype], (shape.rows, shape.heads, shape.head_size)
    axes = (shape.kv_heads, shape.page) if shape.layout == "HND" else (shape.page, shape.kv_heads)
    cache = torch.randn(shape.cache_pages, *axes, 2 * shape.head_size, dtype=dtype)
    return dict(
        q=torch.randn(heads, dtype=dtype),
        gate=torch.randn(heads, dtype=dtype) if shape.gated else None,
        cache=cache if shape.layout == "HND" else cache.transpose(1, 2),
        table=paging.shuffled_table(*shape.table_sizes, shape.cache_pages),
        requests=paging.shuffled_requests(shape.rows, shape.next_n),
        scale=shape.head_size**-0.5,
    )


def _drawn(shape: Shape, *lengths: int) -> Named:
    """The rows take these lengths in turn. By default each has the longest list that it can."""
    longest = shape.context if shape.context <= shape.selection else (shape.context - 4) | 3
    own = in_turn(shape.rows, *lengths or (longest,)).clamp(max=shape.context)
    return paged(shape) | dict(indices=lists.drawn(own, shape.selection))


def _counting(shape: Shape, spoil: Callable[[Tensor], Tensor] = torch.clone) -> Named:
    """Gives every token the same weight and a value of its own, so that each one shows."""
    inputs = _drawn(shape)
    values = inputs["cache"][..., shape.head_size :]
    values.zero_().scatter_(-1, torch.randint(shape.head_size, (*values.shape[:-1], 1)), 1)
    inputs["cache"][..., : shape.head_size] *= 2.0**-10
    return inputs | dict(indices=spoil(inputs["indices"]))


def _far_below(shape: Shape) -> Named:
    inputs = _drawn(shape)
    size = math.sqrt(-FAR_BELOW / inputs["scale"])
    inputs["q"][..., 0], inputs["cache"][..., 0] = size, -size
    inputs["cache"][..., shape.head_size :].abs_()  # or they would cancel to less than the bound
    return inputs


def _peaked(shape: Shape) -> Named:
    inputs = _drawn(shape)
    return inputs | dict(q=inputs["q"] * 16)


def _nan_elsewhere(shape: Shape) -> Named:
    inputs = _drawn(replace(shape, pages=shape.cache_pages + 1))
    indices, cache = lists.SPOILED["-1 within a list"](inputs["indices"]), inputs["cache"]
    pages, tokens = places_of(cache, indices, inputs["table"], inputs["requests"])
    unlisted = torch.ones(len(cache), 1, shape.page, 1, dtype=torch.bool)
    unlisted[pages[pages >= 0], 0, tokens[pages >= 0]] = False
    return inputs | dict(indices=indices, cache=cache.masked_fill_(unlisted, torch.nan))


def _missing_pages(shape: Shape) -> Named:
    inputs = _counting(shape)
    table = paging.with_missing_pages(inputs["table"], shape.cache_pages)
    inputs["requests"][1::3], inputs["requests"][2::3] = -1, len(table)
    return inputs | dict(table=table)


_CHANGED: dict[str, Callable[[Shape], Named]] = {
    "equal weights": _counting,
    **{name: partial(_counting, spoil=spoil) for name, spoil in lists.SPOILED.items()},
    "peaked scores": _peaked,
    "scores far below zero": _far_below,
    "NaN in what is not listed": _nan_elsewhere,
    "lookups out of range": _missing_pages,
    "short and long rows": lambda s: _drawn(s, 3, s.context, 0, 1, s.selection - 2, 4, 700),
    "no token": lambda s: _drawn(s, 0),
}

random = of_fields(Shape, _drawn)
FIXTURES = {name: Fixture(of_fields(Shape, make)) for name, make in _CHANGED.items()}
