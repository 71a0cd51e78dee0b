"""The inputs of a step by their meaning, the outputs, and what a step must read and compute."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mkbench import Out, Unsupported, Work
from mkbench.formats.nvfp4 import dequantise
from mkbench.spec.family import Named, call_with

MATRICES = ("qkv", "o", "gate_up", "down", "head")
WEIGHT_INPUTS = tuple(name + part for name in MATRICES for part in ("", "_scales", "_alphas"))


class Stack(NamedTuple):
    """One matrix of every layer, as NVFP4 or as floats. The head is a stack of one."""

    values: Tensor  # codes [layers, n, k / 2], or floats [layers, n, k]
    scales: Tensor | None = None  # [layers, n, k / 16]
    alphas: Tensor | None = None  # [layers]

    @property
    def n(self) -> int:
        return self.values.shape[1]

    @property
    def k(self) -> int:
        return self.values.shape[2] * (1 if self.scales is None else 2)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + (0 if self.scales is None else self.scales.nbytes)

    def nvfp4(self) -> tuple[Tensor, Tensor]:
        """Give the codes and the scales, to a lane that can take nothing else."""
        if self.scales is None:
            raise Unsupported("the weights must be NVFP4")
        return self.values, self.scales

    def factors(self) -> list[float]:
        return [1.0] * len(self.values) if self.alphas is None else self.alphas.tolist()

    def widened(self, layer: int, dtype: torch.dtype, rows: slice = slice(None)) -> Tensor:
        """Give a new tensor of some rows of a layer's matrix, without its factor."""
        if self.scales is None:
            return self.values[layer, rows].to(dtype, copy=True)
        return dequantise(self.values[layer, rows], self.scales[layer, rows], dtype)


class Rows(NamedTuple):
    """Where each row's new token goes. A row that has no such place is idle, and sees no token."""

    lengths: Tensor  # 0 for an idle row, whose other three values are 0 too
    positions: Tensor
    pages: Tensor
    offsets: Tensor  # within the page

    @property
    def active(self) -> Tensor:
        return self.lengths > 0


def locate(lengths: Tensor, table: Tensor, pages: int, page: int, positions: int) -> Rows:
    at = lengths.long() - 1
    known = (at >= 0) & (at < min(positions, table.shape[1] * page))
    found = table.gather(1, (at * known // page)[:, None])[:, 0].long()
    active = known & (found >= 0) & (found < pages)
    return Rows(lengths * active, at * active, found * active, at * active % page)


def all_tokens(lengths: Tensor, most: int) -> Tensor:
    """List each row's tokens as sparse attention takes them."""
    tokens = torch.arange(most, device=lengths.device, dtype=torch.int32)
    return torch.cat([tokens.expand(len(lengths), -1), lengths[:, None]], 1)


def embedded(embedding: Tensor, tokens: Tensor) -> Tensor:
    """A token that the vocabulary lacks is zeros."""
    known = (tokens >= 0) & (tokens < len(embedding))
    return embedding[tokens * known].where(known[:, None], 0)


@dataclass(frozen=True)
class Model:
    """docs/reference/kernels/decode.md describes each input."""

    tokens: Tensor
    lengths: Tensor
    table: Tensor
    cache: Tensor
    embedding: Tensor
    gains: Tensor
    cos_sin: Tensor
    eps: float
    stacks: dict[str, Stack]

    @staticmethod
    def of(inputs: Named) -> "Model":
        parts = {
            m: (inputs[m], inputs.get(f"{m}_scales"), inputs.get(f"{m}_alphas")) for m in MATRICES
        }
        stacks = {name: Stack(*each) for name, each in parts.items()}
        return call_with(Model, inputs | dict(stacks=stacks))

    @property
    def quantised(self) -> bool:
        return self.stacks["qkv"].scales is not None

    @property
    def layers(self) -> int:
        return len(self.cache)

    @property
    def batch(self) -> int:
        return len(self.tokens)

    @property
    def kv_heads(self) -> int:
        return self.cache.shape[2]

    @property
    def page(self) -> int:
        return self.cache.shape[3]

    @property
    def head_size(self) -> int:
        return self.cache.shape[4] // 2

    @property
    def heads(self) -> int:
        return self.stacks["o"].k // self.head_size

    @property
    def context(self) -> int:
        """Count the most tokens that a row can have."""
        return min(len(self.cos_sin), self.table.shape[1] * self.page)

    @property
    def scale(self) -> float:
        return float(self.head_size**-0.5)

    @property
    def token_bytes(self) -> int:
        """Count the bytes of one token in one layer of the cache."""
        return self.kv_heads * 2 * self.head_size * self.cache.element_size()

    def rows(self) -> Rows:
        return locate(self.lengths, self.table, self.cache.shape[1], self.page, self.context)

    def outputs(self) -> dict[str, Out]:
        """Every stage's result is an output, so that the next can be checked on what it got."""
        layers, batch, heads = self.layers, self.batch, (self.heads, self.head_size)
        sizes = dict(
            residual=(2 * layers + 1, batch, self.embedding.shape[1]),
            q=(layers, batch, *heads),
            attended=(layers, batch, *heads),
            activated=(layers, batch, self.stacks["down"].k),
            logits=(batch, self.stacks["head"].n),
        )
        return {name: Out(name, shape, self.cache.dtype) for name, shape in sizes.items()}


def bytes_read(**inputs: Any) -> int:
    model = Model.of(inputs)
    weights = sum(stack.nbytes for stack in model.stacks.values()) + model.gains.nbytes
    cached = int(model.rows().lengths.sum()) * model.layers * model.token_bytes
    return weights + cached + model.batch * model.embedding[0].nbytes


def bytes_written(**inputs: Any) -> int:
    model = Model.of(inputs)
    logits = model.stacks["head"].n * model.cache.element_size()
    return model.batch * (logits + model.layers * model.token_bytes)


def work(**inputs: Any) -> Work:
    model = Model.of(inputs)
    weights = sum(len(stack.values) * stack.n * stack.k for stack in model.stacks.values())
    attended = int(model.rows().lengths.sum()) * model.layers * model.stacks["o"].k
    return Work(2 * model.batch * weights + 4 * attended, model.cache.dtype)
