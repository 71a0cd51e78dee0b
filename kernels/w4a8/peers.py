"""The W4A8 GEMM from stock libraries, on weights dequantised beforehand."""

import torch
from torch import Tensor

from mkbench import Call, Gpu, Out, Step, once_per_input
from mkbench.formats.nvfp4 import dequantise

from .reference import BF16_ROUNDING, quantise_activations


def stock_torch(gpu: Gpu, x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> list[Step]:
    """The same operation in fp32 torch. It also runs on the CPU."""

    def multiply(x: Tensor, weights: Tensor, y: Tensor) -> None:
        y.copy_(quantise_activations(x) @ weights.T * alpha + 0.0)

    y = Out("y", (len(x), len(codes)), torch.bfloat16)
    return [Call(multiply, args=(x, dequantise(codes, scales, torch.float32), y))]


@once_per_input
def _bf16_weights(codes: Tensor, scales: Tensor, alpha: float) -> Tensor:
    return (dequantise(codes, scales, torch.float32) * alpha).bfloat16()


def cublas(gpu: Gpu, x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> list[Step]:
    """cuBLAS bf16: what the layer costs with no quantisation at all."""

    def multiply(x: Tensor, weights: Tensor, y: Tensor) -> None:
        torch.mm(x, weights.T, out=y)

    y = Out("y", (len(x), len(codes)), torch.bfloat16)
    return [Call(multiply, args=(x, _bf16_weights(codes, scales, alpha), y), needs_gpu=True)]


def cublas_product(x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> dict[str, Tensor]:
    """x is not quantised, and torch lets cuBLAS round its split-k partial sums to bf16.

    A partial sum is about as large as the terms' root sum of squares; eight roundings are allowed.
    """
    activations, weights = x.double(), _bf16_weights(codes, scales, alpha).double()
    y = activations @ weights.T
    typical = (activations.square() @ weights.square_().T).sqrt()
    return dict(y=y, bound=BF16_ROUNDING * (y.abs() + 8 * typical))
