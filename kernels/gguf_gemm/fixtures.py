"""Inputs for the product. The weights are random bytes under sane scales, so every code occurs."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from mkbench.formats.gguf_blocks import FORMATS, Format, Name, format_of
from mkbench.spec.family import Named
from mkbench.spec.operands import sizes_of

Rows = tuple[int, ...]
Epilogue = Literal["none", "bias", "residual", "swiglu"]
MAGNITUDE = 16.0  # at which the sums are near 1, where SiLU bends
MAX_K = 1 << 16  # beyond it, the truncation in fp32 sums would count beside f16's rounding
MAX_ELEMENTS = 1 << 30
WEIGHT_SIZE = 0.02
# The root mean square of a weight, where its block is random and d is 1.
_SIZES = dict(Q8_0=74, Q5_0=9.2, Q5_K=550, Q6_K=1370, IQ4_XS=1260, IQ2_S=50)
_SIZES |= dict(Q4_0=4.6, Q4_K=275, MXFP4=5.9)
# The bytes and the mask that make scales even, where an odd one times a level may need 12 bits.
_EVEN_SCALES = dict(Q6_K=(slice(192, 208), 0xFE), IQ4_XS=(slice(4, 8), 0xEE))


def validate(m: int, n: int, k: int, epilogue: Epilogue, magnitude: float) -> None:
    if min(m, n, k) < 1:
        raise ValueError("m, n and k must be positive")
    if k > MAX_K or max(m * k, n * k, m * n) > MAX_ELEMENTS:
        raise ValueError(f"k may be at most {MAX_K:,}, and a matrix may have 2^30 elements")
    least, most = (1e-15, 1e15) if epilogue == "swiglu" else (1e-30, 1e30)  # y must fit fp32
    if not least <= magnitude <= most:
        raise ValueError("magnitude must be from 1e-30 to 1e30, and with swiglu from 1e-15 to 1e15")


def shape_of(
    x: Tensor,
    w: Tensor,
    up: Tensor | None = None,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
) -> Named:
    n, count, _ = sizes_of("w", w, torch.uint8, "n", "blocks", "bytes")
    m, k = sizes_of("x", x, torch.float32, "m", count * format_of(w).block)
    epilogue = epilogue_of(w, (m,), up, bias, residual)
    return dict(m=m, n=n, k=k, format=format_of(w).name, epilogue=epilogue)


def epilogue_of(
    w: Tensor, slots: Rows, up: Tensor | None, bias: Tensor | None, residual: Tensor | None
) -> Epilogue:
    """Name the epilogue that a caller's tensors ask for, and check the one that it takes."""
    if sum(each is not None for each in (up, bias, residual)) > 1:
        raise ValueError("only one of up, bias and residual may be given")
    if up is not None:
        sizes_of("up", up, torch.uint8, *w.shape)
        return "swiglu"
    if bias is not None:
        sizes_of("bias", bias, torch.float32, *w.shape[:-2])
        return "bias"
    if residual is not None:
        sizes_of("residual", residual, torch.float32, *slots, w.shape[-3])
        return "residual"
    return "none"


def random(
    m: int,
    n: int,
    k: int,
    format: Name = "Q8_0",
    epilogue: Epilogue = "none",
    magnitude: float = MAGNITUDE,
) -> Named:
    x = activations((m,), k, magnitude)
    return dict(x=x) | layer((), (m,), n, k, format, epilogue, magnitude)


def single_products(**shape: Any) -> Named:
    return with_one_hot(random(**shape))


def exact_sums(**shape: Any) -> Named:
    return made_exact(random(**shape))


def activations(rows: Rows, k: int, magnitude: float) -> Tensor:
    """Draw normal values, with loud and quiet channels and rows."""
    values = torch.randn(*rows, k) * (torch.randn(k) / 2).exp() * (2 * torch.rand(*rows, 1)).exp2()
    return (values.double() / values.abs().max() * magnitude).float()


def with_one_hot(inputs: Named) -> Named:
    """Each sum is a single weight times an activation. Every seventh row is all zeros."""
    x = inputs["x"]
    (count, k), magnitude = x.flatten(0, -2).shape, float(x.abs().max())
    values = magnitude * (-4 * torch.rand(count, 1)).exp2() * torch.randn(count, 1).sign()
    values[0], values[6::7] = magnitude, 0
    places = torch.randint(0, k, (count, 1))
    places[0] = k - 1
    return inputs | dict(x=torch.zeros(count, k).scatter_(1, places, values).view_as(x))


def made_exact(inputs: Named) -> Named:
    """Every operand is exact in f16. Every partial sum is exact in fp32, but many not in f16."""
    x, w = inputs["x"], inputs["w"]
    format = format_of(w)
    most = 127 if format.block == 32 else 7  # with which a sum of MAX_K terms stays within 24 bits
    step = 2.0 ** math.floor(math.log2(float(x.abs().max()) / most))
    d = 2.0 ** round(math.log2(WEIGHT_SIZE / _SIZES[format.name]))
    _set_d(w, format, torch.full((*w.shape[:-1], 1), d))
    scales, even = _EVEN_SCALES.get(format.name, (slice(0), 0))
    w[..., scales] &= even
    for name in {"bias", "residual"} & {*inputs}:  # which a lane may add first
        inputs[name] = (inputs[name] / (step * d)).round() * (step * d)
    return inputs | dict(x=torch.randint_like(x, -most, most + 1) * step)


def layer(
    experts: Rows, slots: Rows, n: int, k: int, format: Name, epilogue: Epilogue, magnitude: float
) -> Named:
    """Make the weights, and what the epilogue needs."""
    inputs = dict(w=blocks((*experts, n), k, format))
    if epilogue == "swiglu":
        inputs["up"] = blocks((*experts, n), k, format)
    elif epilogue != "none":
        rows = experts if epilogue == "bias" else slots
        inputs[epilogue] = torch.randn(*rows, n) * (magnitude / MAGNITUDE)
    return inputs


def blocks(rows: Rows, k: int, name: Name) -> Tensor:
    """Where k is no whole number of blocks they run past it, and every lane refuses them."""
    format = FORMATS[name]
    shape = (*rows, math.ceil(k / format.block))
    stored = torch.randint(0, 256, (*shape, format.block_bytes), dtype=torch.uint8)
    d = (0.5 + torch.rand(*shape, 1)) * WEIGHT_SIZE / _SIZES[name]
    _set_d(stored, format, d)
    return stored


def _set_d(stored: Tensor, format: Format, sizes: Tensor) -> None:
    d = sizes * torch.where(torch.rand_like(sizes) < 0.5, -1, 1)
    if format.middle:  # so that dmin centres the weights
        d = torch.cat([d, format.middle * d], -1)
    exponents = (sizes.log2().round() + 128).to(torch.uint8)
    bits = exponents if format.name == "MXFP4" else d.half().view(torch.uint8)
    stored[..., format.d_at : format.d_at + bits.shape[-1]] = bits
