"""What a pooled key means, and its check."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mkbench import within
from mkbench.spec.family import Named, call_with

from ..sparse_attention.paging import BLOCK_TOKENS, pages_of

FP32_ERROR = 2.0**-18  # of a key's largest element, since a rotation may cancel


@dataclass(frozen=True)
class Pooling:
    pooled: Tensor
    raw: Tensor
    weight: Tensor
    cos_sin: Tensor
    table: Tensor
    requests: Tensor
    lengths: Tensor
    eps: float

    def new_keys(self, dtype: torch.dtype) -> tuple[tuple[Tensor, Tensor], Tensor]:
        """Gives the places in the cache of the blocks that the rows end, and their keys."""
        first, page = self.lengths.long() - BLOCK_TOKENS, self.pooled.shape[1]
        blocks = first // BLOCK_TOKENS
        pages = pages_of(self.table, self.requests, blocks[:, None] // page, len(self.pooled))[:, 0]
        ends = (first % BLOCK_TOKENS == 0) & (first < len(self.cos_sin)) & (pages >= 0)
        groups = self.raw.unflatten(1, (-1, BLOCK_TOKENS))
        mean = groups[self.requests[ends], blocks[ends] % groups.shape[1]].to(dtype).mean(1)
        normed = mean * (mean.square().mean(1, keepdim=True) + self.eps).rsqrt()
        normed *= 1 + self.weight.to(dtype)
        cos, sin = self.cos_sin[first[ends]].to(dtype).chunk(2, 1)
        x, y, rest = normed.tensor_split((cos.shape[1], 2 * cos.shape[1]), 1)
        keys = torch.cat([x * cos - y * sin, y * cos + x * sin, rest], 1)
        return (pages[ends], blocks[ends] % page), keys[:, None]


def in_torch(*args: Any) -> None:
    own = Pooling(*args)
    places, keys = own.new_keys(torch.float32)
    own.pooled[places] = keys.to(own.pooled.dtype)


def pooled_keys(**inputs: Any) -> Named:
    own = call_with(Pooling, inputs)
    places, keys = own.new_keys(torch.float64)
    pooled, kind = (
        own.pooled.index_put(places, keys.to(own.pooled.dtype)),
        torch.finfo(own.raw.dtype),
    )
    noise = FP32_ERROR * keys.abs().amax(2, keepdim=True) + kind.smallest_normal * kind.eps
    return dict(
        pooled=pooled,
        pages=places[0],
        places=places[1],
        keys=keys,
        bound=keys.abs() * kind.eps / 2 + noise,
    )


def check(got: Named, want: Named, inputs: Named) -> str | None:
    places = want["pages"], want["places"]
    if fault := within(got["pooled"][places], want["keys"], want["bound"]):
        return f"the new keys are wrong: {fault}"
    others = got["pooled"].index_put(places, want["pooled"][places])
    return None if others.equal(want["pooled"]) else within(others, want["pooled"], 0)


def bytes_read(weight: Tensor, cos_sin: Tensor, lengths: Tensor) -> int:
    """Counts the weight, and the angles of the positions at which a key is rotated."""
    ends = lengths[lengths % BLOCK_TOKENS == 0]
    return weight.nbytes + len(torch.unique(ends)) * cos_sin[0].nbytes


def bytes_written(pooled: Tensor, lengths: Tensor) -> int:
    return int((lengths % BLOCK_TOKENS == 0).sum()) * pooled[0, 0].nbytes
