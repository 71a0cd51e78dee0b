"""A case's inputs, as the lanes of both families take them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mkbench import Out, Unsupported
from mkbench.formats.gguf_blocks import format_of

from .plan import Problem
from .weights import chunks, grid_for


@dataclass(frozen=True)
class Layer:
    x: Tensor  # [..., k]
    w: Tensor  # blocks [n, ...] or [experts, n, ...]
    up: Tensor | None = None
    bias: Tensor | None = None
    residual: Tensor | None = None
    packed: Tensor | None = None  # an operator has these two already, and `w` then gives only sizes
    grid: Tensor | None = None

    def __post_init__(self) -> None:
        if self.k % (block := format_of(self.w).block):
            raise Unsupported(f"{self.format} needs k to be a multiple of {block}, not {self.k}")

    @property
    def format(self) -> str:
        return format_of(self.w).name

    @property
    def n(self) -> int:
        return self.w.shape[-3]

    @property
    def k(self) -> int:
        return self.x.shape[-1]

    @property
    def x_rows(self) -> int:
        return self.x.numel() // self.k

    @property
    def weight_rows(self) -> int:
        return self.n if self.up is None else 2 * self.n

    @property
    def dense_problem(self) -> Problem:
        return Problem(self.format, self.weight_rows, self.k, self.x_rows)

    @property
    def weights(self) -> tuple[Tensor, Tensor | None]:
        """Give the chunks, and the grid of a format that has one."""
        if self.packed is not None:
            return self.packed, self.grid
        return chunks(self.w, self.up), grid_for(self.w)

    @property
    def addend(self) -> Tensor | None:
        return self.residual if self.bias is None else self.bias

    @property
    def epilogue(self) -> str:
        needs = dict(swiglu=self.up, bias=self.bias, residual=self.residual)
        return next((name for name, tensor in needs.items() if tensor is not None), "none")

    def y(self, *slots: int, dtype: torch.dtype = torch.float32) -> Out:
        return Out("y", (*slots, self.n), dtype)
