"""The same layer from torch, on weights that were dequantised beforehand."""

import torch
from torch import Tensor
from torch.nn.functional import silu

from mkbench import Call, Gpu, Step, once_per_input
from mkbench.formats.gguf_blocks import dequantise, format_of
from mkbench.spec.family import call_with

from .layer import Layer


def in_type(dtype: torch.dtype, gpu: Gpu, **inputs: Tensor) -> list[Step]:
    """Convert x beforehand too. With no epilogue it is one product, whose y has this type."""
    layer = call_with(Layer, inputs)
    plain = layer.epilogue == "none"

    def multiply(x: Tensor, weights: Tensor, addend: Tensor | None, y: Tensor) -> None:
        if plain:
            torch.mm(x, weights.T, out=y)
        else:
            finish(x @ weights.T, addend, y)

    y = layer.y(layer.x_rows, dtype=dtype if plain else torch.float32)
    args = (layer.x.to(dtype), float_weights(layer.w, layer.up, dtype), layer.addend, y)
    return [Call(multiply, args=args, needs_gpu=dtype != torch.float32)]


@once_per_input
def float_weights(w: Tensor, up: Tensor | None, dtype: torch.dtype) -> Tensor:
    """With SwiGLU, the rows of `up` follow those of the gate."""
    blocks = w if up is None else torch.cat([w, up], -3)
    weights = w.new_empty((*blocks.shape[:-2], w.shape[-2] * format_of(w).block), dtype=dtype)
    rows = (1 << 26) // weights.shape[-1]  # at a time, since experts are large in fp32
    targets, sources = weights.flatten(0, -2), blocks.flatten(0, -3)
    for to, part in zip(targets.split(rows), sources.split(rows), strict=True):
        to.copy_(dequantise(part))
    return weights


def finish(sums: Tensor, addend: Tensor | None, y: Tensor) -> None:
    if addend is not None:
        torch.add(sums, addend, out=y)
    elif sums.shape == y.shape:
        y.copy_(sums)
    else:
        gate, up = sums.float().chunk(2, -1)
        torch.mul(silu(gate), up, out=y)
