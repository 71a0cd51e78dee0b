"""What the GEMV must give, in float64, and how near a lane must come."""

from typing import Any

import torch
from torch import Tensor

from mkbench import same_bits, within
from mkbench.formats.products import Operand, bounded_product

Named = dict[str, Any]


def product(a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor) -> Named:
    c, bound = bounded_product(Operand(a, a_scales), Operand(b, b_scales), 1.0, torch.float16)
    return dict(c=c.squeeze(2), bound=bound.squeeze(2))


def within_bound(got: Named, want: Named, inputs: object) -> str | None:
    return within(got["c"], want["c"], want["bound"])


def bit_for_bit(got: Named, want: Named, inputs: object) -> str | None:
    return same_bits(got["c"], want["c"])
