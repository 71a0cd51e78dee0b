"""What the sparse attention families share: types, limits, and paged caches with their tables."""

from typing import Literal

import torch
from torch import Tensor

from mkbench import Struct
from mkbench.spec.operands import sizes_of, type_name

Half = Literal["bf16", "fp16"]
HeadSize = Literal[64, 128, 256]
DTYPES = dict(bf16=torch.bfloat16, fp16=torch.float16, fp32=torch.float32)
HALVES = (torch.bfloat16, torch.float16)
BLOCK_TOKENS = 4  # that are pooled into one key, and selected together
MAX_ROWS = 65535  # a grid's later dimensions allow no more
MAX_TOKENS = 1 << 24
MAX_SELECTION = 131072 + BLOCK_TOKENS - 1
MAX_CACHE_ELEMENTS = 1 << 36
INT32 = torch.iinfo(torch.int32)


def format_of(dtype: torch.dtype) -> str:
    """Names a type as the shape fields and formats.cuh do."""
    for name, each in DTYPES.items():
        if each == dtype:
            return name
    raise ValueError(f"the type must be float16, bfloat16 or float32, not {type_name(dtype)}")


def shuffled_table(requests: int, width: int, pages: int) -> Tensor:
    """Gives each request pages of its own, from the end of the cache."""
    return (pages - 1 - torch.randperm(requests * width)).int().view(requests, width)


def shuffled_requests(rows: int, next_n: int) -> Tensor:
    return torch.randperm(rows // next_n).repeat_interleave(next_n).int()


def in_turn(count: int, *values: int) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)[torch.arange(count) % len(values)]


def with_missing_pages(table: Tensor, cache_pages: int) -> Tensor:
    """Points every second entry outside the cache, below and above it in turn."""
    odd = in_turn(table.numel(), 0, -1, 0, cache_pages).view_as(table)
    return table.where(odd == 0, odd)


def pages_of(table: Tensor, requests: Tensor, index: Tensor, cache_pages: int) -> Tensor:
    """Looks up [rows, n] of the requests' pages, with -1 for whatever is out of range."""
    known = (requests >= 0) & (requests < len(table))
    inside = known[:, None] & (index >= 0) & (index < table.shape[1])
    pages = table[requests.where(known, 0).long()[:, None], index.where(inside, 0).long()].long()
    return pages.where(inside & (pages >= 0) & (pages < cache_pages), -1)


def block_table(table: Tensor, cache: Tensor) -> Struct:
    return Struct(entries=table, requests=len(table), width=table.shape[1], cache_pages=len(cache))


def strides_in_heads(name: str, cache: Tensor, head_size: int) -> list[int]:
    """Gives a cache's strides in head sizes, in which the kernels count. An axis of 1 has none."""
    if not cache.numel():
        raise ValueError(f"{name} must have a page that is not empty")
    *strides, last = (s if n > 1 else 0 for n, s in zip(cache.shape, cache.stride(), strict=True))
    if last != 1 or any(each % head_size for each in strides):
        raise ValueError(
            f"the last axis of {name} must be contiguous, and its other strides multiples of "
            f"{head_size}, not {list(cache.stride())}"
        )
    strides = [each // head_size for each in strides]
    if sum((n - 1) * each for n, each in zip(cache.shape, strides, strict=False)) > INT32.max:
        raise ValueError(f"{name} may span at most 2^31 times the head size")
    return strides


def table_sizes(table: Tensor, rows: int, **for_each_row: Tensor) -> tuple[int, ...]:
    """Checks a caller's block table and values for each row, and returns the table's sizes."""
    for name, each in for_each_row.items():
        sizes_of(name, each, torch.int32, rows)
    sizes = sizes_of("table", table, torch.int32, "requests", "pages of a request")
    if 0 in sizes:
        raise ValueError(f"table must have a request and a page, not the sizes {list(sizes)}")
    return sizes


def require_head_size(head_size: int) -> None:
    if head_size not in (64, 128, 256):
        raise ValueError(f"the head size is 64, 128 or 256, not {head_size}")


def require_requests(rows: int, next_n: int, cache_elements: int) -> None:
    if rows % next_n:
        raise ValueError("rows must be a multiple of next_n, which is the rows of one request")
    if cache_elements > MAX_CACHE_ELEMENTS:
        raise ValueError(f"a cache may have at most {MAX_CACHE_ELEMENTS:,} elements")


def page_stride(pooled: Tensor) -> int:
    page, key, _ = strides_in_heads("the pooled cache", pooled, pooled.shape[3])
    if key > 1:
        raise ValueError("each page of the pooled cache must be contiguous")
    return page
