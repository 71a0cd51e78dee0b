"""What the W4A8 GEMM must give, in float64, how near a lane must come, and the torch lane."""

import torch
from torch import Tensor

from mkbench import Call, Gpu, Step
from mkbench.formats.chunks import BLOCK_K, FRAGMENT
from mkbench.formats.nvfp4 import E4M3_MAX, dequantise
from mkbench.formats.products import checks_of
from mkbench.peers.common import y_of
from mkbench.peers.rounding import BF16_ROUNDING

within_bound, bit_for_bit = checks_of("y", FRAGMENT)


def powers_of_two(exponents: Tensor) -> Tensor:
    return ((exponents.int() + 127) << 23).view(torch.float32)


def power_of_two_scale(amax: Tensor) -> Tensor:
    """The smallest power of two s for which amax / s <= 448."""
    mantissa, exponent = torch.frexp(amax)  # 448 is 0.875 * 2^9
    return powers_of_two((exponent - 9 + (mantissa > E4M3_MAX / 512).int()).clamp(min=-126))


def quantise_activations(x: Tensor) -> Tensor:
    """e4m3(x / s) * s in fp32, with an s for each row and k-block."""
    blocks: Tensor = x.float().unflatten(1, (-1, BLOCK_K))
    scale = power_of_two_scale(blocks.abs().amax(2, keepdim=True))
    return ((blocks / scale).to(torch.float8_e4m3fn).float() * scale).flatten(1)


def product(x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> dict[str, Tensor]:
    """y, and the error that rounding allows each element.

    Besides the rounding to bf16, that is one fp32 step of the sum of magnitudes for each of the
    k / 16 tensor-core additions, which truncate, and 16 more for split-K and for alpha.
    """
    activations = quantise_activations(x).double()
    weights = dequantise(codes, scales, torch.float64)
    y = activations @ weights.T * alpha + 0.0  # a sum that starts at +0 never ends at -0
    magnitudes = activations.abs() @ weights.abs_().T * abs(alpha)
    additions = x.shape[1] / 16 + 16
    return dict(y=y, bound=BF16_ROUNDING * y.abs() + additions * 2.0**-23 * magnitudes)


def stock_torch(gpu: Gpu, x: Tensor, codes: Tensor, scales: Tensor, alpha: float) -> list[Step]:
    """The same operation in fp32 torch. It also runs on the CPU."""

    def multiply(x: Tensor, weights: Tensor, y: Tensor) -> None:
        y.copy_(quantise_activations(x) @ weights.T * alpha + 0.0)

    return [Call(multiply, args=(x, dequantise(codes, scales, torch.float32), y_of(x, codes)))]
