"""What the GEMM must give, in float64, and how near a lane must come."""

from typing import Any

import torch
from torch import Tensor

from mkbench import Out
from mkbench.formats.chunks import FRAGMENT
from mkbench.formats.products import Operand, bounded_product, checks_of

Named = dict[str, Any]
DTYPES = dict(bf16=torch.bfloat16, fp16=torch.float16)
within_bound, bit_for_bit = checks_of("y", FRAGMENT)


def y_of(a: Tensor, b: Tensor, dtype: str) -> Out:
    return Out("y", (len(a), len(b)), DTYPES[dtype])


def product(
    a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor, alpha: float, dtype: str
) -> Named:
    in_fp32 = torch.tensor(alpha, dtype=torch.float32).item()
    y, bound = bounded_product(Operand(a, a_scales), Operand(b, b_scales), in_fp32, DTYPES[dtype])
    return dict(y=y, bound=bound)
