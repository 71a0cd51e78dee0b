"""The cuBLAS peer of a layer with NVFP4 weights, which are dequantised to bf16 beforehand."""

import torch
from torch import Tensor

from mkbench import Call, Gpu, Step, once_per_input
from mkbench.peers.common import float_weights, y_of
from mkbench.peers.rounding import CUBLAS_ROUNDINGS, rounded_product


def cublas(gpu: Gpu, x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> list[Step]:
    """cuBLAS bf16: what the layer costs with no quantisation at all."""

    def multiply(x: Tensor, weights: Tensor, y: Tensor) -> None:
        torch.mm(x, weights.T, out=y)

    return [Call(multiply, (x, _weights(codes, scales, alpha), y_of(x, codes)), needs_gpu=True)]


def product(x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> dict[str, Tensor]:
    return rounded_product(x, _weights(codes, scales, alpha), CUBLAS_ROUNDINGS)


@once_per_input
def _weights(codes: Tensor, scales: Tensor, alpha: float) -> Tensor:
    return float_weights(codes, scales, alpha).bfloat16()
