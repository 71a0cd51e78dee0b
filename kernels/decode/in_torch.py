"""The lanes that have torch between their matrix products: `torch`, `unfused` and `bf16`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm, silu

from mkbench import Call, Gpu, InOut, Step, Unsupported, once_per_input
from mkbench.formats.chunks import pack_chunks

from ..sparse_attention import peers
from ..w4a8.reference import quantise_activations
from .model import MATRICES, Model, Rows, Stack, all_tokens, embedded, locate

Multiply = Callable[[Tensor, Tensor, float, int], Tensor]  # x, a layer's weights, their factor, n


def stock_torch(gpu: Gpu, **inputs: Any) -> list[Step]:
    """The reference's maths, with fp32 sums. It also runs on the CPU."""
    model = Model.of(inputs)
    multiply = _quantised_in_torch if model.quantised else None
    return [_call(model, _as_floats(model), multiply, _attend_in_torch)]


def unfused(gpu: Gpu, **inputs: Any) -> list[Step]:
    """Call the operators behind ops.Linear and ops.sparse_attention."""
    from mkbench import ops
    from mkbench.ops.nvfp4 import w4a8_gemm

    model = Model.of(inputs)
    weights = {name: _packed(*stack.nvfp4()) for name, stack in model.stacks.items()}
    return [_call(model, weights, w4a8_gemm, ops.sparse_attention)]


def bf16(gpu: Gpu, **inputs: Any) -> list[Step]:
    """cuBLAS on weights in bf16. It has the shipped attention, since torch has none for pages."""
    from mkbench import ops

    model = Model.of(inputs)
    if model.cache.dtype != torch.bfloat16:
        raise Unsupported("the model must be in bf16")
    return [_call(model, _as_floats(model), None, ops.sparse_attention)]


def _as_floats(model: Model) -> dict[str, Tensor]:
    return {
        name: stack.values if stack.scales is None else _dequantised(*stack.nvfp4())
        for name, stack in model.stacks.items()
    }


@once_per_input
def _dequantised(values: Tensor, scales: Tensor) -> Tensor:
    stack = Stack(values, scales)
    made = values.new_empty((len(values), stack.n, stack.k), dtype=torch.bfloat16)
    for layer, own in enumerate(made):
        own.copy_(stack.widened(layer, torch.bfloat16))
    return made


@once_per_input
def _packed(codes: Tensor, scales: Tensor) -> Tensor:
    return torch.stack([pack_chunks(*layer) for layer in zip(codes, scales, strict=True)])


def _quantised_in_torch(x: Tensor, weights: Tensor, factor: float, n: int) -> Tensor:
    return (quantise_activations(x) @ weights.float().T * factor).to(x.dtype)


def _attend_in_torch(q: Tensor, cache: Tensor, *lookups: Tensor) -> Tensor:
    tokens, table, requests = lookups
    return peers.in_torch(q, cache, tokens, table, requests, None, q.shape[-1] ** -0.5)


@dataclass(frozen=True)
class Products:
    """A step's matrix products. With no `multiply`, the activations are not quantised."""

    weights: dict[str, Tensor]
    factors: dict[str, list[float]]
    widths: dict[str, int]
    eps: float
    multiply: Multiply | None

    def normed(
        self, name: str, layer: int, x: Tensor, gain: Tensor, out: Tensor | None = None
    ) -> Tensor:
        weights, factor = self.weights[name][layer], self.factors[name][layer]
        out = x.new_empty(len(x), self.widths[name]) if out is None else out
        if not self.multiply:
            normed = rms_norm(x, gain.shape, gain, self.eps)
            return out.addmm_(normed, weights.T, beta=0, alpha=factor)
        inverse_rms = (x.float().square().mean(1, keepdim=True) + self.eps).rsqrt()
        y = self.multiply(x * gain, weights, factor, self.widths[name])
        return torch.mul(y, inverse_rms, out=out)

    def add(self, name: str, layer: int, x: Tensor, residual: Tensor, out: Tensor) -> None:
        weights, factor = self.weights[name][layer], self.factors[name][layer]
        if self.multiply:
            torch.add(residual, self.multiply(x, weights, factor, self.widths[name]), out=out)
        else:
            torch.addmm(residual, x, weights.T, alpha=factor, out=out)


class Writer:
    """Rotates a layer's queries and keys, and writes its cache, without waiting for the GPU."""

    def __init__(self, rows: Rows, cos_sin: Tensor) -> None:
        cos, sin = cos_sin[rows.positions, None, None].chunk(2, -1)
        self.cos, self.sin = cos, torch.cat([-sin, sin], -2)
        # An idle row repeats the first active one's write, or if there is none changes nothing.
        active, own = rows.active, torch.arange(len(cos), device=cos.device)
        self.source, self.is_any = own.where(active, active.int().argmax()), active.any()
        self.place = rows.pages[self.source], slice(None), rows.offsets[self.source]

    def write(self, projected: Tensor, q: Tensor, cache: Tensor) -> None:
        heads, kv_heads = q.shape[1], cache.shape[1]
        by_head = projected.view(len(q), -1, 2, q.shape[2] // 2)
        halves, values = by_head.split([heads + kv_heads, kv_heads], 1)
        rotated = torch.empty_like(halves)
        torch.addcmul(halves * self.cos, halves.flip(2), self.sin, out=rotated)
        q.copy_(rotated[:, :heads].flatten(2))
        new = torch.cat([rotated[:, heads:], values], 2).flatten(2)
        cache[self.place] = new[self.source].where(self.is_any, cache[self.place])


def _call(
    model: Model,
    weights: dict[str, Tensor],
    multiply: Multiply | None,
    attend: Callable[..., Tensor],
) -> Call:
    factors = {name: stack.factors() for name, stack in model.stacks.items()}
    widths = {name: stack.n for name, stack in model.stacks.items()}
    eps, context = model.eps, model.context

    def step(given: dict[str, Tensor]) -> None:
        cache, gains, table, residual = (given[k] for k in ("cache", "gains", "table", "residual"))
        products = Products(
            {name: given[name] for name in MATRICES}, factors, widths, eps, multiply
        )
        rows = locate(given["lengths"], table, cache.shape[1], cache.shape[3], context)
        requests = torch.arange(len(table), device=table.device, dtype=torch.int32)
        writer, tokens = Writer(rows, given["cos_sin"]), all_tokens(rows.lengths, context)
        residual[0] = embedded(given["embedding"], given["tokens"])
        for layer in range(len(cache)):
            before, between, after = residual[2 * layer : 2 * layer + 3]
            q, attended, activated = (given[k][layer] for k in ("q", "attended", "activated"))
            writer.write(products.normed("qkv", layer, before, gains[2 * layer]), q, cache[layer])
            attended.copy_(attend(q, cache[layer], tokens, table, requests))
            products.add("o", layer, attended.flatten(1), before, between)
            gate, up = products.normed("gate_up", layer, between, gains[2 * layer + 1]).chunk(2, 1)
            torch.mul(silu(gate), up, out=activated)
            products.add("down", layer, activated, between, after)
        products.normed("head", 0, residual[-1], gains[-1], given["logits"])

    names = ("tokens", "lengths", "table", "embedding", "gains", "cos_sin")
    read = {name: getattr(model, name) for name in names}
    return Call(step, (read | weights | model.outputs() | dict(cache=InOut("cache", model.cache)),))
