"""The shape fields, their inputs, and the fixtures that change scores, lengths or the hint."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from mkbench import Fixture
from mkbench.spec.family import Named
from mkbench.spec.fields import of_fields
from mkbench.spec.operands import sizes_of

from .reference import beyond, listed, valid_columns
from .scores import KINDS, Kind, scores_of

K = Literal[512, 1024, 2048]
Ratio = Literal[1, 4]
DTYPES = dict(fp32=torch.float32, bf16=torch.bfloat16, fp16=torch.float16)
MAX_SCORES = 1 << 30
MAX_ROWS = 1 << 16
MAX_WIDTH = 1 << 24
MAX_NEXT_N = 64
_INT32 = torch.iinfo(torch.int32)
_NO_FIXTURE = ("normal", "nan")  # the default, and what many a kernel leaves undefined


@dataclass(frozen=True)
class Shape:
    rows: int
    n: int  # valid columns, or with `ragged` the most of them
    k: K = 1024
    dtype: Literal["fp32", "bf16", "fp16"] = "fp32"
    scores: Kind = "normal"
    overlap: float = 0.75  # the share of a hint that wins again
    ragged: bool = False
    width: int = 0  # 0: n
    next_n: int = 1
    compress_ratio: Ratio = 1

    @property
    def columns(self) -> int:
        return self.width or self.n

    @property
    def requests(self) -> int:
        return self.rows // self.next_n


def validate(**fields: Any) -> None:
    shape = Shape(**fields)
    for name, most in (("rows", MAX_ROWS), ("n", MAX_WIDTH), ("next_n", MAX_NEXT_N)):
        if not 1 <= getattr(shape, name) <= most:
            raise ValueError(f"{name} must be from 1 to {most:,}")
    if not shape.n <= shape.columns <= MAX_WIDTH:
        raise ValueError(f"width must be from n to {MAX_WIDTH:,}")
    if shape.rows * shape.columns > MAX_SCORES:
        raise ValueError(f"there may be at most {MAX_SCORES:,} scores")
    if shape.rows % shape.next_n:
        raise ValueError("rows must be a multiple of next_n, which is the rows of one request")
    if not 0 <= shape.overlap <= 1:
        raise ValueError("overlap must be from 0 to 1")


def sizes(
    logits: Tensor, seq_lens: Tensor, next_n: int, compress_ratio: int, names: tuple[str, str]
) -> tuple[int, int]:
    """Give the rows and the width of a caller's scores. An error calls the tensors by `names`."""
    rows, width = sizes_of(names[0], logits, tuple(DTYPES.values()), "rows", "width")
    if next_n < 1 or rows % next_n or compress_ratio not in get_args(Ratio):
        raise ValueError(f"next_n must divide the {rows} rows, and compress_ratio be 1 or 4")
    sizes_of(names[1], seq_lens, torch.int32, rows // next_n)
    return rows, width


def shape_of(logits: Tensor, seq_lens: Tensor, k: int, next_n: int, compress_ratio: int) -> Named:
    rows, width = sizes(logits, seq_lens, next_n, compress_ratio, ("logits", "seq_lens"))
    if k not in get_args(K):
        raise ValueError(f"k is 512, 1024 or 2048, not {k}")
    dtype = next(name for name, each in DTYPES.items() if each == logits.dtype)
    return dict(rows=rows, n=width, k=k, dtype=dtype, next_n=next_n, compress_ratio=compress_ratio)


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
    logits[:, :longest] = scores_of(shape.scores, shape.rows, longest, dtype)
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


def other_hint(
    logits: Tensor,
    seq_lens: Tensor,
    k: int,
    next_n: int,
    compress_ratio: int,
    overlap: float = Shape.overlap,
) -> Named:
    """Draw another hint for these scores. The lengths stay, since what lies beyond them is junk."""
    valid = valid_columns(seq_lens, next_n, compress_ratio, logits.shape[1])
    return dict(hint=_hint(logits, valid, k, overlap))


def _with(shape: Shape, **changes: Any) -> Named:
    return _drawn(replace(shape, **changes))


def _with_lengths(shape: Shape, *lengths: int) -> Named:
    """Draw inputs whose requests take these lengths in turn."""
    return _drawn(shape, torch.tensor(lengths)[torch.arange(shape.requests) % len(lengths)])


def _with_hint(shape: Shape, *columns: int) -> Named:
    hint = torch.tensor(columns, dtype=torch.int32)[torch.arange(shape.k) % len(columns)]
    return _drawn(shape) | dict(hint=hint.repeat(shape.rows, 1))


_CHANGED: dict[str, Callable[[Shape], Named]] = {
    **{f"{kind} scores": partial(_with, scores=kind) for kind in KINDS if kind not in _NO_FIXTURE},
    "ragged rows": partial(_with, ragged=True),
    "rows of about k": lambda s: _with_lengths(s, s.k + 1, s.k, s.k - 1),
    "short rows": lambda s: _with_lengths(s, s.k // 3, 1, 0),
    "lengths out of range": lambda s: _with_lengths(s, s.columns + 1, -1, _INT32.max),
    "a hint of zeros": lambda s: _with_hint(s, 0),
    "a hint out of range": lambda s: _with_hint(s, -1, s.n, s.columns, _INT32.max, _INT32.min),
}

random = of_fields(Shape, _drawn)
FIXTURES = {name: Fixture(of_fields(Shape, make)) for name, make in _CHANGED.items()}
