"""The same layer from other libraries. The peers take A in bf16, which holds it exactly."""

import torch
from torch import Tensor

from mkbench import Gpu, Step, Unsupported, once_per_input
from mkbench.formats.products import Operand
from mkbench.peers import cublas as cublas_peer
from mkbench.peers import humming as humming_peer
from mkbench.spec.family import Named

HUMMING_K_MULTIPLE = 128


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
    return cublas_peer.cublas(gpu, a_bf16, b, _plain_scales(b, b_scales), alpha)


def cublas_product(a_bf16: Tensor, b: Tensor, b_scales: Tensor, alpha: float) -> Named:
    return cublas_peer.product(a_bf16, b, _plain_scales(b, b_scales), alpha)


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
    return humming_peer.humming(gpu, a_bf16, b, scales, alpha, pdl=pdl, split_k=split_k)


def humming_product(a_bf16: Tensor, b: Tensor, b_scales: Tensor, alpha: float) -> Named:
    return humming_peer.product(a_bf16, b, _plain_scales(b, b_scales), alpha)


@once_per_input
def _plain_scales(b: Tensor, b_scales: Tensor) -> Tensor:
    return Operand(b, b_scales).plain_scales


def _require_bf16(a: Operand, a_bf16: Tensor, dtype: str) -> None:
    if dtype != "bf16":
        raise Unsupported("it gives only bf16")
    if not torch.equal(a.values(torch.bfloat16), a_bf16):
        raise Unsupported("a_bf16 is not A; under `inputs:`, name `activations` to set both")
