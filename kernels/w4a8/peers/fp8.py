"""cuBLAS fp8, behind one launch that quantises x. Each of x and W is e4m3 with one scale."""

from typing import NamedTuple

import torch
from torch import Tensor

from mkbench import Call, Gpu, Launch, Scratch, Step, Unsupported, once_per_input
from mkbench.peers.common import float_weights, y_of
from mkbench.peers.rounding import rounded_product

from ..reference import power_of_two_scale

ALIGNMENT = 16  # of n, for cuBLAS
CLUSTER, THREADS = 8, 512  # as in to_fp8.cu
# Hopper's fp8 tensor cores keep 13 fraction bits, and cut each sum of 32 terms short. Over this
# much of k, what they lose may come to one rounding to bf16.
K_PER_ROUNDING = 256
SPLIT_K_ROUNDINGS = 8


class Fp8(NamedTuple):
    values: Tensor  # float8_e4m3fn
    scale: Tensor  # float32 [1]


def cublas_fp8(
    gpu: Gpu, x: Tensor, codes: Tensor, scales: Tensor, alpha: float, *, fast_accum: bool = True
) -> list[Step]:
    if gpu.capability < 90:
        raise Unsupported(f"its quantiser is a cluster, which needs sm_90, and this is {gpu.arch}")
    if len(codes) % ALIGNMENT:
        raise Unsupported(f"n must be a multiple of {ALIGNMENT}")

    def multiply(x: Tensor, x_scale: Tensor, weights: Tensor, scale: Tensor, y: Tensor) -> None:
        torch._scaled_mm(
            x, weights.T, x_scale, scale, out_dtype=y.dtype, use_fast_accum=fast_accum, out=y
        )

    narrow = Scratch("x_fp8", tuple(x.shape), torch.float8_e4m3fn)
    scale = Scratch("x_scale", (1,), torch.float32)
    args = (x, narrow, scale, x.numel() // 8)
    return [
        Launch(
            "peers/to_fp8.cu", "w4a8::to_fp8", CLUSTER, THREADS, args, cluster=CLUSTER, pdl=True
        ),
        Call(multiply, (narrow, scale, *fp8_weights(codes, scales, alpha), y_of(x, codes))),
    ]


def product(x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> dict[str, Tensor]:
    operands = (to_fp8(x.float()), fp8_weights(codes, scales, alpha))
    activations, weights = (each.values.float() * each.scale for each in operands)
    return rounded_product(activations, weights, SPLIT_K_ROUNDINGS + x.shape[1] / K_PER_ROUNDING)


def to_fp8(values: Tensor) -> Fp8:
    scale = power_of_two_scale(values.abs().max()).reshape(1)
    return Fp8((values / scale).to(torch.float8_e4m3fn), scale)


@once_per_input
def fp8_weights(codes: Tensor, scales: Tensor, alpha: float) -> Fp8:
    return to_fp8(float_weights(codes, scales, alpha))
