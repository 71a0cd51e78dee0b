"""What the peers share: their output, and the weights that they start from."""

import torch
from torch import Tensor

from mkbench import Out
from mkbench.formats.nvfp4 import dequantise


def y_of(x: Tensor, codes: Tensor) -> Out:
    return Out("y", (len(x), len(codes)), torch.bfloat16)


def float_weights(codes: Tensor, scales: Tensor, alpha: float) -> Tensor:
    return dequantise(codes, scales, torch.float32) * alpha
