"""The same layer from other libraries. The peers take A in bf16, which holds it exactly."""

import torch
from torch import Tensor

from mkbench import Call, Gpu, Step, Unsupported, once_per_input
from mkbench.formats.products import Operand
from mkbench.peers import humming as library
from mkbench.peers.common import float_weights
from mkbench.peers.rounding import CUBLAS_ROUNDINGS, rounded_product

from .reference import Named, y_of

HUMMING_K_MULTIPLE = 128


def stock_torch(
    gpu: Gpu, a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor, alpha: float, dtype: str
) -> list[Step]:
    """fp32 torch, on operands dequantised beforehand. It also runs on the CPU."""

    def multiply(left: Tensor, right: Tensor, y: Tensor) -> None:
        y.copy_((left @ right.T + 0.0) * alpha)

    operands = (each.values(torch.float32) for each in (Operand(a, a_scales), Operand(b, b_scales)))
    return [Call(multiply, args=(*operands, y_of(a, b, dtype)))]


def cublas(
    gpu: Gpu,
    a: Tensor,
    a_scales: Tensor,
    a_bf16: Tensor,
    b: Tensor,
    b_scales: Tensor,
    alpha: float,
    dtype: str,
) -> list[Step]:
    """cuBLAS bf16: what the layer costs with no quantisation at all."""
    _require_bf16(Operand(a, a_scales), a_bf16, dtype)

    def multiply(a: Tensor, weights: Tensor, y: Tensor) -> None:
        torch.mm(a, weights.T, out=y)

    args = (a_bf16, _bf16_weights(b, b_scales, alpha), y_of(a_bf16, b, dtype))
    return [Call(multiply, args=args, needs_gpu=True)]


def cublas_product(a_bf16: Tensor, b: Tensor, b_scales: Tensor, alpha: float) -> Named:
    return rounded_product(a_bf16, _bf16_weights(b, b_scales, alpha), CUBLAS_ROUNDINGS)


def humming(
    gpu: Gpu,
    a: Tensor,
    a_scales: Tensor,
    a_bf16: Tensor,
    b: Tensor,
    b_scales: Tensor,
    alpha: float,
    dtype: str,
    *,
    pdl: bool = True,
    split_k: bool = True,
) -> list[Step]:
    _require_bf16(Operand(a, a_scales), a_bf16, dtype)
    if a_bf16.shape[1] % HUMMING_K_MULTIPLE:
        raise Unsupported(f"k must be a multiple of {HUMMING_K_MULTIPLE}")
    scales = _plain_scales(b, b_scales)
    return library.humming(gpu, a_bf16, b, scales, alpha, pdl=pdl, split_k=split_k)


def humming_product(a_bf16: Tensor, b: Tensor, b_scales: Tensor, alpha: float) -> Named:
    return library.product(a_bf16, b, _plain_scales(b, b_scales), alpha)


@once_per_input
def _plain_scales(b: Tensor, b_scales: Tensor) -> Tensor:
    return Operand(b, b_scales).plain_scales


@once_per_input
def _bf16_weights(b: Tensor, b_scales: Tensor, alpha: float) -> Tensor:
    return float_weights(b, _plain_scales(b, b_scales), alpha).bfloat16()


def _require_bf16(a: Operand, a_bf16: Tensor, dtype: str) -> None:
    if dtype != "bf16":
        raise Unsupported("it gives only bf16")
    if not torch.equal(a.values(torch.bfloat16), a_bf16):
        raise Unsupported("a_bf16 is not A; under `inputs:`, name `activations` to set both")
