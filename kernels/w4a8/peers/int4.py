"""torch's int4 kernel: bf16 activations times W requantised with a scale and a zero per 128."""

from typing import NamedTuple

import torch
from torch import Tensor

from mkbench import Call, Gpu, Step, Unsupported, once_per_input
from mkbench.peers.common import float_weights, y_of
from mkbench.peers.rounding import rounded_product

GROUP = 128
COLUMN_TILE = 8
MIDDLE, LARGEST = 8, 15  # a weight is (level - MIDDLE) * scale + zero
ROUNDINGS = 8  # it sums in fp32, but rounds each weight to bf16, and not always as torch would


class Int4(NamedTuple):
    levels: Tensor  # uint8 [n, k]
    scales_and_zeros: Tensor  # bf16 [k / GROUP, n, 2]


def int4(
    gpu: Gpu, x: Tensor, codes: Tensor, scales: Tensor, alpha: float, *, inner_k_tiles: int = 8
) -> list[Step]:
    if inner_k_tiles not in (2, 4, 8):
        raise Unsupported("inner_k_tiles is 2, 4 or 8")
    if len(codes) % COLUMN_TILE:
        raise Unsupported(f"n must be a multiple of {COLUMN_TILE}")
    weights = requantised(codes, scales, alpha)
    args = (x, _packed(weights.levels, inner_k_tiles), GROUP, weights.scales_and_zeros)
    return [Call(torch._weight_int4pack_mm, args, needs_gpu=True, returns=y_of(x, codes))]


def product(x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> dict[str, Tensor]:
    levels, scales_and_zeros = requantised(codes, scales, alpha)
    scale, zero = scales_and_zeros.float().permute(2, 1, 0).unsqueeze(3)
    weights = (levels.unflatten(1, (-1, GROUP)).float() - MIDDLE) * scale + zero
    return rounded_product(x, weights.flatten(1), ROUNDINGS)


@once_per_input
def requantised(codes: Tensor, scales: Tensor, alpha: float) -> Int4:
    """Every zero is 0, as W is symmetric. The kernel reads and adds them all the same."""
    groups = float_weights(codes, scales, alpha).unflatten(1, (-1, GROUP))
    scale = (groups.abs().amax(2, keepdim=True) / (LARGEST - MIDDLE)).bfloat16()
    steps = (groups / scale.float().where(scale > 0, 1)).round()
    levels = (steps + MIDDLE).clamp(0, LARGEST).to(torch.uint8).flatten(1)
    pairs = torch.cat([scale, torch.zeros_like(scale)], dim=2)
    return Int4(levels, pairs.transpose(0, 1).contiguous())


@once_per_input
def _packed(levels: Tensor, inner_k_tiles: int) -> Tensor:
    """Only a GPU can pack. A plan that is made without one is never run, and gets the size."""
    nibbles = levels[:, 0::2] << 4 | levels[:, 1::2]
    if not torch.cuda.is_initialized():
        return nibbles
    return torch._convert_weight_to_int4pack(nibbles.cuda(), inner_k_tiles)
