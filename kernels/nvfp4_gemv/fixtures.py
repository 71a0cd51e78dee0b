"""Inputs for the GEMV: random ones to time, and three kinds that have only one right answer."""

import torch
from torch import Tensor

from mkbench.formats import products
from mkbench.formats.blocked import ATOM_GROUPS, ATOM_ROWS, blocked_shape
from mkbench.formats.checkpoints import Nvfp4Weights
from mkbench.formats.narrowing import warn_of_zero_scales
from mkbench.formats.nvfp4 import E2M1, E4M3_MAX, GROUP
from mkbench.formats.products import LARGEST_SCALE, MAX_K, MINUS_SIX, SIX, Operand
from mkbench.spec.family import Named
from mkbench.spec.operands import sizes_of

K_MULTIPLE = GROUP * ATOM_GROUPS
MAX_ELEMENTS = 1 << 30  # in A, with m padded as its scales are
MAX_BATCH = 65535
_MAX_DEVIATION_OF_C = 8192  # fp16 holds 8 times as much
_FOUR, _SIXTEEN = 0x48, 0x58  # as e4m3


def validate(m: int, k: int, l: int = 1) -> None:
    if min(m, k, l) < 1 or k % K_MULTIPLE:
        raise ValueError(f"m, k and l must be positive, and k a multiple of {K_MULTIPLE}")
    if l > MAX_BATCH or k > MAX_K:
        raise ValueError(f"l may be at most {MAX_BATCH:,}, and k at most {MAX_K:,}")
    if l * (m + -m % ATOM_ROWS) * k > MAX_ELEMENTS:
        raise ValueError(f"A, with m rounded up to {ATOM_ROWS}, is over the limit of 2^30 elements")


def shape_of(a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor) -> Named:
    l, m, half_k = sizes_of("a", a, torch.uint8, "l", "m", "k / 2")
    sizes_of("b", b, torch.uint8, l, 1, half_k)
    for name, scales, rows in (("a_scales", a_scales, m), ("b_scales", b_scales, 1)):
        blocked = blocked_shape(rows, 2 * half_k // GROUP)
        sizes_of(name, scales, (torch.float8_e4m3fn, torch.uint8), l, *blocked)
    return dict(m=m, k=2 * half_k, l=l)


def random(m: int, k: int, l: int = 1) -> Named:
    """Draw normal values. With no scale for the tensor, about half of A's scales are subnormal."""
    return _named(
        Operand.nearest(torch.randn(l, m, k).mul_(0.05)), Operand.nearest(torch.randn(l, 1, k))
    )


def exact_sums(m: int, k: int, l: int = 1) -> Named:
    return _named(*products.exact_sums((l, m), (l, 1), k))


def single_products(m: int, k: int, l: int = 1) -> Named:
    return _named(*products.single_products((l, m), (l, 1), k))


def large_partial_sums(m: int, k: int, l: int = 1) -> Named:
    """The first group sums to 16 x (6 x 448)^2, and the last cancels it. The second is left."""

    def operand(rows: int, last: int, second_scale: int) -> Operand:
        codes = torch.zeros(l, rows, k // GROUP, GROUP, dtype=torch.uint8)
        codes[:, :, 0], codes[:, :, -1] = SIX, last
        codes[:, :, 1] = products.any_codes(l, rows, GROUP)
        scales = torch.full(codes.shape[:3], LARGEST_SCALE)
        scales[:, :, 1] = second_scale
        return Operand.of_bits(codes.flatten(2), scales)

    return _named(operand(m, SIX, _SIXTEEN), operand(1, MINUS_SIX, _FOUR))


def from_matrix(values: Tensor) -> Named:
    """Quantise a float matrix of shape [l, m, k] or [m, k]."""
    a = Operand.nearest(values[None] if values.dim() == 2 else values)
    warn_of_zero_scales(values, a.plain_scales)
    return dict(a=a.codes, a_scales=a.scales)


def from_checkpoint(weights: Nvfp4Weights, b: Tensor) -> Named:
    """Take the codes and scales of one matrix or of a stack, and leave out the global scale.

    Without it the weights reach 2688, so b is drawn again, small enough for c to fit fp16.
    """
    codes, scales = (each.view(-1, *each.shape[-2:]) for each in (weights.codes, weights.scales))
    l, k = len(b), 2 * b.shape[-1]
    deviation = min(1.0, _MAX_DEVIATION_OF_C / (E2M1[-1] * E4M3_MAX * k**0.5))
    return _named(Operand.of(codes, scales), Operand.nearest(torch.randn(l, 1, k) * deviation))


def from_vector(values: Tensor) -> Named:
    """Quantise a float vector of shape [l, k] or [k]."""
    b = Operand.nearest(torch.atleast_2d(values).unsqueeze(-2))
    warn_of_zero_scales(values, b.plain_scales)
    return dict(b=b.codes, b_scales=b.scales)


def _named(a: Operand, b: Operand) -> Named:
    return dict(a=a.codes, a_scales=a.scales, b=b.codes, b_scales=b.scales)
