"""What the peers share: the weights that they start from, and the error that they are allowed."""

import torch
from torch import Tensor

from mkbench import Out
from mkbench.formats.nvfp4 import dequantise

from ..reference import BF16_ROUNDING


def y_of(x: Tensor, codes: Tensor) -> Out:
    return Out("y", (len(x), len(codes)), torch.bfloat16)


def float_weights(codes: Tensor, scales: Tensor, alpha: float) -> Tensor:
    return dequantise(codes, scales, torch.float32) * alpha


def rounded_product(x: Tensor, weights: Tensor, roundings: float) -> dict[str, Tensor]:
    """For a peer that rounds to bf16 on the way as well as at the end, so many times.

    What it rounds is about as large as the terms' root sum of squares.
    """
    activations, wide = x.double(), weights.to(torch.float64, copy=True)
    y = activations @ wide.T
    typical = (activations.square() @ wide.square_().T).sqrt()
    return dict(y=y, bound=BF16_ROUNDING * (y.abs() + roundings * typical))
