"""The same layer from cuBLAS fp8 and torch's int4 kernel, each with a reference of its own."""

import torch
from torch import Tensor

from mkbench import Call, Gpu, Launch, Scratch, Step, Unsupported, once_per_input
from mkbench.peers.common import float_weights, y_of
from mkbench.peers.rounding import rounded_product

from .reference import power_of_two_scale

FP8_ALIGNMENT, INT4_ALIGNMENT = 16, 8  # of n
CLUSTER, THREADS = 8, 512  # as in to_fp8.cu
# Hopper's fp8 tensor cores keep 13 fraction bits, and cut each sum of 32 terms short. Over this
# much of k, what they lose may come to one rounding to bf16.
K_PER_ROUNDING = 256
SPLIT_K_ROUNDINGS = 8

GROUP = 128  # int4 weights that share a scale and a zero
MIDDLE, LARGEST = 8, 15  # a weight is (level - MIDDLE) * scale + zero
INT4_ROUNDINGS = 8  # it sums in fp32, but rounds each weight to bf16, not always as torch would


def cublas_fp8(
    gpu: Gpu, x: Tensor, codes: Tensor, scales: Tensor, alpha: float, *, fast_accum: bool = True
) -> list[Step]:
    """Quantise x in one launch, and call cuBLAS. Each of x and W is e4m3 with one scale."""
    if not gpu.has_clusters:
        raise Unsupported(f"its quantiser is a cluster, which needs sm_90, and this is {gpu.arch}")
    if len(codes) % FP8_ALIGNMENT:
        raise Unsupported(f"n must be a multiple of {FP8_ALIGNMENT}")

    def multiply(x: Tensor, x_scale: Tensor, weights: Tensor, scale: Tensor, y: Tensor) -> None:
        torch._scaled_mm(
            x, weights.T, x_scale, scale, out_dtype=y.dtype, use_fast_accum=fast_accum, out=y
        )

    narrow = Scratch("x_fp8", tuple(x.shape), torch.float8_e4m3fn)
    scale = Scratch("x_scale", (1,), torch.float32)
    args = (x, narrow, scale, x.numel() // 8)
    return [
        Launch("to_fp8.cu", "w4a8::to_fp8", CLUSTER, THREADS, args, cluster=CLUSTER, pdl=True),
        Call(multiply, (narrow, scale, *fp8_weights(codes, scales, alpha), y_of(x, codes))),
    ]


def fp8_product(x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> dict[str, Tensor]:
    operands = (to_fp8(x.float()), fp8_weights(codes, scales, alpha))
    activations, weights = (values.float() * scale for values, scale in operands)
    return rounded_product(activations, weights, SPLIT_K_ROUNDINGS + x.shape[1] / K_PER_ROUNDING)


def to_fp8(values: Tensor) -> tuple[Tensor, Tensor]:
    scale = power_of_two_scale(values.abs().max()).reshape(1)
    return (values / scale).to(torch.float8_e4m3fn), scale


@once_per_input
def fp8_weights(codes: Tensor, scales: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
    return to_fp8(float_weights(codes, scales, alpha))


def int4(
    gpu: Gpu, x: Tensor, codes: Tensor, scales: Tensor, alpha: float, *, inner_k_tiles: int = 8
) -> list[Step]:
    """Multiply bf16 activations by W, requantised to int4."""
    if inner_k_tiles not in (2, 4, 8):
        raise Unsupported("inner_k_tiles is 2, 4 or 8")
    if len(codes) % INT4_ALIGNMENT:
        raise Unsupported(f"n must be a multiple of {INT4_ALIGNMENT}")
    levels, scales_and_zeros = requantised(codes, scales, alpha)
    args = (x, _packed(levels, inner_k_tiles), GROUP, scales_and_zeros)
    return [Call(torch._weight_int4pack_mm, args, needs_gpu=True, returns=y_of(x, codes))]


def int4_product(x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> dict[str, Tensor]:
    levels, scales_and_zeros = requantised(codes, scales, alpha)
    scale, zero = scales_and_zeros.float().permute(2, 1, 0).unsqueeze(3)
    weights = (levels.unflatten(1, (-1, GROUP)).float() - MIDDLE) * scale + zero
    return rounded_product(x, weights.flatten(1), INT4_ROUNDINGS)


@once_per_input
def requantised(codes: Tensor, scales: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
    """Return the levels, uint8 [n, k], and the scales and zeros, bf16 [k / GROUP, n, 2].

    Every zero is 0, as W is symmetric. The kernel reads and adds them all the same.
    """
    groups = float_weights(codes, scales, alpha).unflatten(1, (-1, GROUP))
    scale = (groups.abs().amax(2, keepdim=True) / (LARGEST - MIDDLE)).bfloat16()
    steps = (groups / scale.float().where(scale > 0, 1)).round()
    levels = (steps + MIDDLE).clamp(0, LARGEST).to(torch.uint8).flatten(1)
    pairs = torch.cat([scale, torch.zeros_like(scale)], dim=2)
    return levels, pairs.transpose(0, 1).contiguous()


@once_per_input
def _packed(levels: Tensor, inner_k_tiles: int) -> Tensor:
    """Only a GPU can pack. A plan that is made without one is never run, and gets the size."""
    nibbles = levels[:, 0::2] << 4 | levels[:, 1::2]
    if not torch.cuda.is_initialized():
        return nibbles
    return torch._convert_weight_to_int4pack(nibbles.cuda(), inner_k_tiles)
