"""Inputs for the W4A8 GEMM: random ones to time, and two kinds that have only one right answer."""

import torch
from torch import Tensor

from mkbench.formats.checkpoints import Nvfp4Weights
from mkbench.formats.chunks import BLOCK_K
from mkbench.formats.narrowing import warn_of_zero_scales
from mkbench.formats.nvfp4 import GROUP, pack_codes, quantise
from mkbench.formats.products import any_codes, finite_scales
from mkbench.spec.family import Named
from mkbench.spec.operands import sizes_of

from .reference import powers_of_two

MAX_ELEMENTS = 1 << 30  # in W, x or y; the float64 reference needs 8 bytes for each
MAGNITUDES = (1e-25, 1e25)  # within these, no fp32 sum overflows or loses bits to underflow
TYPICAL_MAGNITUDE = 30.0


def validate(m: int, n: int, k: int, magnitude: float = TYPICAL_MAGNITUDE) -> None:
    if min(m, n, k) < 1 or k % BLOCK_K:
        raise ValueError(f"m, n and k must be positive, and k a multiple of {BLOCK_K}")
    if max(n * k, m * k, m * n) > MAX_ELEMENTS:
        raise ValueError("a matrix is over the limit of 2^30 elements")
    if not MAGNITUDES[0] <= magnitude <= MAGNITUDES[1]:
        raise ValueError("magnitude must be from {:g} to {:g}".format(*MAGNITUDES))


def shape_of(x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> Named:
    n, half_k = sizes_of("codes", codes, torch.uint8, "n", "k / 2")
    m, k = sizes_of("x", x, torch.bfloat16, "m", 2 * half_k)
    sizes_of("scales", scales, torch.float8_e4m3fn, n, k // GROUP)
    return dict(m=m, n=n, k=k)


def random(m: int, n: int, k: int, magnitude: float = TYPICAL_MAGNITUDE) -> Named:
    """Normal weights, and activations with loud and quiet channels that peak at `magnitude`."""
    x = torch.randn(m, k) * (torch.randn(k) / 2).exp()
    x = x / x.abs().max() * magnitude
    return dict(x=x.bfloat16(), **quantised(torch.randn(n, k) * 0.02))


def quantised(weights: Tensor) -> Named:
    """The inputs for W[n, k] in any float type, such as a real model's."""
    if not weights.is_floating_point():
        raise ValueError(f"weights must be floats, not {weights.dtype}")
    return quantise(weights)._asdict()


def from_weights(weights: Tensor) -> Named:
    inputs = quantised(weights)
    warn_of_zero_scales(weights, inputs["scales"])
    return inputs


def from_checkpoint(weights: Nvfp4Weights) -> Named:
    return weights.matrix()._asdict()


def exact_sums(m: int, n: int, k: int) -> Named:
    """Every partial sum is exact in fp32, so any order of addition must give the same bits.

    Within a row, x is whole numbers below 64, many of which e4m3 must round, and blocks differ in
    size, down to all zeros. Within a column, scales span two octaves. The terms of one sum then
    average about 500 of their common step, so up to 8192 of them stay well below 2^24 steps.
    Rows and columns each have a power of two of their own, which reaches every scale's exponent.
    """
    peaks = powers_of_two(torch.randint(0, 7, (m, k // BLOCK_K, 1))) - 1
    x = ((torch.rand(m, k // BLOCK_K, BLOCK_K) * 2 - 1) * peaks).round().flatten(1)
    x *= torch.rand(m, k) < 8192 / k
    x *= powers_of_two(torch.randint(-20, 21, (m, 1)))
    scales = torch.randint(0, 16, (n, k // GROUP)) + 8 * torch.randint(0, 15, (n, 1))
    codes = torch.randint(0, 256, (n, k // 2), dtype=torch.uint8)
    return dict(x=x.bfloat16(), codes=codes, scales=finite_scales(scales), alpha=2.0**-5)


def single_products(m: int, n: int, k: int) -> Named:
    """One weight in each column, so that y shows single values of quantised x.

    That frees x to span e4m3's whole range within a block, subnormals and underflow included.
    Each block peaks just below, at or just above 448 times a power of two.
    """
    blocks = k // BLOCK_K
    x = torch.rand(m, blocks, BLOCK_K) + 1
    x *= powers_of_two(torch.randint(-12, 8, x.shape))
    peaks = 446.0 + 2 * torch.randint(0, 3, (m, blocks, 1))
    x.scatter_(2, torch.randint(0, BLOCK_K, (m, blocks, 1)), peaks)
    x *= torch.randint(0, 2, x.shape) * 2 - 1
    x *= powers_of_two(torch.randint(-60, 61, (m, blocks, 1)))
    codes = torch.zeros(n, k, dtype=torch.uint8)
    codes.scatter_(1, torch.randint(0, k, (n, 1)), any_codes(n, 1))
    scales = finite_scales(torch.randint(0, 256, (n, k // GROUP)))
    return dict(x=x.flatten(1).bfloat16(), codes=pack_codes(codes), scales=scales, alpha=1.0)
