"""Converts to and from NVFP4: e2m1 codes, an e4m3 scale for each 16, and one fp32 scale for all."""

from typing import NamedTuple

import torch
from torch import Tensor

GROUP = 16
E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)  # codes 0 to 7; 8 to 15 are their negatives
E4M3_MAX = 448.0


class Nvfp4(NamedTuple):
    codes: Tensor  # uint8 [rows, k / 2], low nibble first
    scales: Tensor  # float8_e4m3fn [rows, k / 16]
    alpha: float  # a value that fp32 holds


def pack_codes(codes: Tensor) -> Tensor:
    """Pack [..., k] codes from 0 to 15 into [..., k / 2] bytes."""
    codes = codes.to(torch.uint8)
    return codes[..., 0::2] | (codes[..., 1::2] << 4)


def encode_e2m1(values: Tensor) -> Tensor:
    """Round to the nearest code, with ties to even, and saturate at 6."""
    size = values.abs()
    codes = values.signbit().to(torch.uint8) << 3
    for code in range(1, len(E2M1)):
        midpoint = (E2M1[code - 1] + E2M1[code]) / 2
        codes += size > midpoint if code % 2 else size >= midpoint
    return codes


def quantise(weights: Tensor, alpha: float | None = None) -> Nvfp4:
    """Quantise so that each group peaks at 6 and, unless alpha is given, the scales at 448."""
    if weights.dim() != 2 or weights.shape[1] % GROUP:
        raise ValueError(f"NVFP4 needs a matrix whose rows are a multiple of {GROUP} long")
    if alpha is not None and not 0 < alpha < torch.inf:
        raise ValueError(f"alpha must be positive and finite, not {alpha}")
    groups = weights.float().unflatten(1, (-1, GROUP))
    amax = groups.abs().amax(2, keepdim=True)
    if not amax.isfinite().all():
        raise ValueError("NVFP4 cannot hold NaN or infinity")
    if alpha is None:
        alpha = max((amax.max() / (E2M1[-1] * E4M3_MAX)).item(), torch.finfo(torch.float32).tiny)
    scales = (amax / E2M1[-1] / alpha).clamp(max=E4M3_MAX).to(torch.float8_e4m3fn)
    steps = scales.float() * alpha
    codes = encode_e2m1(groups / steps.where(steps > 0, torch.inf))
    return Nvfp4(pack_codes(codes.flatten(1)), scales.squeeze(2), alpha)


def with_positive_scales(codes: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
    """Move each scale's sign to its codes, which keeps the values."""
    bits = scales.view(torch.uint8)
    groups = codes.unflatten(-1, (-1, GROUP // 2)) ^ ((bits >> 7) * 0x88).unsqueeze(-1)
    return groups.flatten(-2), (bits & 0x7F).view(scales.dtype)


def dequantise(codes: Tensor, scales: Tensor, dtype: torch.dtype) -> Tensor:
    """Multiply codes by scales, without alpha. That is exact in bf16, f16 and anything wider."""
    values = [*E2M1, *(-value for value in E2M1)]
    pairs = [(low, high) for high in values for low in values]
    # A pair is looked up as one word, since torch is very slow to gather short rows on a GPU.
    table = torch.tensor(pairs, dtype=torch.bfloat16, device=codes.device).view(torch.int32)[:, 0]
    groups = table.index_select(0, codes.flatten().int()).view(torch.bfloat16)
    groups = groups.view(*scales.shape, GROUP).mul_(scales.bfloat16().unsqueeze(-1))
    return groups.flatten(-2).to(dtype)
