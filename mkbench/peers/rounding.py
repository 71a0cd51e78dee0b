"""The error that a peer is allowed."""

import torch
from torch import Tensor

BF16_ROUNDING = 2.0**-8  # half a step, relative, at its worst
CUBLAS_ROUNDINGS = 8  # torch lets cuBLAS round its split-k partial sums to bf16


def rounded_product(x: Tensor, weights: Tensor, roundings: float) -> dict[str, Tensor]:
    """Gives the product, and a bound for a peer that rounds to bf16 so many times on the way.

    What it rounds is about as large as the terms' root sum of squares.
    """
    activations, wide = x.double(), weights.to(torch.float64, copy=True)
    y = activations @ wide.T
    typical = (activations.square() @ wide.square_().T).sqrt()
    return dict(y=y, bound=BF16_ROUNDING * (y.abs() + roundings * typical))
