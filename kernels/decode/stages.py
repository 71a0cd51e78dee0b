"""What each stage must give on the inputs that it got, and how near a lane must come."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import silu

from mkbench.peers.rounding import CUBLAS_ROUNDINGS

from ..sparse_attention.reference import attention
from ..w4a8.reference import quantise_activations
from .model import Model, Rows, all_tokens

WEIGHTS_AT_ONCE = 1 << 27
NORM_ROUNDINGS = 4  # for an unquantised x, each of whose elements RMSNorm has rounded
STEEPEST_SILU = 1.1


class Bounded(NamedTuple):
    value: Tensor
    bound: Tensor  # of its error

    def split(self, sizes: list[int], axis: int) -> list["Bounded"]:
        parts = zip(self.value.split(sizes, axis), self.bound.split(sizes, axis), strict=True)
        return [Bounded(*each) for each in parts]


@dataclass(frozen=True)
class Stages:
    model: Model
    quantises: bool  # the activations, as the W4A8 GEMM does

    @cached_property
    def rows(self) -> Rows:
        return self.model.rows()

    def queries_and_cached(self, layer: int, residual: Tensor) -> tuple[Bounded, Bounded]:
        """Give q [batch, heads, head size], and [batch, KV heads, 2 x head size] for the cache."""
        model = self.model
        y = self._normed_product("qkv", layer, residual, 2 * layer)
        by_head = Bounded(*(each.unflatten(1, (-1, model.head_size)) for each in y))
        q, k, v = by_head.split([model.heads, model.kv_heads, model.kv_heads], 1)
        cached = (torch.cat(both, -1) for both in zip(self._rotated(k), v, strict=True))
        return self._rotated(q), Bounded(*cached)

    def attended(self, q: Tensor, cache: Tensor) -> Bounded:
        model, lengths = self.model, self.rows.lengths
        requests = torch.arange(model.batch, device=q.device)
        tokens = all_tokens(lengths, model.context)
        return Bounded(*attention(q, cache, tokens, model.table, requests, model.scale).values())

    def added(self, name: str, layer: int, x: Tensor, residual: Tensor) -> Bounded:
        x = x.flatten(1)
        y = self._product(name, layer, quantise_activations(x) if self.quantises else x)
        return self._rounded(y.value + residual, self._rounded(*y).bound)

    def activated(self, layer: int, residual: Tensor) -> Bounded:
        y = self._normed_product("gate_up", layer, residual, 2 * layer + 1)
        gate, up = y.split([y.value.shape[1] // 2] * 2, 1)
        opened = self._rounded(silu(gate.value), STEEPEST_SILU * gate.bound)
        bound = opened.bound * (up.value.abs() + up.bound) + opened.value.abs() * up.bound
        return self._rounded(opened.value * up.value, bound)

    def logits(self, residual: Tensor) -> Bounded:
        return self._normed_product("head", 0, residual, -1)

    def _rounded(self, value: Tensor, bound: Tensor) -> Bounded:
        """Allow for one more rounding to the model's type."""
        kind = torch.finfo(self.model.cache.dtype)
        least = kind.smallest_normal * kind.eps
        return Bounded(value, bound + kind.eps / 2 * (value.abs() + bound) + least)

    def _rotated(self, x: Bounded) -> Bounded:
        cos, sin = self.model.cos_sin[self.rows.positions, None].double().chunk(2, -1)
        (a, b), (of_a, of_b) = x.value.chunk(2, -1), x.bound.chunk(2, -1)
        value = torch.cat([a * cos - b * sin, b * cos + a * sin], -1)
        cos, sin = cos.abs(), sin.abs()
        return self._rounded(
            value, torch.cat([of_a * cos + of_b * sin, of_b * cos + of_a * sin], -1)
        )

    def _normed_product(self, name: str, layer: int, residual: Tensor, gain: int) -> Bounded:
        """What is quantised is the row times its gain, in bf16. The division comes afterwards."""
        gains, wide = self.model.gains[gain], residual.double()
        x = quantise_activations(residual * gains) if self.quantises else wide * gains
        inverse_rms = (wide.square().mean(1, keepdim=True) + self.model.eps).rsqrt()
        y = self._rounded(*self._product(name, layer, x))
        return self._rounded(y.value * inverse_rms, y.bound * inverse_rms)

    def _product(self, name: str, layer: int, x: Tensor) -> Bounded:
        """The bound is family w4a8's for fp32 sums, and else that of its cuBLAS peer."""
        stack, x = self.model.stacks[name], x.double()
        additions, step = stack.k / 16 + 16, max(1, WEIGHTS_AT_ONCE // stack.k)
        rounding = (CUBLAS_ROUNDINGS + NORM_ROUNDINGS) * torch.finfo(self.model.cache.dtype).eps / 2
        values, bounds = [], []
        for first in range(0, stack.n, step):
            weights = stack.widened(layer, torch.float64, slice(first, first + step))
            values.append(x @ weights.T)
            bounds.append(additions * 2.0**-23 * (x.abs() @ weights.abs_().T))
            if not self.quantises:
                bounds[-1] += rounding * (x.square() @ weights.square_().T).sqrt()
        factor = stack.factors()[layer]
        return Bounded(torch.cat(values, 1) * factor, torch.cat(bounds, 1) * abs(factor))
