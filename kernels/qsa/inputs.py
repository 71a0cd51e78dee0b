"""The shape fields, their inputs, and the fixtures."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch

from mkbench import Fixture
from mkbench.spec.family import Named
from mkbench.spec.fields import of_fields, require_within

from ..qsa_pool import inputs as pool
from ..qsa_score import inputs as score
from ..sparse_attention import inputs as attention
from ..sparse_attention.paging import BLOCK_TOKENS, DTYPES, Half, HeadSize

MAX_CONTEXT = 1 << 20  # list.cu has a bit in shared memory for each block
Blocks = Literal[512, 1024, 2048]


@dataclass(frozen=True)
class Shape:
    rows: int
    context: int
    k: Blocks = 512  # the blocks that are selected
    heads: int = 24
    kv_heads: int = 2
    head_size: HeadSize = 256
    index_heads: int = 4
    index_size: HeadSize = 128
    rotary: int = 64
    dtype: Half = "bf16"
    page: int = 64  # in both caches

    @property
    def pooling(self) -> pool.Shape:
        return pool.Shape(
            self.rows, self.context, self.index_size, self.rotary, self.dtype, self.page
        )

    @property
    def scoring(self) -> score.Shape:
        blocks = math.ceil(self.context / BLOCK_TOKENS)
        return score.Shape(
            self.rows, blocks, self.index_heads, self.index_size, self.dtype, self.page
        )

    @property
    def attending(self) -> attention.Shape:
        heads, selection = (self.heads, self.kv_heads), (self.k + 1) * BLOCK_TOKENS - 1
        return attention.Shape(
            self.rows, self.context, *heads, self.head_size, selection, self.dtype, page=self.page
        )


def validate(shape: Shape) -> None:
    require_within(shape, context=(BLOCK_TOKENS, MAX_CONTEXT))
    pool.validate(shape.pooling)
    score.validate(shape.scoring)
    attention.validate(shape.attending)


def _drawn(shape: Shape, *lengths: int) -> Named:
    """The rows take these lengths in turn, as far as the context goes."""
    scoring = score.drawn(
        shape.scoring, *(min(n, shape.context) for n in lengths or (shape.context,))
    )
    dtype = DTYPES[shape.dtype]
    return dict(
        **attention.paged(shape.attending),
        **pool.norm_and_angles(shape.context, shape.index_size, shape.rotary, dtype),
        raw=torch.randn(shape.rows, shape.pooling.ring, shape.index_size, dtype=dtype),
        index_q=scoring["q"],
        pooled=scoring["pooled"],
        index_table=scoring["table"],
        lengths=scoring["lengths"],
        k=shape.k,
    )


def _tied(shape: Shape) -> Named:
    inputs = _drawn(shape)
    return inputs | dict(index_q=torch.zeros_like(inputs["index_q"]))


def _newest_wins(shape: Shape) -> Named:
    """Makes the older keys small, so that a score from before the pooling would not be selected."""
    inputs = _drawn(shape, shape.context // BLOCK_TOKENS * BLOCK_TOKENS)
    inputs["index_q"][:, -1] = -inputs["index_q"][:, 0]
    return inputs | dict(pooled=inputs["pooled"] / 1024)


def _about_k(shape: Shape) -> Named:
    full = shape.k * BLOCK_TOKENS
    return _drawn(shape, full + 1, full + 4, full, full + 3, full - 1, full + 50)


_CHANGED: dict[str, Callable[[Shape], Named]] = {
    "short and long rows": lambda shape: _drawn(shape, 3, shape.context - 1, 0, 1, 4, 700),
    "rows of about the selection": _about_k,
    "all scores zero": _tied,
    "the newest block wins": _newest_wins,
}

random = of_fields(Shape, _drawn)
FIXTURES = {name: Fixture(of_fields(Shape, make)) for name, make in _CHANGED.items()}
