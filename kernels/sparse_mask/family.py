"""A list of tokens as an additive mask for dense attention, and the cast of that mask."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from mkbench import Family, Fixture, same_bits
from mkbench.spec.family import Named
from mkbench.spec.fields import of_fields, require_within
from mkbench.spec.operands import sizes_of

from ..sparse_attention import lists
from ..sparse_attention.paging import DTYPES, MAX_ROWS, MAX_SELECTION, MAX_TOKENS, in_turn
from . import lanes

MAX_ELEMENTS = 1 << 33


@dataclass(frozen=True)
class Shape:
    rows: int
    width: int
    selection: int = 2051
    dtype: Literal["fp16", "fp32", "bf16"] = "fp16"
    cast: Literal["none", "fp16", "fp32", "bf16"] = "none"  # the type of a second output


def validate(shape: Shape) -> None:
    require_within(shape, rows=(1, MAX_ROWS), width=(1, MAX_TOKENS), selection=(1, MAX_SELECTION))
    if shape.rows * shape.width > MAX_ELEMENTS:
        raise ValueError(f"a mask may have at most {MAX_ELEMENTS:,} elements")


def shape_of(indices: Tensor, width: int, dtype: str, cast: str) -> Named:
    rows, columns = sizes_of("indices", indices, torch.int32, "rows", "selection + 1")
    return dict(rows=rows, width=width, selection=columns - 1, dtype=dtype, cast=cast)


def drawn(shape: Shape, *lengths: int, spoil: Callable[[Tensor], Tensor] = torch.clone) -> Named:
    indices = lists.drawn(in_turn(shape.rows, *lengths or (shape.width,)), shape.selection)
    return dict(indices=spoil(indices), width=shape.width, dtype=shape.dtype, cast=shape.cast)


def reference(indices: Tensor, width: int, dtype: str, cast: str) -> Named:
    tokens = lists.listed(indices).long()
    rows, places = ((tokens >= 0) & (tokens < width)).nonzero(as_tuple=True)
    mask = torch.full((len(indices), width), -torch.inf, dtype=DTYPES[dtype])
    mask[rows, tokens[rows, places]] = 0
    return dict(mask=mask) if cast == "none" else dict(mask=mask, cast=mask.to(DTYPES[cast]))


def check(got: Named, want: Named, inputs: Named) -> str | None:
    return next(filter(None, (same_bits(got[name], want[name]) for name in want)), None)


_CHANGED: dict[str, Callable[[Shape], Named]] = {
    **{name: partial(drawn, spoil=spoil) for name, spoil in lists.SPOILED.items()},
    "short and long rows": lambda shape: drawn(shape, 3, shape.width + 9, 0, 1, 4, 2049),
}

FAMILY = Family(
    shapes=[dict(rows=5, width=9001, cast="fp32")],
    validate=of_fields(Shape, validate),
    inputs=of_fields(Shape, drawn),
    shape_of=shape_of,
    reference=reference,
    check=check,
    fixtures={name: Fixture(of_fields(Shape, make)) for name, make in _CHANGED.items()},
    lanes=dict(bitmap=lanes.bitmap, op=lanes.operator, torch=lanes.stock_torch),
    hot=("indices",),
    on_device=True,
)
