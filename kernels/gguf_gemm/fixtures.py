"""Inputs for the product. The weights are random bytes under sane scales, so every code occurs."""

import math
from typing import Literal

import torch
from torch import Tensor

from mkbench.formats.gguf_blocks import FORMATS, Name

from .reference import Named

Epilogue = Literal["none", "bias", "residual", "swiglu"]
MAGNITUDE = 16.0  # at which the sums are near 1, where SiLU bends
MAX_K = 1 << 16  # beyond it, the truncation in fp32 sums would count beside f16's rounding
MAX_ELEMENTS, MAX_WEIGHTS = 1 << 30, 1 << 32
WEIGHT_SIZE = 0.02
# The root mean square of a weight, where its block is random and d is 1.
_SIZES = dict(Q8_0=74, Q5_0=9.2, Q5_K=550, Q6_K=1370, IQ4_XS=1260, IQ2_S=50)


def validate(m: int, n: int, k: int, magnitude: float = MAGNITUDE) -> None:
    if min(m, n, k) < 1:
        raise ValueError("m, n and k must be positive")
    if k > MAX_K or max(m * k, n * k, m * n) > MAX_ELEMENTS:
        raise ValueError(f"k may be at most {MAX_K:,}, and a matrix may have 2^30 elements")
    if not 1e-30 <= magnitude <= 1e30:
        raise ValueError("magnitude must be from 1e-30 to 1e30")


def random(
    m: int,
    n: int,
    k: int,
    format: Name = "Q8_0",
    epilogue: Epilogue = "none",
    magnitude: float = MAGNITUDE,
) -> Named:
    return dict(x=activations((m,), k, magnitude)) | layer(
        (), (m,), n, k, format, epilogue, magnitude
    )


def single_products(
    m: int,
    n: int,
    k: int,
    format: Name = "Q8_0",
    epilogue: Epilogue = "none",
    magnitude: float = MAGNITUDE,
) -> Named:
    return random(m, n, k, format, epilogue, magnitude) | dict(x=one_hot((m,), k, magnitude))


def activations(rows: tuple[int, ...], k: int, magnitude: float) -> Tensor:
    """Normal values, with loud and quiet channels and rows."""
    values = torch.randn(*rows, k) * (torch.randn(k) / 2).exp() * (2 * torch.rand(*rows, 1)).exp2()
    return (values.double() / values.abs().max() * magnitude).float()


def one_hot(rows: tuple[int, ...], k: int, magnitude: float) -> Tensor:
    """Each sum is a single weight times an activation. Every seventh row is all zeros."""
    count = math.prod(rows)
    values = magnitude * (-4 * torch.rand(count, 1)).exp2() * torch.randn(count, 1).sign()
    values[0], values[6::7] = magnitude, 0
    places = torch.randint(0, k, (count, 1))
    places[0] = k - 1
    return torch.zeros(count, k).scatter_(1, places, values).view(*rows, k)


def layer(
    experts: tuple[int, ...],
    slots: tuple[int, ...],
    n: int,
    k: int,
    format: Name,
    epilogue: Epilogue,
    magnitude: float,
) -> Named:
    """The weights, and what the epilogue needs."""
    inputs = dict(w=blocks((*experts, n), k, format))
    if epilogue == "swiglu":
        inputs["up"] = blocks((*experts, n), k, format)
    elif epilogue != "none":
        rows = experts if epilogue == "bias" else slots
        inputs[epilogue] = torch.randn(*rows, n) * (magnitude / MAGNITUDE)
    return inputs


def blocks(rows: tuple[int, ...], k: int, name: Name) -> Tensor:
    """Where k is no whole number of blocks they run past it, and every lane refuses them."""
    format = FORMATS[name]
    shape = (*rows, math.ceil(k / format.block))
    stored = torch.randint(0, 256, (*shape, format.block_bytes), dtype=torch.uint8)
    d = (0.5 + torch.rand(*shape, 1)) * WEIGHT_SIZE / _SIZES[name]
    if name == "Q5_K":  # whose dmin centres the weights
        d = torch.cat([d, 15.5 * d], -1)
    bits = (d * torch.randn(*shape, 1).sign()).half().view(torch.uint8)
    stored[..., format.d_at : format.d_at + bits.shape[-1]] = bits
    return stored
