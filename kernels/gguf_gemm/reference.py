"""What the product must give, in float64, and how near f16 staging must come."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import silu

from mkbench import once_per_input, within
from mkbench.formats.gguf_blocks import dequantise, dequantise_by_package, format_of, offsets_of
from mkbench.spec.family import Named, call_with

from .layer import Layer

Dequantise = Callable[[Tensor], Tensor]

MOST_FOR_PACKAGE = 1 << 26  # weights; it takes a second for these, and a layer's experts are 2^30
F16_ROUNDING, FP32_ROUNDING = 2.0**-11, 2.0**-24  # half a step, relative, at its worst
F16_NORMAL, FP32_NORMAL = 2.0**-14, 2.0**-126  # below these, a step stops shrinking
ROW_RANGE = 2.0**-28  # of f16's normal values, under a row's largest
ROUNDINGS = 3  # of each term: its activation, its group's scale, and its weight
DEVIATIONS = 8  # of their sum, which is at most one rounding of the terms' root sum of squares
SILU_SLOPE = 1.1  # at its steepest
SILU_ERROR = 2.0**-14  # relative, with the hardware's exponential

_by_package = once_per_input(dequantise_by_package)


def product(**inputs: Tensor) -> Named:
    layer = call_with(Layer, inputs)
    return bounded(layer.x, layer.w, layer.up, layer.addend, dequantiser_for(layer.w))


def within_bound(got: Named, want: Named, inputs: object) -> str | None:
    return within(got["y"], want["y"], want["bound"])


def dequantiser_for(w: Tensor) -> Dequantise:
    weights = w[..., 0].numel() * format_of(w).block
    return _by_package if weights <= MOST_FOR_PACKAGE else dequantise


def within_f16_bound(got: Named, want: Named, inputs: object) -> str | None:
    """Check a peer whose sums end in f16, where small ones lose bits."""
    return within(got["y"], want["y"], want["f16_bound"])


def exactly(got: Named, want: Named, inputs: Named) -> str | None:
    """Check sums that are exact. SiLU is not, so SwiGLU is held to a bound."""
    if "up" in inputs:
        return within_bound(got, want, inputs)
    return within(got["y"], want["y"].float(), 0.0)


def bounded(
    x: Tensor, w: Tensor, up: Tensor | None, addend: Tensor | None, values_of: Dequantise
) -> Named:
    y, bounds = _sums(x, w, values_of)
    if up is not None:
        factor, factor_bounds = _sums(x, up, values_of)
        gate, gate_bounds = silu(y), SILU_SLOPE * bounds + SILU_ERROR * silu(y).abs()
        y = gate * factor
        bounds = gate_bounds * (factor.abs() + factor_bounds) + gate.abs() * factor_bounds
    if addend is not None:
        y = y + addend
    bound, f16_bound = bounds + 2 * FP32_ROUNDING * y.abs().clamp(min=FP32_NORMAL)
    return dict(y=y, bound=bound, f16_bound=f16_bound)


def _sums(x: Tensor, w: Tensor, values_of: Dequantise) -> tuple[Tensor, Tensor]:
    """Roundings that all lean one way add up to a share of y. The rest add up at random.

    There are two bounds, for sums in fp32 and for sums that end in f16.
    """
    activations, weights = x.double(), values_of(w).double()
    y = activations @ weights.T
    sizes = activations.abs()
    sizes = sizes.maximum(ROW_RANGE * sizes.amax(-1, keepdim=True))
    spread = (sizes.square() @ _rounded_sizes(w, weights).square_().T).sqrt()
    bound = F16_ROUNDING * (ROUNDINGS * y.abs() + DEVIATIONS * spread)
    return y, torch.stack([bound, bound + F16_ROUNDING * F16_NORMAL])


def _rounded_sizes(w: Tensor, weights: Tensor) -> Tensor:
    """Give the size of what is rounded for each weight. With mins, that is two larger terms."""
    sizes = weights.abs().clamp_(min=F16_NORMAL)
    if not (middle := format_of(w).middle):
        return sizes
    parts = format_of(w).parts(w)
    offsets = offsets_of(parts)
    assert offsets is not None and parts.scales is not None
    terms = (middle * parts.d.float() * parts.scales).abs().maximum(offsets.abs())
    return sizes.maximum(terms.flatten(-2).repeat_interleave(32, -1))
