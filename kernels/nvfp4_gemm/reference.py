"""What the GEMM must give, in float64, and how near a lane must come."""

from typing import Any

import torch
from torch import Tensor

from mkbench import Out, same_bits, within
from mkbench.formats.products import Operand, bounded_product

Named = dict[str, Any]
DTYPES = dict(bf16=torch.bfloat16, fp16=torch.float16)
FRAGMENT = (8, 16)


def y_of(a: Tensor, b: Tensor, dtype: str) -> Out:
    return Out("y", (len(a), len(b)), DTYPES[dtype])


def product(
    a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor, alpha: float, dtype: str
) -> Named:
    in_fp32 = torch.tensor(alpha, dtype=torch.float32).item()
    y, bound = bounded_product(Operand(a, a_scales), Operand(b, b_scales), in_fp32, DTYPES[dtype])
    return dict(y=y, bound=bound)


def within_bound(got: Named, want: Named, inputs: object) -> str | None:
    return within(got["y"], want["y"], want["bound"], tile=FRAGMENT)


def bit_for_bit(got: Named, want: Named, inputs: object) -> str | None:
    return same_bits(got["y"], want["y"], tile=FRAGMENT)
