"""The W4A8 GEMM from stock libraries, on weights dequantised beforehand."""

import torch
from torch import Tensor

from mkbench import Call, Gpu, Step, once_per_input
from mkbench.formats.nvfp4 import dequantise
from mkbench.peers.common import float_weights, y_of
from mkbench.peers.rounding import CUBLAS_ROUNDINGS, rounded_product

from ..reference import quantise_activations


def stock_torch(gpu: Gpu, x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> list[Step]:
    """The same operation in fp32 torch. It also runs on the CPU."""

    def multiply(x: Tensor, weights: Tensor, y: Tensor) -> None:
        y.copy_(quantise_activations(x) @ weights.T * alpha + 0.0)

    return [Call(multiply, args=(x, dequantise(codes, scales, torch.float32), y_of(x, codes)))]


@once_per_input
def _bf16_weights(codes: Tensor, scales: Tensor, alpha: float) -> Tensor:
    return float_weights(codes, scales, alpha).bfloat16()


def cublas(gpu: Gpu, x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> list[Step]:
    """cuBLAS bf16: what the layer costs with no quantisation at all."""

    def multiply(x: Tensor, weights: Tensor, y: Tensor) -> None:
        torch.mm(x, weights.T, out=y)

    args = (x, _bf16_weights(codes, scales, alpha), y_of(x, codes))
    return [Call(multiply, args=args, needs_gpu=True)]


def cublas_product(x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> dict[str, Tensor]:
    return rounded_product(x, _bf16_weights(codes, scales, alpha), CUBLAS_ROUNDINGS)
