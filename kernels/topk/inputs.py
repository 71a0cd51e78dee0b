"""A shape's inputs, and the fixtures that change their scores, lengths or hint."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mkbench import Fixture

from .reference import Named, beyond, listed, valid_columns
from .scores import KINDS, Kind
from .shape import DTYPES, Shape

_INT32 = torch.iinfo(torch.int32)
_NO_FIXTURE = ("normal", "nan")  # the default, and what many a kernel leaves undefined


def _drawn(shape: Shape, lengths: Tensor | None = None) -> Named:
    """Draw the inputs. `lengths` gives the valid columns of each request's last row."""
    if lengths is None:
        least = 1 if shape.ragged else shape.n
        lengths = torch.randint(least, shape.n + 1, (shape.requests,))
    tokens = lengths * shape.compress_ratio + torch.randint_like(lengths, shape.compress_ratio)
    seq_lens = tokens.clamp(max=_INT32.max).int()
    valid = valid_columns(seq_lens, shape.next_n, shape.compress_ratio, shape.columns)
    logits = _logits(shape, valid)
    return dict(
        logits=logits,
        seq_lens=seq_lens,
        hint=_hint(logits, valid, shape.k, shape.overlap),
        k=shape.k,
        next_n=shape.next_n,
        compress_ratio=shape.compress_ratio,
    )


def _logits(shape: Shape, valid: Tensor) -> Tensor:
    """Draw scores, and fill what lies beyond a row's length with values that would win."""
    dtype, longest = DTYPES[shape.dtype], max(1, int(valid.max()))
    logits = torch.empty(shape.rows, shape.columns, dtype=dtype)
    logits[:, :longest] = KINDS[shape.scores](shape.rows, longest, dtype)
    loud = torch.tensor([torch.inf, torch.nan, torch.finfo(dtype).max], dtype=dtype)
    return loud[torch.arange(shape.columns) % len(loud)].where(beyond(valid, shape.columns), logits)


def _hint(logits: Tensor, valid: Tensor, k: int, overlap: float) -> Tensor:
    """Mix a random share of the winners with random other columns, in a random order."""
    in_order = listed(valid, k)
    if logits.shape[1] <= k:
        return in_order.int()
    invalid = beyond(valid, logits.shape[1])
    right = logits.masked_fill(invalid, -torch.inf).topk(k, sorted=False).indices
    kept = torch.rand(right.shape).argsort() < round(overlap * k)
    luck = torch.rand(logits.shape).scatter_(1, right, torch.where(kept, 2.0, -1.0))
    chosen = luck.masked_fill_(invalid, -2).topk(k, sorted=False).indices
    shuffled = chosen.gather(1, torch.rand(right.shape).argsort())
    return shuffled.where(valid[:, None] > k, in_order).int()


def _of_fields(make: Callable[[Shape], Named]) -> Callable[..., Named]:
    """Give `make` the signature of `Shape`, from which the harness reads the shape fields."""

    @functools.wraps(Shape, assigned=(), updated=())
    def inputs(**fields: Any) -> Named:
        return make(Shape(**fields))

    return inputs


def _with_scores(kind: Kind, shape: Shape) -> Named:
    return _drawn(replace(shape, scores=kind))


def _with_lengths(shape: Shape, *lengths: int) -> Named:
    """Draw inputs whose requests take these lengths in turn."""
    return _drawn(shape, torch.tensor(lengths)[torch.arange(shape.requests) % len(lengths)])


def _with_hint(shape: Shape, *columns: int) -> Named:
    hint = torch.tensor(columns, dtype=torch.int32)[torch.arange(shape.k) % len(columns)]
    return _drawn(shape) | dict(hint=hint.repeat(shape.rows, 1))


_CHANGED: dict[str, Callable[[Shape], Named]] = {
    **{
        f"{kind} scores": functools.partial(_with_scores, kind)
        for kind in KINDS
        if kind not in _NO_FIXTURE
    },
    "ragged rows": lambda s: _drawn(replace(s, ragged=True)),
    "rows of about k": lambda s: _with_lengths(s, s.k + 1, s.k, s.k - 1),
    "short rows": lambda s: _with_lengths(s, s.k // 3, 1, 0),
    "lengths out of range": lambda s: _with_lengths(s, s.columns + 1, -1, _INT32.max),
    "a hint of zeros": lambda s: _with_hint(s, 0),
    "a hint out of range": lambda s: _with_hint(s, -1, s.n, s.columns, _INT32.max, _INT32.min),
}

random = _of_fields(_drawn)
FIXTURES = {name: Fixture(_of_fields(make)) for name, make in _CHANGED.items()}
