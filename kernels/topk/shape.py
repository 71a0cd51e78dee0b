"""The shape fields, and their limits."""

from dataclasses import dataclass
from typing import Any, Literal

import torch

from .scores import Kind

DTYPES = dict(fp32=torch.float32, bf16=torch.bfloat16, fp16=torch.float16)
MAX_SCORES = 1 << 30
MAX_ROWS = 1 << 16
MAX_WIDTH = 1 << 24
MAX_NEXT_N = 64


@dataclass(frozen=True)
class Shape:
    rows: int
    n: int  # valid columns, or with `ragged` the most of them
    k: Literal[512, 1024, 2048] = 1024
    dtype: Literal["fp32", "bf16", "fp16"] = "fp32"
    scores: Kind = "normal"
    overlap: float = 0.75  # the share of a hint that wins again
    ragged: bool = False
    width: int = 0  # 0: n
    next_n: int = 1
    compress_ratio: Literal[1, 4] = 1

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
