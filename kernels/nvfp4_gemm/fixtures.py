"""Inputs for the GEMM: random ones to time, and three kinds that have only one right answer."""

from typing import Literal

import torch
from torch import Tensor

from mkbench.formats import products
from mkbench.formats.blocked import blocked_shape
from mkbench.formats.checkpoints import Nvfp4Weights
from mkbench.formats.narrowing import warn_of_zero_scales
from mkbench.formats.nvfp4 import GROUP, Nvfp4, quantise
from mkbench.formats.products import EXACT_TERMS, LARGEST_SCALE, MAX_K, MINUS_SIX, SIX, Operand
from mkbench.spec.family import Named
from mkbench.spec.operands import sizes_of

Dtype = Literal["bf16", "fp16"]
DTYPES = dict(bf16=torch.bfloat16, fp16=torch.float16)
K_MULTIPLE = 32
MAX_ELEMENTS = 1 << 30  # in A, B or y; the float64 reference needs 8 bytes for each


def validate(m: int, n: int, k: int, dtype: Dtype = "bf16") -> None:
    if min(m, n, k) < 1 or k % K_MULTIPLE:
        raise ValueError(f"m, n and k must be positive, and k a multiple of {K_MULTIPLE}")
    if k > MAX_K or max(m * k, n * k, m * n) > MAX_ELEMENTS:
        raise ValueError(f"k may be at most {MAX_K:,}, and a matrix may have 2^30 elements")


def shape_of(a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor, dtype: Dtype) -> Named:
    n, half_k = sizes_of("b", b, torch.uint8, "n", "k / 2")
    m, _ = sizes_of("a", a, torch.uint8, "m", half_k)
    for name, scales, rows in (("a_scales", a_scales, m), ("b_scales", b_scales, n)):
        sizes_of(name, scales, torch.float8_e4m3fn, *blocked_shape(rows, 2 * half_k // GROUP))
    if dtype not in DTYPES:
        raise ValueError(f"dtype is {' or '.join(DTYPES)}, not {dtype!r}")
    return dict(m=m, n=n, k=2 * half_k, dtype=dtype)


def random(m: int, n: int, k: int, dtype: Dtype = "bf16") -> Named:
    """Normal weights, and activations with loud and quiet channels."""
    a = quantise(torch.randn(m, k) * (torch.randn(k) / 2).exp())
    b = quantise(torch.randn(n, k) * 0.02)
    alpha = a.alpha * b.alpha
    return _named(Operand.of(a.codes, a.scales), Operand.of(b.codes, b.scales), alpha, dtype)


def exact_sums(m: int, n: int, k: int, dtype: Dtype = "bf16") -> Named:
    return _named(*products.exact_sums((m,), (n,), k), 2.0**-3, dtype)


def single_products(m: int, n: int, k: int, dtype: Dtype = "bf16") -> Named:
    return _named(*products.single_products((m,), (n,), k), 2.0**-7, dtype)


def large_sums(m: int, n: int, k: int, dtype: Dtype = "bf16") -> Named:
    """Terms of +-(6 x 448)^2, the first 32 all positive. Only alpha brings them within fp16."""

    def operand(rows: int, share: float) -> Operand:
        sixes = torch.where(torch.rand(rows, k) < 0.5, SIX, MINUS_SIX).to(torch.uint8)
        codes = sixes * (torch.rand(rows, k) < share)
        codes[:, :K_MULTIPLE] = SIX
        return Operand.of_bits(codes, torch.full((rows, k // GROUP), LARGEST_SCALE))

    return _named(operand(m, EXACT_TERMS / k), operand(n, 1), 2.0**-16, dtype)


def from_activations(values: Tensor) -> Named:
    """alpha is left to the weights."""
    a = Operand.nearest(values)
    warn_of_zero_scales(values, a.plain_scales)
    return _activations(a)


def from_weights(values: Tensor) -> Named:
    b = quantise(values)
    warn_of_zero_scales(values, b.scales)
    return _weights(b)


def from_checkpoint(weights: Nvfp4Weights) -> Named:
    return _weights(weights.matrix())


def _weights(b: Nvfp4) -> Named:
    return dict(b=b.codes, b_scales=Operand.of(b.codes, b.scales).scales, alpha=b.alpha)


def _activations(a: Operand) -> Named:
    return dict(a=a.codes, a_scales=a.scales, a_bf16=a.values(torch.bfloat16))


def _named(a: Operand, b: Operand, alpha: float, dtype: Dtype) -> Named:
    return _activations(a) | dict(b=b.codes, b_scales=b.scales, alpha=alpha, dtype=dtype)
