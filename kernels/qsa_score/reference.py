"""What a block's score means, and its check."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from mkbench import Work, within
from mkbench.peers.gather import Rows
from mkbench.spec.family import Named

from ..sparse_attention.paging import BLOCK_TOKENS, pages_of
from ..sparse_attention.reference import DOT_ERROR

_GATHERED_AT_ONCE = 1 << 26  # elements


def pages_seen(pooled: Tensor, table: Tensor, requests: Tensor, lengths: Tensor) -> Tensor:
    """Gives the page of each of a row's blocks, or -1 for one that it does not have."""
    page = pooled.shape[1]
    blocks = torch.arange(table.shape[1] * page, device=table.device)
    index = (blocks // page).where(blocks < lengths[:, None] // BLOCK_TOKENS, -1)
    return pages_of(table, requests, index, len(pooled))


def _summed(
    q: Tensor, pooled: Tensor, pages: Tensor, prepare: Callable[[Tensor], Tensor]
) -> Tensor:
    step = max(1, _GATHERED_AT_ONCE // (pages.shape[1] * q.shape[2]))
    firsts = pages[:, :: pooled.shape[1]].clamp(min=0)
    sums = [
        (prepare(own) @ prepare(pooled[held].flatten(1, 3)).mT).relu().sum(1)
        for own, held in zip(q.split(step), firsts.split(step), strict=True)
    ]
    return torch.cat(sums) / math.sqrt(q.shape[2])


def in_torch(q: Tensor, pooled: Tensor, table: Tensor, requests: Tensor, lengths: Tensor) -> Tensor:
    pages = pages_seen(pooled, table, requests, lengths)
    return _summed(q, pooled, pages, Tensor.float).where(pages >= 0, -torch.inf)


def scores(q: Tensor, pooled: Tensor, table: Tensor, requests: Tensor, lengths: Tensor) -> Named:
    """Gives the scores in float64, and the error that fp32 sums may cause."""
    pages = pages_seen(pooled, table, requests, lengths)
    exact = _summed(q, pooled, pages, Tensor.double).where(pages >= 0, -torch.inf)
    sizes = _summed(q, pooled, pages, lambda each: each.double().abs())
    return dict(scores=exact, bound=DOT_ERROR * sizes.where(pages >= 0, 0))


def check(got: Named, want: Named, inputs: Named) -> str | None:
    return within(got["scores"], want["scores"], want["bound"])


def rows_read(pooled: Tensor, table: Tensor, requests: Tensor, lengths: Tensor) -> Rows:
    pages = pages_seen(pooled, table, requests, lengths)
    keys = (torch.arange(pages.shape[1], device=pages.device) % pooled.shape[1]).expand_as(pages)
    return pooled, (pages[pages >= 0], keys[pages >= 0], pages.new_zeros(1))


def bytes_read(pooled: Tensor, table: Tensor, requests: Tensor, lengths: Tensor) -> int:
    """Counts a key once, however many rows see it."""
    _, (pages, keys, _) = rows_read(pooled, table, requests, lengths)
    return len(torch.unique(pages * pooled.shape[1] + keys)) * pooled[0, 0].nbytes


def work(q: Tensor, pooled: Tensor, table: Tensor, requests: Tensor, lengths: Tensor) -> Work:
    keys = int((pages_seen(pooled, table, requests, lengths) >= 0).sum())
    return Work(2 * keys * q[0].numel(), q.dtype)
